"""The engine's loop: it prepares each scenario, lets a strategy choose its trials, and yields the run's events."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime

from tripup.core.events import BaselineReady, Event, Notice, RunFinished, RunStarted, TrialFinished
from tripup.core.verdicts import failing_on
from tripup.engine.baseline import prepare, use_model
from tripup.engine.context import RunContext
from tripup.engine.scenario import PreparedScenario
from tripup.engine.settings import Job
from tripup.errors import TripupError


class Strategy(ABC):
    """Chooses the trials of a run. The sweep, `explore` and `gate` are each one."""

    @abstractmethod
    def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        """Plans and runs the trials of one prepared scenario, and yields their events."""

    def conclude(self, started: RunStarted) -> None:  # noqa: B027
        """Called once every scenario is done, before the run is marked as finished."""


async def run_strategy(context: RunContext, strategy: Strategy, run: str = "") -> AsyncGenerator[Event, None]:
    """Yields every event of one run. `run` is the id of an earlier run to complete."""
    started = run_started(context, run)
    yield started
    for job in context.held_out.jobs:
        async with prepare_scenario(context, job) as prepared:
            for model in context.settings.models or [""]:
                await use_model(prepared, model)
                async with aclosing(_scenario(prepared, strategy)) as events:
                    async for event in events:
                        yield event
    strategy.conclude(started)
    yield run_finished(context)


async def _scenario(prepared: PreparedScenario, strategy: Strategy) -> AsyncGenerator[Event, None]:
    for event in opening_events(prepared):
        yield event
    async with aclosing(strategy.trials(prepared)) as events:
        async for event in events:
            if isinstance(event, TrialFinished):
                yield TrialFinished(failing_on(prepared.context.settings.fail_on, event.trial), event.history)
            else:
                yield event
    for event in closing_events(prepared):
        yield event


def opening_events(prepared: PreparedScenario) -> Iterator[Event]:
    """Yields what a scenario reports before its trials: the baseline, and the warnings from preparing it."""
    yield BaselineReady(prepared.scenario(), prepared.baseline)
    while prepared.notices:
        yield Notice(prepared.notices.pop(0))


def closing_events(prepared: PreparedScenario) -> Iterator[Event]:
    """Yields what a scenario reports after its trials: the files that changed meanwhile."""
    return map(Notice, prepared.containment.portable.losses())


def run_started(context: RunContext, run: str = "") -> RunStarted:
    now, settings = datetime.now(UTC), context.settings
    run = run or f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    shard = "/".join(map(str, settings.shard or ()))
    return RunStarted(run, settings.seed, now.isoformat(timespec="seconds"), settings.stored(context.secrets), shard)


def run_finished(context: RunContext) -> RunFinished:
    return RunFinished(context.upstream.calls, context.budget.tokens)


@asynccontextmanager
async def prepare_scenario(context: RunContext, job: Job, *, recorded: bool = False) -> AsyncIterator[PreparedScenario]:
    """A scenario that is ready for trials. With `recorded` it must have a recording: no write may be real."""
    prepared = PreparedScenario(context, job)
    if recorded and context.settings.model != "scripted" and not prepared.recording.path.exists():
        raise TripupError(f"the recording {prepared.recording.path} is gone. Restore it, or make it with `tripup run`.")
    async with aclosing(prepared):
        await prepare(prepared)
        try:
            yield prepared
        finally:
            await context.launcher.cool()
