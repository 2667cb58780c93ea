"""The resolver of a rehearsal: offline, and learning what differs between two runs of the same call."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tripup.core.calls import Call
from tripup.core.targets import without_ids
from tripup.core.values import PATH_FIELD, leaves
from tripup.proxy.containment import likeness
from tripup.proxy.exchange import Exchange
from tripup.proxy.replayer import Replayer
from tripup.store.recording.identity import shared_start
from tripup.store.recording.learning import is_now, learn
from tripup.store.recording.store import RecordedCall

_CANDIDATES = 8  # parallel calls may come in any order, but not far out of it


def _values(target: str, arguments: Any) -> set[tuple[str, str, Any]]:
    return {(without_ids(target), path, value) for path, value in [(PATH_FIELD, target), *leaves(arguments)]}


def values_written(calls: Iterable[Call]) -> set[tuple[str, str, Any]]:
    return {value for call in calls if call.write for value in _values(call.target, call.arguments)}


@dataclass
class MaskLearner(Replayer):
    expected: list[RecordedCall] = field(default_factory=list)  # what the baseline used
    # What a replayed baseline wrote. If the recording says otherwise the agent has changed, and that is no noise.
    steady: set[tuple[str, str, Any]] = field(default_factory=set)
    learnt: bool = False

    def identify(self, exchange: Exchange) -> None:
        super().identify(exchange)
        if matches := self.matching(exchange):
            if exchange.call.write:  # the masks hide a timestamp from the match, but not from the checks
                self._learn_fields(exchange, max(matches[:_CANDIDATES], key=lambda entry: likeness(entry, exchange)))
        elif entry := self._counterpart(exchange):
            has_changed = exchange.call.write and self._learn_fields(exchange, entry)
            if not has_changed:
                self._learn_rules(exchange, entry)
                super().identify(exchange)

    def _counterpart(self, exchange: Exchange) -> RecordedCall | None:
        """The baseline's call that this one stands for."""
        recording, used = self.recording, {id(entry) for entry in self.used}
        left = [entry for entry in self.expected if id(entry) not in used and entry.stored.scope == exchange.scope]
        alike = [entry for entry in left[:_CANDIDATES] if len(recording.lines(entry)) == len(exchange.lines)]
        if exchange.call.write:
            return max(alike, key=lambda entry: likeness(entry, exchange), default=None)
        ours = "\0".join(exchange.masked.lines)

        def agreement(entry: RecordedCall) -> int:
            theirs = "\0".join(recording.masked(entry).lines)
            return shared_start(ours, theirs) + shared_start(ours[::-1], theirs[::-1])

        return max(alike, key=agreement, default=None)

    def _learn_rules(self, exchange: Exchange, entry: RecordedCall) -> None:
        recording = self.recording
        rules = learn(recording.masker, exchange.scope, recording.lines(entry), exchange.lines) or []
        recording.facts.rules += rules
        self.learnt |= bool(rules)
        recording.remask()

    def _learn_fields(self, exchange: Exchange, entry: RecordedCall) -> bool:
        """Returns whether the write also differs from the recorded one in a way that lasts."""
        call, volatile = exchange.call, self.recording.facts.volatile_fields
        then, now = _values(entry.stored.target, entry.stored.arguments), _values(call.target, call.arguments)
        lasting = {path for _, path, _ in (now - then) & self.steady}
        if self.steady:
            lasting |= {path for _, path, _ in then - self.steady} - {path for _, path, _ in now}
        varying = {path for _, path, _ in then ^ now} - lasting | {path for _, path, value in now if is_now(value)}
        if entry.stored.write and not varying <= set(known := volatile.get(exchange.scope, [])):
            volatile[exchange.scope], self.learnt = sorted({*known, *varying}), True
            self.recording.remask()
        return bool(lasting)
