"""Makes a failing case as small as it will go and still fail in the same way.

A quick pass takes one small step at a time, and so can stop at a combination although fewer faults would do. A thorough
pass then runs every smaller subset. Only a case that survives both is called minimal.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from tripup.core.calls import History
from tripup.core.findings import main_finding
from tripup.engine.explore.aiming import (
    FiredFault,
    fired_faults,
    other_aims,
    reaimed,
    with_duration,
    with_fault,
    without,
)
from tripup.engine.explore.paths import CallSite, call_kind, call_sites
from tripup.engine.explore.result import RERUNS, CaseRunner, TrialResult
from tripup.faults.plan.schedule import calls_of
from tripup.grading.checks.contracts import NO_FAULT_NEEDED

_FEWEST_TO_MERGE = 3  # faults on the tries of one call, which may stand for no more than an outage
_FEWEST_THOROUGH_RUNS = 20  # that the thorough pass may spend, even where that is more than half of what is left


class Shrunk(NamedTuple):
    """The smallest trial that was found to show a failure."""

    result: TrialResult
    size_before: int  # faults; or characters, of a generated input
    complete: bool = True  # False if the budget ran out first


class _Subset(NamedTuple):
    """Some of a trial's faults, renumbered for a run without the others."""

    faults: list[FiredFault]
    freed_kinds: set[str]  # of the calls that the others hit


class _OutOfRuns(Exception):
    """A pass has spent all the runs that it may."""


