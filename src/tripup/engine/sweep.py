"""A whole run: each scenario's baseline, plan and trials, as a stream of events."""

import asyncio
import itertools
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime
from typing import TypeVar

from tripup.engine.baseline import prepare, use_model
from tripup.engine.bench import Bench
from tripup.engine.lab import Lab
from tripup.engine.limits import limits_of
from tripup.engine.settings import Job
from tripup.engine.surprises import sweep_with_surprises
from tripup.engine.trial import Sample, run_trial
from tripup.errors import TripupError
from tripup.history.events import (
    BaselineReady,
    Event,
    Notice,
    Planned,
    PlannedTrial,
    RunFinished,
    RunStarted,
    TrialFinished,
)
from tripup.history.verdicts import Scenario
from tripup.plan.spec import spell

T = TypeVar("T")
R = TypeVar("R")
Execute = Callable[[Bench, list[Sample]], AsyncGenerator[Event, None]]


def run_started(lab: Lab, run: str = "") -> RunStarted:
    now, settings = datetime.now(UTC), lab.settings
    run = run or f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    shard = "/".join(map(str, settings.shard or ()))
    return RunStarted(run, settings.seed, now.isoformat(timespec="seconds"), settings.stored(lab.secrets), shard)


def run_finished(lab: Lab) -> RunFinished:
    return RunFinished(lab.upstream.calls, lab.budget.tokens)


@asynccontextmanager
async def prepared(lab: Lab, job: Job, *, recorded: bool = False) -> AsyncIterator[Bench]:
    """A scenario that is ready for trials. With `recorded` it must have a recording: no write may be real."""
    bench = Bench(lab, job)
    if recorded and lab.settings.model != "scripted" and not bench.recording.path.exists():
        raise TripupError(f"the recording {bench.recording.path} is gone. Restore it, or make it with `tripup run`.")
    async with aclosing(bench):
        await prepare(bench)
        try:
            yield bench
        finally:
            await lab.launcher.cool()


async def sweep(
    lab: Lab, run: str = "", finished: Collection[tuple[str, str, int]] = ()
) -> AsyncGenerator[Event, None]:
    """To complete an earlier run, give its id and the (id, model, repeat) of the trials that it finished."""
    settings = lab.settings
    yield run_started(lab, run)
    indexes = itertools.count()
    async with _executor(lab) as execute:
        for job in lab.held_out.jobs:
            async with prepared(lab, job) as bench:
                for model in settings.models or [""]:
                    await use_model(bench, model)
                    async with aclosing(_scenario(bench, indexes, finished, execute)) as events:
                        async for event in events:
                            yield event
    yield run_finished(lab)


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


async def _scenario(
    bench: Bench, indexes: Iterator[int], finished: Collection[tuple[str, str, int]], execute: Execute
) -> AsyncGenerator[Event, None]:
    settings, model = bench.lab.settings, bench.stage.policy.model
    yield BaselineReady(bench.scenario(), bench.baseline)
    while bench.notices:
        yield Notice(bench.notices.pop(0))
    scenario, samples = plan_of(bench, indexes)
    shard, shards = settings.shard or (1, 1)
    ours = [
        sample
        for sample in samples
        if sample.index % shards == shard - 1 and (sample.entry.id, model, sample.repeat) not in finished
    ]
    yield Planned(scenario, planned(ours))
    if not settings.plan_only:
        async with aclosing(execute(bench, ours)) as events:
            async for event in events:
                yield event
    for loss in bench.containment.portable.losses():
        yield Notice(loss)


async def run_trials(bench: Bench, samples: Iterable[Sample]) -> AsyncGenerator[TrialFinished, None]:
    async def run(sample: Sample) -> TrialFinished:
        return TrialFinished(*await run_trial(bench, sample))

    async with aclosing(as_finished(run, samples, bench.lab.launcher.capacity)) as results:
        async for result in results:
            yield result


async def as_finished(work: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int) -> AsyncGenerator[R, None]:
    """Only `at_once` are under way at a time, so that memory stays flat however many there are."""
    waiting = iter(items)
    running: set[asyncio.Future[R]] = set()
    try:
        while True:
            running |= {asyncio.ensure_future(work(item)) for item in itertools.islice(waiting, at_once - len(running))}
            if not running:
                return
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                running.discard(task)
                yield task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
