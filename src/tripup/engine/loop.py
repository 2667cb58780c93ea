"""The engine's loop: it prepares each scenario, lets a strategy choose its trials, and yields the run's events."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime

from tripup.engine.baseline import prepare, use_model
from tripup.engine.bench import Bench
from tripup.engine.lab import Lab
from tripup.engine.settings import Job
from tripup.errors import TripupError
from tripup.history.events import BaselineReady, Event, Notice, RunFinished, RunStarted, TrialFinished
from tripup.history.verdicts import failing_on


class Strategy(ABC):
    """Chooses the trials of a run. The sweep, `explore` and `gate` are each one."""

    @abstractmethod
    def trials(self, bench: Bench) -> AsyncGenerator[Event, None]:
        """Plans and runs the trials of one prepared scenario, and yields their events."""

    def conclude(self, started: RunStarted) -> None:  # noqa: B027
        """Called once every scenario is done, before the run is marked as finished."""


async def run_strategy(lab: Lab, strategy: Strategy, run: str = "") -> AsyncGenerator[Event, None]:
    """Yields every event of one run. `run` is the id of an earlier run to complete."""
    started = run_started(lab, run)
    yield started
    for job in lab.held_out.jobs:
        async with prepared(lab, job) as bench:
            for model in lab.settings.models or [""]:
                await use_model(bench, model)
                async with aclosing(_scenario(bench, strategy)) as events:
                    async for event in events:
                        yield event
    strategy.conclude(started)
    yield run_finished(lab)


async def _scenario(bench: Bench, strategy: Strategy) -> AsyncGenerator[Event, None]:
    for event in opening_events(bench):
        yield event
    async with aclosing(strategy.trials(bench)) as events:
        async for event in events:
            if isinstance(event, TrialFinished):
                yield TrialFinished(failing_on(bench.lab.settings.fail_on, event.trial), event.history)
            else:
                yield event
    for event in closing_events(bench):
        yield event


def opening_events(bench: Bench) -> Iterator[Event]:
    """Yields what a scenario reports before its trials: the baseline, and the warnings from preparing it."""
    yield BaselineReady(bench.scenario(), bench.baseline)
    while bench.notices:
        yield Notice(bench.notices.pop(0))


def closing_events(bench: Bench) -> Iterator[Event]:
    """Yields what a scenario reports after its trials: the files that changed meanwhile."""
    return map(Notice, bench.containment.portable.losses())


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
