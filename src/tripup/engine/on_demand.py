"""A sweep whose trials run one at a time, when its caller asks for each. The pytest plugin is that caller."""

import itertools
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

from tripup.core.events import Event, Planned, TrialFinished
from tripup.engine.context import RunContext
from tripup.engine.estimating import estimate_of
from tripup.engine.loop import Strategy, run_finished, run_started, scenario_events
from tripup.engine.parallel import run_sample
from tripup.engine.scenario import PreparedScenario
from tripup.engine.sweep import plan_of, planned
from tripup.engine.trial import Sample


@dataclass(frozen=True)
class PendingTrial:
    """A trial that is planned, and may be asked for."""

    prepared: PreparedScenario
    sample: Sample


class OnDemandSweep(Strategy):
    """Takes each scenario through the engine's loop as far as its plan, and holds it there until `aclose`."""

    def __init__(self, context: RunContext, emit: Callable[[Event], None]) -> None:
        """`emit` is given every event of the run."""
        self._context = context
        self._emit = emit
        self._pending: list[PendingTrial] = []
        self._held: list[AsyncGenerator[Event, None]] = []
        self._indexes = itertools.count()
        self._is_planned = False

    async def plan(self, run: str = "") -> list[PendingTrial]:
        """Prepares every scenario, and returns all their trials. `run` is the id of a run that others share."""
        self._emit(run_started(self._context, run))
        for job in self._context.held_out.jobs:
            events = scenario_events(self._context, job, self)
            self._held.append(events)
            async for event in events:
                self._emit(event)
                if isinstance(event, Planned):
                    break
        self._is_planned = True
        return self._pending

    async def run(self, pending: PendingTrial) -> TrialFinished:
        """Runs one trial."""
        finished = await run_sample(pending.prepared, pending.sample)
        self._emit(finished)
        return finished

    async def aclose(self) -> None:
        """Lets each scenario go on to its end, and finishes the run."""
        for events in self._held:
            async for event in events:
                self._emit(event)
        if self._is_planned:
            self._emit(run_finished(self._context))

    async def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        scenario, samples = plan_of(prepared, self._indexes)
        self._pending += [PendingTrial(prepared, sample) for sample in samples]
        yield Planned(scenario, planned(samples), estimate=estimate_of(prepared, samples))
