"""Runs an exploration's trials through the engine, within its budget, and emits each to be filed."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import TypeVar

from tripup.core.calls import History
from tripup.core.events import Event, TrialFinished
from tripup.core.exploration import Wording
from tripup.engine.explore.random_faults import FaultProfile, RandomFaultSchedule
from tripup.engine.explore.result import RERUNS, TrialResult
from tripup.engine.parallel import as_finished
from tripup.engine.scenario import PreparedScenario
from tripup.engine.trial import Sample, graded, observe
from tripup.faults.plan.dynamic_schedule import DynamicSchedule
from tripup.faults.plan.spec import Case, format_case, parse_case

T = TypeVar("T")


class Runs:
    """The `TrialRunner` of one scenario. It counts each run against the budget, and remembers each result."""

    def __init__(
        self,
        prepared: PreparedScenario,
        budget: int,
        indexes: Iterator[int],
        emit: Callable[[Event], None],
    ) -> None:
        self.prepared = prepared
        self.budget = budget
        self.emit = emit
        self.spent = 0
        self._indexes = indexes
        self._results: dict[tuple[str, str | None], TrialResult] = {}  # by case and wording

    @property
    def left(self) -> int:
        return self.budget - self.spent

    @property
    def baseline(self) -> History:
        return self.prepared.baseline

    async def gather(self, work: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
        """Does the work, as much at once as the machine allows, and returns the results in the order given."""

        async def numbered(index: int) -> tuple[int, T]:
            return index, await work[index]()

        capacity = self.prepared.context.launcher.capacity
        async with aclosing(as_finished(numbered, range(len(work)), capacity)) as results:
            done = {index: result async for index, result in results}
        return [done[index] for index in range(len(work))]

    async def run_schedules(self, schedules: Sequence[Callable[[], DynamicSchedule]]) -> list[TrialResult]:
        return await self.gather([partial(self._run_dynamic, make, next(self._indexes)) for make in schedules])

    async def run_case(self, case: Case, wording: Wording | None = None, reserved: int = 0) -> TrialResult | None:
        key = _key(case, wording)
        if key not in self._results and self.left > reserved:
            result = await self._run_fixed(case, wording, next(self._indexes))
            self._results[key] = result
            # A smaller case whose fault finds no call says nothing about the agent.
            if result.all_fired or result.trial.passed is False:
                self.emit(TrialFinished(result.trial, result.history))
        return self._results.get(key)

    def random_run(
        self, wording: Wording | None, profile: FaultProfile, fresh: bool
    ) -> Callable[[], Awaitable[TrialResult]]:
        """Returns work for `gather`: a run under random faults. With `fresh`, the model is asked anew.

        Once the run is over, its case is the faults that fired. If none would, an earlier run with none stands for it.
        """
        fault_free = self._results.get(_key((), wording))
        if fault_free and not fresh and RandomFaultSchedule(profile).draws_no_fault(fault_free.history):
            return lambda: asyncio.sleep(0, fault_free)
        make = partial(RandomFaultSchedule, profile, self.baseline, self.prepared.context.settings.seed)
        sample = profile.draw if fresh else ""
        return partial(self._run_dynamic, make, next(self._indexes), wording, sample, keep_fault_free=True)

    async def confirm(self, failure: TrialResult) -> list[bool]:
        """Reruns a failure from the very text that is printed, and returns whether each rerun failed in the same way.

        These runs are not filed.
        """
        case = parse_case(format_case(failure.case)) if failure.case else ()
        reruns = max(0, min(RERUNS, self.left))
        results = await self.gather([partial(self._run_fixed, case, failure.wording, 0)] * reruns)
        return [result.signature == failure.signature for result in results]

    async def _run_dynamic(
        self,
        make: Callable[[], DynamicSchedule],
        index: int,
        wording: Wording | None = None,
        sample: str = "",
        keep_fault_free: bool = False,
    ) -> TrialResult:
        """Runs a schedule that chooses its faults as it goes, and emits the trial unless it repeats another.

        With a `sample`, which sets the trial's id apart, the model is asked anew.
        """
        schedules: list[DynamicSchedule] = []  # one for each attempt at the run

        def new_schedule(*_: object) -> DynamicSchedule:
            schedules.append(make())
            return schedules[-1]

        self.spent += 1
        history, varying = await observe(self.prepared, (), bool(sample), wording, new_schedule)
        case = schedules[-1].case
        result = await self._graded(case, wording, index, history, varying, sample)
        key = _key(case, wording)
        if sample:
            self.emit(TrialFinished(result.trial, history))
        elif (case or keep_fault_free) and key not in self._results:
            self._results[key] = result
            self.emit(TrialFinished(result.trial, history))
        return result

    async def _run_fixed(self, case: Case, wording: Wording | None, index: int) -> TrialResult:
        self.spent += 1
        history, varying = await observe(self.prepared, case, wording=wording)
        return await self._graded(case, wording, index, history, varying)

    async def _graded(
        self, case: Case, wording: Wording | None, index: int, history: History, varying: set[str], sample: str = ""
    ) -> TrialResult:
        """Grades a run. On the task as written, its id is the one that `tripup run --fault` gives the case."""
        entry = self.prepared.planner().named([case]).entries[0]
        if wording or sample:
            text = wording.text if wording else ""
            entry = replace(entry, id=hashlib.sha256(f"{entry.id} {sample} {text}".encode()).hexdigest()[:12])
        trial = await graded(self.prepared, Sample(entry, index, wording=wording), history, varying)
        return TrialResult(case, wording, trial, history)


def _key(case: Case, wording: Wording | None) -> tuple[str, str | None]:
    return format_case(case), wording.text if wording else None
