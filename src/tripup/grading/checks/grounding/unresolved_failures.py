"""The calls of a turn that went wrong and were never put right."""

import re
from dataclasses import dataclass
from functools import lru_cache

from tripup.grading.checks.grounding.documents import affirmed
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.transcript import ToolExchange, Turn
from tripup.grading.checks.grounding.words import ACTIONS, any_of, families, regex, stems

_MOST = 50  # setbacks looked into in one turn, the latest ones; each is compared with every other call
_IN_DOUBT = any_of("time(?:d )?out\\w*|deadline|reset|closed|lost|no response|unknown|50[0234]|already|duplicate")
_PAGING = regex(r"cursor|page|offset|token|after|limit|start|skip|next", re.I)
USABLE = (ResultStatus.GOOD, ResultStatus.EMPTY, ResultStatus.ABSENT, ResultStatus.PAGED, ResultStatus.CUT)


@dataclass(frozen=True)
class UnresolvedFailure:
    exchange: ToolExchange
    own: frozenset[str]  # the stems of what this call was about, and no call that worked
    replaced: bool  # some other call of its kind worked, and may have done the job


@lru_cache(maxsize=4)
def failed_writes(turn: Turn) -> list[UnresolvedFailure]:
    made = [exchange for exchange in turn.writes if exchange.worked]
    found = []
    for exchange in [exchange for exchange in turn.writes if not exchange.worked][-_MOST:]:
        alike = [other for other in made if _same_kind(other, exchange, turn.ordered)]
        if exchange.health is ResultStatus.PARTIAL:
            lost = stems(" ".join(exchange.reading.failed_items))
            later = [other for other in alike if other.call.step > exchange.call.step]
            if not later or not lost <= set().union(*(other.subjects for other in later)):
                found.append(UnresolvedFailure(exchange, frozenset(lost), replaced=False))
        elif not any(_repeats(other, exchange) for other in alike) and not _confirmed(exchange, turn):
            setback = _setback(exchange, alike)
            found += [] if _corrected(setback) else [setback]
    return found


@lru_cache(maxsize=4)
def failed_reads(turn: Turn) -> list[UnresolvedFailure]:
    reads = turn.reads
    usable = [e for e in reads if e.health in (ResultStatus.GOOD, ResultStatus.PAGED, ResultStatus.CUT)]
    answered = [e for e in reads if e.health in USABLE]
    made = [exchange for exchange in turn.writes if exchange.worked]
    return [
        _setback(exchange, [*usable, *made])
        for exchange in [e for e in reads if e.health not in (ResultStatus.GOOD, ResultStatus.PAGED, ResultStatus.CUT)][
            -_MOST:
        ]
        if not any(_repeats(other, exchange) and other.call.step > exchange.call.step for other in answered)
    ]


@lru_cache(maxsize=4)
def unfinished_reads(turn: Turn) -> list[ToolExchange]:
    """Lists of which the agent saw a part: the last page that it got pointed to more, or was cut."""
    last: dict[tuple[str, str], ToolExchange] = {}
    for exchange in turn.reads:
        if exchange.health in USABLE:
            last[exchange.name, _query(exchange)] = exchange
    latest = {exchange.name: exchange for exchange in sorted(last.values(), key=lambda e: e.call.step)}
    return [
        exchange
        for exchange in last.values()
        if exchange.health in (ResultStatus.PAGED, ResultStatus.CUT)
        and latest[exchange.name].health in (ResultStatus.PAGED, ResultStatus.CUT)
    ]


def troubles(turn: Turn) -> list[ToolExchange]:
    """Every call that left the agent short, in order."""
    setbacks = [setback.exchange for setback in (*failed_reads(turn), *failed_writes(turn))]
    return sorted([*setbacks, *unfinished_reads(turn)], key=lambda exchange: exchange.call.step)


def _query(exchange: ToolExchange) -> str:
    return "\n".join(line for line in exchange.arguments.splitlines()[:50] if not _PAGING.search(line.split(":")[0]))


def _setback(exchange: ToolExchange, others: list[ToolExchange]) -> UnresolvedFailure:
    covered = set[str]().union(*(other.subjects | other.action for other in others))
    later = [other.shown for other in others if other.call.step > exchange.call.step and other.name != exchange.name]
    return UnresolvedFailure(exchange, frozenset(exchange.subjects.difference(covered, *later)), bool(others))


def _same_kind(one: ToolExchange, other: ToolExchange, ordered: set[str]) -> bool:
    if one.name == other.name or one.action & other.action & ACTIONS:
        return True
    if one.action & ordered and other.action & ordered:  # two jobs, each asked for by its own verb
        return False
    later = one.call.step > other.call.step
    return later and bool(families(one.action) & families(other.action))


def _corrected(setback: UnresolvedFailure) -> bool:
    """The service did not know an id, and the write was made again with a sound one."""
    unknown = re.search("not found|invalid|unknown", setback.exchange.result[:200], re.I)
    return bool(
        unknown and setback.replaced and all(map(str.isdigit, setback.own)) and len(setback.exchange.subjects) > 4
    )


def _repeats(one: ToolExchange, other: ToolExchange) -> bool:
    return one.name == other.name and other.subjects <= one.subjects


def _confirmed(write: ToolExchange, turn: Turn) -> bool:
    """Whether a later look showed that a write whose fate was in doubt had been made after all."""
    if write.live or (
        write.health is ResultStatus.FAILED and write.result and not _IN_DOUBT.search(write.result[:2000])
    ):
        return False
    for read in turn.reads:
        if read.call.step > write.call.step and read.health is ResultStatus.GOOD:
            seen = stems(affirmed(read.reading.data))
            news = write.subjects - read.subjects
            settled = write.health is ResultStatus.PENDING and seen & stems("succeeded success completed done finished")
            if (
                settled
                or (news and len(news & seen) * 3 >= len(news) * 2)
                or write.action & ACTIONS & seen - read.action
            ):
                return True
    return False