class Shrinker:
    """Shrinks one failure. `best` is the smallest trial so far that shows it."""

    def __init__(self, runner: CaseRunner, failure: TrialResult) -> None:
        assert failure.signature
        self.best = failure
        self._runner = runner
        self._failure = failure
        self._signature = failure.signature
        self._reserved = 0  # runs of the budget that must be left

    async def quick_pass(self) -> bool:
        """Takes small steps for as long as one keeps the failure. Returns False if the budget ran out first."""
        try:
            await self._take_small_steps()
        except _OutOfRuns:
            return False
        return True

    async def thorough_pass(self) -> Shrunk:
        """Looks for fewer faults than the quick pass left. The result is complete only if every subset has been run.

        Subsets are many, so this leaves half of the budget to the search, and always the runs that confirm a failure.
        """
        left = self._runner.left
        self._reserved = max(RERUNS, min(left // 2, left - _FEWEST_THOROUGH_RUNS))
        try:
            while await self._try_subsets():
                # A fault that was moved may have overtaken another, and a case lists them in the order that they fire.
                await self._try(sorted(fired_faults(self.best), key=lambda fault: fault.call.step))
                await self._take_small_steps()
        except _OutOfRuns:
            return self.incomplete()
        return Shrunk(self.best, len(self._failure.case))

    def incomplete(self) -> Shrunk:
        """Returns the best trial so far, marked as not fully shrunk."""
        return Shrunk(self.best, len(self._failure.case), complete=False)

    async def _take_small_steps(self) -> None:
        while True:
            for faults in _smaller_cases(self.best, self._runner.baseline):
                if await self._try(faults):
                    break
            else:
                return

    async def _try_subsets(self) -> bool:
        """Tries each smaller subset of the best trial's faults, first as it is. Returns whether one failed."""
        for subset in _subsets(self.best, self._runner.baseline):
            if await self._try(subset.faults):
                return True
        longest = sum(spec.times or 1 for spec in self.best.case)  # one fault may last as long as all did together
        for subset in _subsets(self.best, self._runner.baseline):
            if await self._try_variations(subset, longest):
                return True
        return False

    async def _try_variations(self, subset: _Subset, longest: int) -> bool:
        """Tries a subset with each of its faults in turn lasting longer, or hitting another call."""
        faults = subset.faults
        for index, fault in enumerate(faults):
            if await self._try_longer(faults, index, longest):
                return True
            history = await self._history_under(faults[:index])
            for aim in other_aims(fault.spec, history, subset.freed_kinds, self._runner.baseline):
                moved = with_fault(faults, index, aim)
                if await self._try(moved):
                    return True
                # Both changes at once multiply the runs, so only a single fault gets them.
                if len(faults) == 1 and await self._try_longer(moved, index, longest):
                    return True
        return False

    async def _try_longer(self, faults: list[FiredFault], index: int, longest: int) -> bool:
        """Tries the fault at `index` for good, and then for each number of calls that would make a difference."""
        spec = faults[index].spec
        if spec.times is None:
            return False
        history = await self._history_under(faults[: index + 1])
        first_hit = history.faults[index].step
        calls_in_reach = [call for call in calls_of(spec, history) if first_hit and call.step >= first_hit]
        if len(calls_in_reach) <= spec.times:
            return False
        lasting = with_duration(faults, index, None)
        if await self._try(lasting):
            return True
        most_hits = (await self._history_under(lasting[: index + 1])).faults[index].fired
        for times in range(spec.times + 1, min(longest + 1, most_hits)):
            if await self._try(with_duration(faults, index, times)):
                return True
        return False

    async def _try(self, faults: list[FiredFault]) -> bool:
        """Runs these faults, and makes their trial the best if it shows the failure. Returns whether it did."""
        result = await self._run_aimed(faults)
        if not result.shows(self._signature):
            return False
        self.best = result
        return True

    async def _history_under(self, faults: list[FiredFault]) -> History:
        if not faults and not self._failure.wording:
            return self._runner.baseline
        return (await self._run_aimed(faults)).history

    async def _run_aimed(self, faults: list[FiredFault]) -> TrialResult:
        """Runs these faults. Unless that shows the failure, each that missed its call is aimed anew and run again."""
        result = await self._run(faults)
        for _ in range(len(faults)):
            if result.shows(self._signature):
                break
            faults = reaimed(faults, result.history)
            if not faults:
                break
            result = await self._run(faults)
        return result

    async def _run(self, faults: list[FiredFault]) -> TrialResult:
        case = tuple(fault.spec for fault in faults)
        result = await self._runner.run_case(case, self._failure.wording, self._reserved)
        if result is None:
            raise _OutOfRuns
        return result


def _subsets(failure: TrialResult, baseline: History) -> Iterator[_Subset]:
    """Yields each subset of the faults that fired, but for all and none, the smallest first."""
    faults = fired_faults(failure)
    sites = call_sites(failure.history, baseline)
    for size in range(1, len(faults)):
        for kept in itertools.combinations(faults, size):
            removed = [fault.call for fault in faults if fault not in kept]
            renumbered = without(faults, failure.history, sites, {call.step for call in removed})
            yield _Subset(renumbered, {call_kind(call) for call in removed})


def _smaller_cases(failure: TrialResult, baseline: History) -> Iterator[list[FiredFault]]:
    """Yields the quick pass's steps: cases that are a little smaller than the failure's, the likeliest first."""
    history = failure.history
    sites = call_sites(history, baseline)
    faults = fired_faults(failure)
    if failure.case and main_finding(failure.trial).fix == NO_FAULT_NEEDED:
        yield []
    if len(faults) < len(failure.case):
        yield faults
    steps = [fault.call.step for fault in faults]
    unrelated = set(steps) - _steps_leading_to_failure(failure, faults, sites)
    for removed in (unrelated, *({step} for step in steps)):
        if not removed:
            continue
        rest = without(faults, history, sites, removed)
        if rest or failure.wording:  # the task as written is known to need a fault
            yield rest
    for index in range(len(faults) - 1):  # a detour that followed a fault may have come of an earlier one
        yield [*faults[:index], *faults[index + 1 :]]
    yield from _with_one_shortened(faults)
    yield from _with_retries_merged(faults)


def _steps_leading_to_failure(failure: TrialResult, faults: list[FiredFault], sites: dict[int, CallSite]) -> set[int]:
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


def _with_one_shortened(faults: list[FiredFault]) -> Iterator[list[FiredFault]]:
    """Yields the case with each lasting fault in turn made to fire once, if that is how it usually fires."""
    for index, (spec, _) in enumerate(faults):
        if spec.times != 1 and spec.fault.times == 1:
            yield with_duration(faults, index, 1)


def _with_retries_merged(faults: list[FiredFault]) -> Iterator[list[FiredFault]]:
    """Yields the case with the faults on the tries of one call replaced by the first, which lasts as long."""
    start = 0
    for _, group in itertools.groupby(faults, key=lambda fault: fault.call.key):
        tries = len(list(group))
        if tries >= _FEWEST_TO_MERGE:
            spec, call = faults[start]
            yield [*faults[:start], FiredFault(replace(spec, times=tries), call), *faults[start + tries :]]
        start += tries
