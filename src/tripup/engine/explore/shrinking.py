"""Makes a failing schedule as small as it will go and still fail in the same way."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from tripup.core.calls import Call, History
from tripup.core.findings import main_finding
from tripup.engine.explore.paths import CallSite, kind, sites
from tripup.engine.explore.result import TrialResult, Trier
from tripup.faults.plan.schedule import calls_of
from tripup.faults.plan.spec import FaultSpec
from tripup.grading.checks.contracts import NO_FAULT_NEEDED

Aim = tuple[FaultSpec, Call]  # a fault, and the call that it hit in the larger trial
_RUN = 3  # faults on the tries of one call, which may stand for no more than an outage


class Shrunk(NamedTuple):
    tried: TrialResult
    size_before: int
    complete: bool = True


async def shrink(trier: Trier, failure: TrialResult) -> Shrunk:
    """When it is complete, the failure goes away if any one fault is left out, or a lasting one passes."""
    best, smaller = failure, _smaller(failure, trier.baseline)
    while (aims := next(smaller, None)) is not None:
        for _ in range(max(1, len(aims))):
            tried = await trier.one(tuple(spec for spec, _ in aims), failure.wording)
            if tried is None:
                return Shrunk(best, len(failure.case), complete=False)
            if tried.way == failure.way:
                best, smaller = tried, _smaller(tried, trier.baseline)
                break
            if not (aims := _corrected(aims, tried.history)):
                break
    return Shrunk(best, len(failure.case))


def _smaller(failure: TrialResult, baseline: History) -> Iterator[list[Aim]]:
    """The likeliest first."""
    history, placed = failure.history, sites(failure.history, baseline)
    fired = zip(failure.case, (record.step for record in history.faults), strict=True)
    aims = [(spec, history.calls[step - 1]) for spec, step in fired if step]
    if failure.case and main_finding(failure.trial).fix == NO_FAULT_NEEDED:
        yield []
    if len(aims) < len(failure.case):
        yield aims
    steps = [call.step for _, call in aims]
    shown_at = main_finding(failure.trial).step or len(history.calls)
    before = [call for _, call in aims if call.step <= shown_at]
    alike = [call for call in before if call.write and kind(call) == kind(history.calls[shown_at - 1])]
    needed, step = set(), max((call.step for call in alike or before), default=0)
    while step:  # the fault nearest to where it showed, and those that opened the way to it
        needed.add(step)
        step = placed[step].opener if step in placed else 0
    for gone in (set(steps) - needed, *({step} for step in steps)):
        if gone and ((rest := _without(aims, history, placed, gone)) or failure.wording):
            yield rest  # the task as written is known to need a fault
    for index in range(len(aims) - 1):  # a detour that followed a fault may have come of an earlier one
        yield [*aims[:index], *aims[index + 1 :]]
    for index, (spec, call) in enumerate(aims):
        if spec.times != 1 and spec.fault.times == 1:
            yield [*aims[:index], (replace(spec, times=1), call), *aims[index + 1 :]]
    start = 0
    for _, tries in groupby(aims, key=lambda aim: aim[1].key):
        (spec, call), *later = tries
        if 1 + len(later) >= _RUN:
            yield [*aims[:start], (replace(spec, times=1 + len(later)), call), *aims[start + 1 + len(later) :]]
        start += 1 + len(later)


def _without(aims: list[Aim], history: History, placed: dict[int, CallSite], gone: set[int]) -> list[Aim]:
    """Without the faults that fired at these steps. Their detours go too, so later calls get lower numbers."""
    kept = []
    for spec, hit in aims:
        so_far = [call.step for call in calls_of(spec, history) if call.step <= hit.step]
        number = spec.call_number(0) - sum(step in placed and placed[step].opener in gone for step in so_far)
        if hit.step not in gone and number > 0:
            kept.append((replace(spec, at=number), hit))
    return kept


def _corrected(aims: list[Aim], history: History) -> list[Aim]:
    """With the first fault that missed its call aimed anew, by what the agent really did. Empty if there is none."""
    after = 0
    for index, ((spec, meant), record) in enumerate(zip(aims, history.faults, strict=True)):
        if record.step and kind(history.calls[record.step - 1]) == kind(meant):
            after = record.step
            continue
        calls = enumerate(calls_of(spec, history), 1)
        number = next((n for n, call in calls if call.step > after and kind(call) == kind(meant) and not call.fault), 0)
        return [*aims[:index], (replace(spec, at=number), meant), *aims[index + 1 :]] if number else []
    return []
