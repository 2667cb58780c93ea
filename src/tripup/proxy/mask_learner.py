"""The resolver of a rehearsal: offline, and learning what differs between two runs of the same call."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tripup.core.calls import Call, Source
from tripup.core.neutral import RawResponse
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
    """Returns each value of a write, with the write's general target and the value's path."""
    return {(without_ids(target), path, value) for path, value in [(PATH_FIELD, target), *leaves(arguments)]}


def values_written(calls: Iterable[Call]) -> set[tuple[str, str, Any]]:
    """Returns every value in the writes among these calls."""
    return {value for call in calls if call.write for value in _values(call.target, call.arguments)}


@dataclass
class MaskLearner(Replayer):
    """Replays a baseline, and adds a mask to the recording for each value that differs from run to run."""

    expected: list[RecordedCall] = field(default_factory=list)  # what the baseline used
    # What a replayed baseline wrote. If the recording says otherwise the agent has changed, and that is no noise.
    steady: set[tuple[str, str, Any]] = field(default_factory=set)
    learnt: bool = False  # the recording has gained a mask

    def identify(self, exchange: Exchange) -> None:
        super().identify(exchange)
        matches = self.matching(exchange)
        if matches:
            if exchange.call.write:  # the masks hide a timestamp from the match, but not from the checks
                self._learn_fields(exchange, max(matches[:_CANDIDATES], key=lambda entry: likeness(entry, exchange)))
            return
        entry = self._counterpart(exchange)
        if entry is None:
            return
        has_changed = exchange.call.write and self._learn_fields(exchange, entry)
        if not has_changed:
            self._learn_rules(exchange, entry)
            super().identify(exchange)

    async def resolve(self, exchange: Exchange, fault_free: bool, /) -> RawResponse:
        """Gives a read its recorded reply, where that would be a guess or a miss only because it races with a write.

        No fault is set, so a read that the baseline made on the other side of a write can come in either order.
        """
        call = exchange.call
        used_before = len(self.used)
        response = await super().resolve(exchange, fault_free)
        if call.source not in (Source.GUESS, Source.MISS) or call.write or call.request:
            return response
        unanswered = set(map(id, self.expected)) - set(map(id, self.used[:used_before]))
        recorded = [entry for entry in self.matching(exchange) if id(entry) in unanswered]
        if not recorded:
            return response
        call.note = ""
        call.unrecorded = False
        return self.replay(exchange, recorded[:1], advance=False)

    def _counterpart(self, exchange: Exchange) -> RecordedCall | None:
        """Returns the baseline's call that this one stands for."""
        recording = self.recording
        used = {id(entry) for entry in self.used}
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
        """Marks the fields of a write that vary. Returns whether it also differs from the recorded one for good."""
        recorded = _values(entry.stored.target, entry.stored.arguments)
        current = _values(exchange.call.target, exchange.call.arguments)
        lasting = _paths((current - recorded) & self.steady)
        if self.steady:
            lasting |= _paths(recorded - self.steady) - _paths(current)
        timestamps = {path for _, path, value in current if is_now(value)}
        varying = (_paths(recorded ^ current) - lasting) | timestamps

        volatile = self.recording.facts.volatile_fields
        known = set(volatile.get(exchange.scope, []))
        if entry.stored.write and not varying <= known:
            volatile[exchange.scope] = sorted(known | varying)
            self.learnt = True
            self.recording.remask()
        return bool(lasting)


def _paths(values: set[tuple[str, str, Any]]) -> set[str]:
    return {path for _, path, _ in values}
