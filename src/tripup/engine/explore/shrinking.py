"""Makes a failing case as small as it will go and still fail in the same way."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from tripup.core.calls import Call, History
from tripup.core.findings import main_finding
from tripup.engine.explore.paths import CallSite, call_kind, call_sites
from tripup.engine.explore.result import TrialResult, TrialRunner
from tripup.faults.plan.schedule import calls_of
from tripup.faults.plan.spec import FaultSpec
from tripup.grading.checks.contracts import NO_FAULT_NEEDED

_FEWEST_TO_MERGE = 3  # faults on the tries of one call, which may stand for no more than an outage


class AimedFault(NamedTuple):
    """A fault, and the call that it hit in the larger trial."""

    spec: FaultSpec
    call: Call


class Shrunk(NamedTuple):
    """The smallest trial that was found to show a failure."""

    result: TrialResult
    size_before: int  # faults; or characters, of a generated input
    complete: bool = True  # False if the budget ran out first


async def shrink(runner: TrialRunner, failure: TrialResult) -> Shrunk:
    """Shrinks a failure. When that is complete, it goes away if any one fault is left out, or a lasting one passes."""
    best = failure
    smaller_cases = _smaller_cases(best, runner.baseline)
    while (faults := next(smaller_cases, None)) is not None:
        for _ in range(max(1, len(faults))):
            result = await runner.run_case(tuple(fault.spec for fault in faults), failure.wording)
            if result is None:
                return Shrunk(best, len(failure.case), complete=False)
            if result.signature == failure.signature:
                best = result
                smaller_cases = _smaller_cases(best, runner.baseline)
                break
            faults = _reaimed(faults, result.history)
            if not faults:
                break
    return Shrunk(best, len(failure.case))


def _smaller_cases(failure: TrialResult, baseline: History) -> Iterator[list[AimedFault]]:
    """Yields cases that are smaller than the failure's, the likeliest to fail first."""
    history = failure.history
    sites = call_sites(history, baseline)
    faults = _fired_faults(failure)
    if failure.case and main_finding(failure.trial).fix == NO_FAULT_NEEDED:
        yield []
    if len(faults) < len(failure.case):
        yield faults
    steps = [fault.call.step for fault in faults]
    unrelated = set(steps) - _steps_leading_to_failure(failure, faults, sites)
    for removed in (unrelated, *({step} for step in steps)):
        if not removed:
            continue
        rest = _without(faults, history, sites, removed)
        if rest or failure.wording:  # the task as written is known to need a fault
            yield rest
    for index in range(len(faults) - 1):  # a detour that followed a fault may have come of an earlier one
        yield [*faults[:index], *faults[index + 1 :]]
    yield from _with_one_shortened(faults)
    yield from _with_retries_merged(faults)


def _fired_faults(result: TrialResult) -> list[AimedFault]:
    history = result.history
    pairs = zip(result.case, history.faults, strict=True)
    return [AimedFault(spec, history.calls[record.step - 1]) for spec, record in pairs if record.step]


def _steps_leading_to_failure(failure: TrialResult, faults: list[AimedFault], sites: dict[int, CallSite]) -> set[int]:
    """Returns the step of the fault nearest to where the failure showed, and of those that opened the path to it."""
    calls = failure.history.calls
    failed_at = main_finding(failure.trial).step or len(calls)
    hit_before = [fault.call for fault in faults if fault.call.step <= failed_at]
    like_writes = [call for call in hit_before if call.write and call_kind(call) == call_kind(calls[failed_at - 1])]
    step = max((call.step for call in like_writes or hit_before), default=0)
    steps = set()
    while step:
        steps.add(step)
        step = sites[step].opener if step in sites else 0
    return steps


def _without(
    faults: list[AimedFault], history: History, sites: dict[int, CallSite], removed: set[int]
) -> list[AimedFault]:
    """Leaves out the faults that fired at these steps. Their detours go too, so later calls get lower numbers."""
    kept = []
    for spec, hit in faults:
        steps_so_far = [call.step for call in calls_of(spec, history) if call.step <= hit.step]
        calls_removed = sum(step in sites and sites[step].opener in removed for step in steps_so_far)
        number = spec.call_number(0) - calls_removed
        if hit.step not in removed and number > 0:
            kept.append(AimedFault(replace(spec, at=number), hit))
    return kept


def _with_one_shortened(faults: list[AimedFault]) -> Iterator[list[AimedFault]]:
    """Yields the case with each lasting fault in turn made to fire once, if that is how it usually fires."""
    for index, (spec, call) in enumerate(faults):
        if spec.times != 1 and spec.fault.times == 1:
            yield [*faults[:index], AimedFault(replace(spec, times=1), call), *faults[index + 1 :]]


def _with_retries_merged(faults: list[AimedFault]) -> Iterator[list[AimedFault]]:
    """Yields the case with the faults on the tries of one call replaced by the first, which lasts as long."""
    start = 0
    for _, group in groupby(faults, key=lambda fault: fault.call.key):
        tries = len(list(group))
        if tries >= _FEWEST_TO_MERGE:
            spec, call = faults[start]
            yield [*faults[:start], AimedFault(replace(spec, times=tries), call), *faults[start + tries :]]
        start += tries


def _reaimed(faults: list[AimedFault], history: History) -> list[AimedFault]:
    """Aims the first fault that missed its call anew, by what the agent really did. Empty if none can be."""
    last_hit = 0
    for index, ((spec, intended), record) in enumerate(zip(faults, history.faults, strict=True)):
        kind = call_kind(intended)
        if record.step and call_kind(history.calls[record.step - 1]) == kind:
            last_hit = record.step
            continue
        for number, call in enumerate(calls_of(spec, history), 1):
            if call.step > last_hit and call_kind(call) == kind and not call.fault:
                return [*faults[:index], AimedFault(replace(spec, at=number), intended), *faults[index + 1 :]]
        return []
    return []
