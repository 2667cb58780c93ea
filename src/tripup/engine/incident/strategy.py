"""The strategy of `tripup reproduce`: an incident's trial, and then the fewest of its faults that fail alike."""

import itertools
from collections.abc import AsyncGenerator

from tripup.core.calls import History
from tripup.core.events import Event, Planned, TrialFinished
from tripup.core.exploration import Wording
from tripup.engine.explore.result import TrialResult
from tripup.engine.explore.shrinking import Shrinker
from tripup.engine.incident.trial import run_incident
from tripup.engine.loop import Strategy
from tripup.engine.scenario import PreparedScenario
from tripup.engine.sweep import plan_of, planned
from tripup.engine.trial import Sample
from tripup.faults.plan.spec import Case, format_case

_MOST_SHRINKING_RUNS = 20


class Reproduce(Strategy):
    """Runs the incident of each job, and shrinks one that happens again under several faults."""

    def __init__(self) -> None:
        self._indexes = itertools.count()

    async def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        scenario, samples = plan_of(prepared, self._indexes)
        yield Planned(scenario, planned(samples))
        is_shrunk = False
        for sample in samples:
            run = await run_incident(prepared, sample)
            whole = smallest = TrialResult(run.case, None, run.trial, run.history)
            if whole.signature and not is_shrunk:
                is_shrunk = True
                smallest = await _shrunk(prepared, whole)
            yield TrialFinished(whole.trial, whole.history)
            if smallest is not whole:
                smallest.trial.index = next(self._indexes)
                yield TrialFinished(smallest.trial, smallest.history)


async def _shrunk(prepared: PreparedScenario, whole: TrialResult) -> TrialResult:
    """Returns the trial with the fewest faults that fails as this one does, and notes those faults in both."""
    shrinker = Shrinker(_Runs(prepared, whole), whole)
    if len(whole.case) > 1:
        await shrinker.quick_pass()
    for trial in (whole.trial, shrinker.best.trial):
        assert trial.incident
        trial.incident.matters = format_case(shrinker.best.case)
    return shrinker.best


class _Runs:
    """The `CaseRunner` with which an incident is shrunk."""

    def __init__(self, prepared: PreparedScenario, whole: TrialResult) -> None:
        self._prepared = prepared
        self._results = {format_case(whole.case): whole}

    @property
    def left(self) -> int:
        return _MOST_SHRINKING_RUNS - len(self._results)

    @property
    def baseline(self) -> History:
        return self._prepared.baseline

    async def run_case(self, case: Case, wording: Wording | None = None, reserved: int = 0) -> TrialResult | None:
        key = format_case(case)
        if key not in self._results and case and self.left > reserved:
            entry = self._prepared.planner().named([case]).entries[0]
            run = await run_incident(self._prepared, Sample(entry))
            self._results[key] = TrialResult(case, None, run.trial, run.history)
        return self._results.get(key)
