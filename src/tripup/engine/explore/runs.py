"""Runs an exploration's trials through the engine, within its budget, and passes each on to be filed."""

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
from tripup.core.verdicts import Trial
from tripup.engine.explore.dynamic_schedule import DynamicSchedule
from tripup.engine.explore.random_faults import FaultProfile, RandomFaultSchedule
from tripup.engine.explore.result import TrialResult
from tripup.engine.parallel import as_finished
from tripup.engine.scenario import PreparedScenario
from tripup.engine.trial import Sample, graded, observe
from tripup.faults.plan.spec import Case, format_case, parse_case

T = TypeVar("T")
RERUNS = 2


class Runs:
    def __init__(
        self,
        prepared: PreparedScenario,
        budget: int,
        indexes: Iterator[int],
        emit: Callable[[Event], None],
    ) -> None:
        self.prepared, self.budget, self.emit = prepared, budget, emit
        self.spent = 0
        self._indexes = indexes
        self._known: dict[tuple[str, str | None], TrialResult] = {}

    @property
    def left(self) -> int:
        return self.budget - self.spent

    @property
    def baseline(self) -> History:
        return self.prepared.baseline

    async def at_once(self, work: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
        async def numbered(index: int) -> tuple[int, T]:
            return index, await work[index]()

        async with aclosing(
            as_finished(numbered, range(len(work)), self.prepared.context.launcher.capacity)
        ) as results:
            done = {index: result async for index, result in results}
        return [done[index] for index in range(len(work))]

    async def several(self, schedules: Sequence[Callable[[], DynamicSchedule]]) -> list[TrialResult]:
        return await self.at_once([partial(self._improvised, make, next(self._indexes)) for make in schedules])

    async def one(self, case: Case, wording: Wording | None = None) -> TrialResult | None:
        if (key := _key(case, wording)) not in self._known and self.left > 0:
            trial, history = await self._run(case, wording, next(self._indexes))
            self._known[key] = TrialResult(case, wording, trial, history)
            # A smaller schedule whose fault finds no call says nothing about the agent.
            if self._known[key].all_fired or trial.passed is False:
                self.emit(TrialFinished(trial, history))
        return self._known.get(key)

    def drawn(
        self, wording: Wording | None, forecast: FaultProfile, fresh: bool
    ) -> Callable[[], Awaitable[TrialResult]]:
        """A run under background failure. Once it is over, its case is the faults that fired."""
        calm = self._known.get(_key((), wording))
        if calm and not fresh and RandomFaultSchedule(forecast).spares(calm.history):
            return lambda: asyncio.sleep(0, calm)
        weather = partial(RandomFaultSchedule, forecast, self.baseline, self.prepared.context.settings.seed)
        return partial(self._improvised, weather, next(self._indexes), wording, forecast.draw * fresh, may_be_calm=True)

    async def confirm(self, failure: TrialResult) -> list[bool]:
        """Whether it fails in the same way again, from the very text that is printed. These runs are not filed."""
        case = parse_case(format_case(failure.case)) if failure.case else ()
        again = await self.at_once([partial(self._run, case, failure.wording, 0)] * max(0, min(RERUNS, self.left)))
        return [TrialResult(case, failure.wording, *run).way == failure.way for run in again]

    async def _improvised(
        self,
        make: Callable[[], DynamicSchedule],
        index: int,
        wording: Wording | None = None,
        sample: str = "",
        may_be_calm: bool = False,
    ) -> TrialResult:
        """With a `sample`, the model is asked afresh."""
        made: list[DynamicSchedule] = []

        def schedule(*_: object) -> DynamicSchedule:
            made.append(make())
            return made[-1]

        self.spent += 1
        history, varying = await observe(self.prepared, (), bool(sample), wording, schedule)
        case = made[-1].case
        trial = await self._judged(case, wording, index, history, varying, sample)
        tried = TrialResult(case, wording, trial, history)
        if sample or ((case or may_be_calm) and self._known.setdefault(_key(case, wording), tried) is tried):
            self.emit(TrialFinished(trial, history))
        return tried

    async def _run(self, case: Case, wording: Wording | None, index: int) -> tuple[Trial, History]:
        self.spent += 1
        history, varying = await observe(self.prepared, case, wording=wording)
        return await self._judged(case, wording, index, history, varying), history

    async def _judged(
        self, case: Case, wording: Wording | None, index: int, history: History, varying: set[str], sample: str = ""
    ) -> Trial:
        """On the task as written, its id is the one that `tripup run --fault` gives the case."""
        entry = self.prepared.planner().named([case]).entries[0]
        if wording or sample:
            identity = f"{entry.id} {sample} {wording.text if wording else ''}"
            entry = replace(entry, id=hashlib.sha256(identity.encode()).hexdigest()[:12])
        return await graded(self.prepared, Sample(entry, index, wording=wording), history, varying)


def _key(case: Case, wording: Wording | None) -> tuple[str, str | None]:
    return format_case(case), wording.text if wording else None
