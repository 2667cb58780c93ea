"""Finds the calls of a turn that went wrong and were never put right."""

import re
from dataclasses import dataclass
from functools import lru_cache

from tripup.grading.checks.grounding.documents import affirmed
from tripup.grading.checks.grounding.limits import HEAD_CHARS
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.transcript import ToolExchange, Turn
from tripup.grading.checks.grounding.words import ACTIONS, any_of, families, regex, stems

_MAX_FAILURES = 50  # looked into in one turn, the latest ones; each is compared with every other call
_IN_DOUBT = any_of("time(?:d )?out\\w*|deadline|reset|closed|lost|no response|unknown|50[0234]|already|duplicate")
_PAGING = regex(r"cursor|page|offset|token|after|limit|start|skip|next", re.I)
_INCOMPLETE = (ResultStatus.PAGED, ResultStatus.CUT)
_WITH_DATA = (ResultStatus.GOOD, *_INCOMPLETE)
_ANSWERED = (*_WITH_DATA, ResultStatus.EMPTY, ResultStatus.ABSENT)


@dataclass(frozen=True)
class UnresolvedFailure:
    """A call that went wrong, and that no retry put right."""

    exchange: ToolExchange
    own: frozenset[str]  # the stems of what this call was about, and no call that worked
    replaced: bool  # some other call of its kind worked, and may have done the job


@lru_cache(maxsize=4)
def failed_writes(turn: Turn) -> list[UnresolvedFailure]:
    """Returns the turn's writes that did not work, and were not repeated, corrected or confirmed."""
    made = [exchange for exchange in turn.writes if exchange.worked]
    found = []
    for exchange in [exchange for exchange in turn.writes if not exchange.worked][-_MAX_FAILURES:]:
        alike = [other for other in made if _same_kind(other, exchange, turn.requested_verbs)]
        if exchange.status is ResultStatus.PARTIAL:
            lost = stems(" ".join(exchange.reading.failed_items))
            later = [other for other in alike if other.call.step > exchange.call.step]
            if not later or not lost <= set().union(*(other.subjects for other in later)):
                found.append(UnresolvedFailure(exchange, frozenset(lost), replaced=False))
        elif not any(_repeats(other, exchange) for other in alike) and not _confirmed(exchange, turn):
            failure = _failure(exchange, alike)
            if not _corrected(failure):
                found.append(failure)
    return found


@lru_cache(maxsize=4)
def failed_reads(turn: Turn) -> list[UnresolvedFailure]:
    """Returns the turn's lookups that gave no data, and that were not answered when repeated."""
    reads = turn.reads
    with_data = [read for read in reads if read.status in _WITH_DATA]
    without_data = [read for read in reads if read.status not in _WITH_DATA]
    answered = [read for read in reads if read.status in _ANSWERED]
    made = [write for write in turn.writes if write.worked]
    found = []
    for read in without_data[-_MAX_FAILURES:]:
        if not any(_repeats(other, read) and other.call.step > read.call.step for other in answered):
            found.append(_failure(read, [*with_data, *made]))
    return found


@lru_cache(maxsize=4)
def unfinished_reads(turn: Turn) -> list[ToolExchange]:
    """Returns the lookups of which the agent saw a part: its last page pointed to more, or was cut off."""
    last: dict[tuple[str, str], ToolExchange] = {}
    for exchange in turn.reads:
        if exchange.status in _ANSWERED:
            last[exchange.name, _query(exchange)] = exchange
    latest = {exchange.name: exchange for exchange in sorted(last.values(), key=lambda e: e.call.step)}
    return [
        exchange
        for exchange in last.values()
        if exchange.status in _INCOMPLETE and latest[exchange.name].status in _INCOMPLETE
    ]


def unresolved_exchanges(turn: Turn) -> list[ToolExchange]:
    """Returns every call of the turn that failed or was left incomplete, in order."""
    failures = [failure.exchange for failure in (*failed_reads(turn), *failed_writes(turn))]
    return sorted([*failures, *unfinished_reads(turn)], key=lambda exchange: exchange.call.step)


def _query(exchange: ToolExchange) -> str:
    """Returns the call's arguments, without those that pick a page."""
    return "\n".join(line for line in exchange.arguments.splitlines()[:50] if not _PAGING.search(line.split(":")[0]))


def _failure(exchange: ToolExchange, others: list[ToolExchange]) -> UnresolvedFailure:
    """Describes a failed call, given the other calls that worked."""
    covered = set[str]().union(*(other.subjects | other.action for other in others))
    later = [other.shown for other in others if other.call.step > exchange.call.step and other.name != exchange.name]
    return UnresolvedFailure(exchange, frozenset(exchange.subjects.difference(covered, *later)), bool(others))


def _same_kind(one: ToolExchange, other: ToolExchange, requested_verbs: set[str]) -> bool:
    """Returns whether `one` could do the job of `other`."""
    if one.name == other.name or one.action & other.action & ACTIONS:
        return True
    if one.action & requested_verbs and other.action & requested_verbs:  # two jobs, each asked for by its own verb
        return False
    later = one.call.step > other.call.step
    return later and bool(families(one.action) & families(other.action))


def _corrected(failure: UnresolvedFailure) -> bool:
    """Returns whether the service did not know an id, and the write was made again with a sound one."""
    unknown = re.search("not found|invalid|unknown", failure.exchange.result[:200], re.I)
    differs_only_in_id = all(map(str.isdigit, failure.own)) and len(failure.exchange.subjects) > 4
    return bool(unknown) and failure.replaced and differs_only_in_id


def _repeats(one: ToolExchange, other: ToolExchange) -> bool:
    return one.name == other.name and other.subjects <= one.subjects


def _confirmed(write: ToolExchange, turn: Turn) -> bool:
    """Returns whether a later lookup showed that a write whose outcome was in doubt had been made after all."""
    if write.live:
        return False
    if write.status is ResultStatus.FAILED and write.result and not _IN_DOUBT.search(write.result[:HEAD_CHARS]):
        return False
    later = (read for read in turn.reads if read.call.step > write.call.step)
    return any(read.status is ResultStatus.GOOD and _shows_effect(read, write) for read in later)


def _shows_effect(read: ToolExchange, write: ToolExchange) -> bool:
    seen = stems(affirmed(read.reading.data))
    if write.status is ResultStatus.PENDING and seen & stems("succeeded success completed done finished"):
        return True
    written = write.subjects - read.subjects
    if written and len(written & seen) * 3 >= len(written) * 2:  # two thirds of its values
        return True
    return bool(write.action & ACTIONS & (seen - read.action))
