"""Whether a call that the journal lacks carries the job on, or shows that it has become another job."""

import re
from functools import cache
from typing import Any, NamedTuple

from tripup.core.calls import Call
from tripup.core.targets import target_name
from tripup.core.text import count
from tripup.core.values import PATH_FIELD, field_name, is_number, significant_values
from tripup.proxy.exchange import Exchange
from tripup.rescue import proposals
from tripup.rescue.journal_index import PastCall
from tripup.rescue.record import JobRecord
from tripup.rescue.replay import Replay
from tripup.rescue.request_matching import MatchableRequest, varying_in
from tripup.store.recording.learning import describe_difference

_NAMING = re.compile(r"(^|_)(id|item|key|name|index|number|sku|ref)$|[a-z]Id$|^\(path\)$")
_ENOUGH = 3  # writes or requests, to tell what varies among them from what does not


class Divergence(NamedTuple):
    why: str
    difference: str
    write: int = 0  # the finished write that it may repeat


class DivergenceCheck:
    def __init__(self, replay: Replay, record: JobRecord) -> None:
        self._replay = replay
        self._moved_on = False
        self._waived = self._waived_writes = 0  # up to these places, a person has let the job leave its journal
        for proposal, decided in proposals.answered(record):
            if proposal.kind == "departure" and decided.answer == "approved":
                self.waive(replay.past.decided_at[proposal.id], writes_too=bool(proposal.call))
        self._writes_by_name = cache(self._index_writes)

    def waive(self, place: int, writes_too: bool) -> None:
        self._waived = place
        self._waived_writes = place if writes_too else self._waived_writes

    def left(self) -> list[PastCall]:
        """Finished work that the agent has not asked for again."""
        return [
            call
            for call in self._replay.unused
            if call.is_work and call.began > self._waived and not (call.answer and call.answer.unheard)
        ]

    def judge(self, exchange: Exchange, request: MatchableRequest) -> Divergence | None:
        replay, call = self._replay, exchange.call
        if not replay.unused or not (call.request or call.write):
            return None
        if call.write and (twin := self._twin(exchange)):
            why = f"this {target_name(call.target)} names the same thing as a finished write, and differs from it"
            return Divergence(why, self._difference(twin, request), twin.sent.call)
        if self._moved_on or not (left := self.left()):
            return None
        if why := self._objection(call, request, left):
            nearest = next((past for past in left if past.sent.scope == exchange.scope), left[0])
            return Divergence(why, self._difference(nearest, request), nearest.sent.call if call.write else 0)
        self._moved_on = True
        return None

    def _objection(self, call: Call, request: MatchableRequest, left: list[PastCall]) -> str:
        replay = self._replay
        if replay.is_ambiguous(request):
            return (
                f"the job made this very request several times, and may keep its progress in {replay.saved}: "
                "it could be an old one or a new one"
            )
        if replay.is_unfinished(request):  # the job is back where it broke off
            return ""
        unasked = f"{count(len(left), 'finished call')} had not been asked for again"
        if not replay.past.overlaps:
            last, expected = replay.used[-1] if replay.used else None, replay.expected
            part_way = last and expected in left and (last.sent.write or (last.is_model and call.write))
            if part_way or not replay.saved:
                return f"it made a {'write' if call.write else 'model call'} that the journal lacks, while {unasked}"
        if call.request and not self._fits(request):
            return f"its prompt or its settings have changed, and {unasked}"
        return ""

    def _fits(self, request: MatchableRequest) -> bool:
        """Whether it has the settings of some earlier request, and the words that all of them had."""
        earlier = [self._replay.requests[call].masked.lines for call in self._replay.kept if call.is_model]
        lines = request.masked.lines
        if len(earlier) < _ENOUGH:  # it may simply have reached another stage
            return True
        shared = set.intersection(*(_words(past) for past in (*earlier[:20], *earlier[-20:])))
        return shared <= _words(lines) and any(past[0] == lines[0] for past in earlier)

    def _twin(self, exchange: Exchange) -> PastCall | None:
        naming, writes = self._writes_by_name(exchange.scope)
        values = _values(exchange.call.target, exchange.call.arguments)
        twin = writes.get(tuple(map(values.get, naming))) if naming else None
        return twin if twin in self._replay.unused and twin and twin.began > self._waived_writes else None

    def _index_writes(self, scope: str) -> tuple[list[str], dict[tuple[Any, ...], PastCall]]:
        """The fields that told these writes apart, and each write by its values for them."""
        writes = [call for call in self._replay.kept if call.sent.write and call.sent.scope == scope and call.succeeded]
        values = [_values(call.sent.target, call.sent.arguments) for call in writes]
        telling = [
            path
            for path, first in (values[0] if values else {}).items()
            if len({found.get(path) for found in values}) == len(values)
            if len(values) >= _ENOUGH or is_number(first) or re.search(r"\d", str(first))
        ]
        steady = [path for path in telling if not varying_in(str(values[0][path]).removesuffix(".0"))] or telling
        naming = [path for path in steady if _NAMING.search(field_name(path))] or steady
        return naming, {tuple(map(found.get, naming)): call for found, call in zip(values, writes, strict=True)}

    def _difference(self, past: PastCall, request: MatchableRequest) -> str:
        return describe_difference(self._replay.requests[past].lines, request.lines)


def _words(lines: tuple[str, ...]) -> set[str]:
    return {word for line in lines[1:] for word in re.findall(r"[^\W\d]+", line)}


def _values(target: str, arguments: Any) -> dict[str, Any]:
    return (
        {PATH_FIELD: target, **significant_values(arguments)}
        if re.search(r"/[^/]*[\d@]", target)
        else significant_values(arguments)
    )
