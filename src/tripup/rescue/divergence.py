"""Decides whether a call that the journal lacks continues the job, or shows that the job has changed."""

import re
from functools import cache
from typing import Any, NamedTuple

from tripup.core.calls import Call
from tripup.core.targets import target_name
from tripup.core.text import count
from tripup.core.values import PATH_FIELD, field_name, is_number, significant_values
from tripup.proxy.exchange import Exchange
from tripup.rescue import proposals
from tripup.rescue.journal_index import JournaledCall
from tripup.rescue.record import JobRecord
from tripup.rescue.replay import Replay
from tripup.rescue.request_matching import MatchableRequest, varying_in
from tripup.store.recording.learning import describe_difference

_IDENTIFYING_FIELD = re.compile(r"(^|_)(id|item|key|name|index|number|sku|ref)$|[a-z]Id$|^\(path\)$")
_MIN_SAMPLES = 3  # writes or requests that are needed to tell what varies among them from what does not
_PROMPTS_COMPARED = 20  # from each end of the journal


class Divergence(NamedTuple):
    """A sign that a resumed job is not doing what its journal recorded."""

    why: str
    difference: str  # between the new request and the nearest one in the journal
    write: int = 0  # the number of the finished write that it may repeat


class DivergenceCheck:
    """Checks the new calls of one start of the agent against the finished calls that it has not repeated."""

    def __init__(self, replay: Replay, record: JobRecord) -> None:
        self._replay = replay
        self._has_continued = False  # a new call was accepted as the job's next step
        # Up to these positions in the record, a person has allowed the job to skip its calls, and its writes.
        self._calls_waived_until = 0
        self._writes_waived_until = 0
        for proposal, decided in proposals.answered(record):
            if proposal.kind == "departure" and decided.answer == "approved":
                self.waive(replay.index.decided_at[proposal.id], writes_too=bool(proposal.call))
        self._writes_by_identity = cache(self._index_writes)

    def waive(self, position: int, writes_too: bool) -> None:
        """Stops comparing new calls with those before this position in the record."""
        self._calls_waived_until = position
        if writes_too:
            self._writes_waived_until = position

    def skipped_calls(self) -> list[JournaledCall]:
        """Returns the finished model calls and writes that the agent has not asked for again."""
        return [
            call
            for call in self._replay.unused
            if call.is_model_or_write and call.began > self._calls_waived_until and not call.was_abandoned
        ]

    def check(self, exchange: Exchange, request: MatchableRequest) -> Divergence | None:
        """Returns why a person must approve this new call, or None if it may be made."""
        call = exchange.call
        if not self._replay.unused or not (call.request or call.write):
            return None
        if call.write:
            conflicting = self._conflicting_write(exchange)
            if conflicting:
                why = f"this {target_name(call.target)} names the same thing as a finished write, and differs from it"
                return Divergence(why, self._difference(conflicting, request), conflicting.sent.call)
        if self._has_continued:
            return None
        skipped = self.skipped_calls()
        if not skipped:
            return None
        why = self._reason_to_stop(call, request, skipped)
        if not why:
            self._has_continued = True
            return None
        nearest = next((earlier for earlier in skipped if earlier.sent.scope == exchange.scope), skipped[0])
        return Divergence(why, self._difference(nearest, request), nearest.sent.call if call.write else 0)

    def _reason_to_stop(self, call: Call, request: MatchableRequest, skipped: list[JournaledCall]) -> str:
        replay = self._replay
        if replay.is_ambiguous(request):
            return (
                f"the job made this very request several times, and may keep its progress in {replay.checkpoint}: "
                "it could be an old one or a new one"
            )
        if replay.is_unfinished(request):  # the job is back where it broke off
            return ""
        not_repeated = f"{count(len(skipped), 'finished call')} had not been asked for again"
        is_sequential = not replay.index.has_concurrent_calls
        if is_sequential and (self._stopped_replaying_midway(call, skipped) or not replay.checkpoint):
            return f"it made a {'write' if call.write else 'model call'} that the journal lacks, while {not_repeated}"
        if call.request and not self._resembles_earlier_prompts(request):
            return f"its prompt or its settings have changed, and {not_repeated}"
        return ""

    def _stopped_replaying_midway(self, call: Call, skipped: list[JournaledCall]) -> bool:
        """Returns whether the agent was following the journal, and made this call in place of the next one."""
        replay = self._replay
        if not replay.used or replay.expected not in skipped:
            return False
        last = replay.used[-1]
        return last.sent.write or (last.is_model and call.write)

    def _resembles_earlier_prompts(self, request: MatchableRequest) -> bool:
        """Returns whether the request has the settings of some earlier one, and the words that all of them had."""
        earlier = [self._replay.requests[call].masked.lines for call in self._replay.kept if call.is_model]
        lines = request.masked.lines
        if len(earlier) < _MIN_SAMPLES:  # the job may simply have reached its next phase
            return True
        sample = (*earlier[:_PROMPTS_COMPARED], *earlier[-_PROMPTS_COMPARED:])
        shared = set.intersection(*map(_words, sample))
        return shared <= _words(lines) and any(prompt[0] == lines[0] for prompt in earlier)

    def _conflicting_write(self, exchange: Exchange) -> JournaledCall | None:
        """Returns the finished write, not yet replayed, that names the same thing as this one."""
        fields, writes = self._writes_by_identity(exchange.scope)
        values = _values(exchange.call.target, exchange.call.arguments)
        if not fields:
            return None
        write = writes.get(tuple(map(values.get, fields)))
        if write and write in self._replay.unused and write.began > self._writes_waived_until:
            return write
        return None

    def _index_writes(self, scope: str) -> tuple[list[str], dict[tuple[Any, ...], JournaledCall]]:
        """Returns the fields that tell the finished writes of a scope apart, and each write by its values for them."""
        writes = [call for call in self._replay.kept if call.sent.write and call.sent.scope == scope and call.succeeded]
        rows = [_values(call.sent.target, call.sent.arguments) for call in writes]
        fields = _identifying_fields(rows)
        return fields, {tuple(map(row.get, fields)): call for row, call in zip(rows, writes, strict=True)}

    def _difference(self, earlier: JournaledCall, request: MatchableRequest) -> str:
        return describe_difference(self._replay.requests[earlier].lines, request.lines)


def _identifying_fields(rows: list[dict[str, Any]]) -> list[str]:
    """Returns the fields that differ in every row. It prefers stable values, and then names that suggest an id."""
    if not rows:
        return []
    distinct = []
    for path, first in rows[0].items():
        differs_in_every_row = len({row.get(path) for row in rows}) == len(rows)
        if differs_in_every_row and (len(rows) >= _MIN_SAMPLES or is_number(first) or re.search(r"\d", str(first))):
            distinct.append(path)
    stable = [path for path in distinct if not varying_in(str(rows[0][path]).removesuffix(".0"))] or distinct
    return [path for path in stable if _IDENTIFYING_FIELD.search(field_name(path))] or stable


def _words(lines: tuple[str, ...]) -> set[str]:
    """Returns the words of a model request, without its first line, which holds the settings."""
    return {word for line in lines[1:] for word in re.findall(r"[^\W\d]+", line)}


def _values(target: str, arguments: Any) -> dict[str, Any]:
    """Returns the values of a write by field. Its path counts as one if it seems to hold an id or an address."""
    if re.search(r"/[^/]*[\d@]", target):
        return {PATH_FIELD: target, **significant_values(arguments)}
    return significant_values(arguments)
