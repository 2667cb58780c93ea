"""The default strategy: every fault at every kind of call, or the cases that the user named."""

import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager

from tripup.engine.bench import Bench
from tripup.engine.lab import Lab
from tripup.engine.limits import limits_of
from tripup.engine.loop import Strategy, run_strategy
from tripup.engine.parallel import run_trials
from tripup.engine.surprises import sweep_with_surprises
from tripup.engine.trial import Sample
from tripup.history.events import Event, Planned, PlannedTrial
from tripup.history.verdicts import Scenario
from tripup.plan.spec import spell

Execute = Callable[[Bench, list[Sample]], AsyncGenerator[Event, None]]
Finished = Collection[tuple[str, str, int]]  # the id, model and repeat of each trial


async def sweep(lab: Lab, run: str = "", finished: Finished = ()) -> AsyncGenerator[Event, None]:
    """Yields the events of a sweep. To complete an earlier run, give its id and the trials that it finished."""
    async with _executor(lab) as execute, aclosing(run_strategy(lab, Sweep(execute, finished), run)) as events:
        async for event in events:
            yield event


class Sweep(Strategy):
    """Plans all of a scenario's trials beforehand, and runs those of this shard that are not yet finished."""

    def __init__(self, execute: Execute, finished: Finished) -> None:
        self._execute = execute
        self._finished = finished
        self._indexes = itertools.count()

    async def trials(self, bench: Bench) -> AsyncGenerator[Event, None]:
        settings = bench.lab.settings
        model = bench.stage.policy.model
        scenario, samples = plan_of(bench, self._indexes)
        shard, shards = settings.shard or (1, 1)
        ours = [sample for sample in samples if sample.index % shards == shard - 1]
        ours = [sample for sample in ours if (sample.entry.id, model, sample.repeat) not in self._finished]
        yield Planned(scenario, planned(ours))
        if not settings.plan_only:
            async with aclosing(self._execute(bench, ours)) as events:
                async for event in events:
                    yield event


@asynccontextmanager
async def _executor(lab: Lab) -> AsyncIterator[Execute]:
    if lab.settings.executor == "local" or lab.settings.plan_only:
        yield run_trials
        return
    from tripup.engine.cluster.driver import open_cluster

    async with open_cluster(lab) as cluster:
        yield cluster.run_trials


def plan_of(bench: Bench, indexes: Iterator[int]) -> tuple[Scenario, list[Sample]]:
    settings, scenario = bench.lab.settings, bench.scenario()
    planner, intent = bench.planner(), settings.config.intent
    plan = planner.named(settings.cases) if settings.cases else sweep_with_surprises(planner, bench.baseline, intent)
    plan = bench.lab.held_out.withhold(plan)
    samples = [Sample(entry, next(indexes), repeat) for entry in plan.entries for repeat in range(settings.repeat)]
    scenario.planned = len(samples) * max(1, len(settings.models))
    scenario.left_out, scenario.limits = plan.left_out, limits_of(bench)
    return scenario, samples


def planned(samples: Iterable[Sample]) -> list[PlannedTrial]:
    """The repeats of a case share one record."""
    trials: list[PlannedTrial] = []
    for entry, repeats in itertools.groupby(samples, key=lambda sample: sample.entry):
        trials += [PlannedTrial(entry.id, spell(entry.case), entry.where)] * sum(1 for _ in repeats)
    return trials
