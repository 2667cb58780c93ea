"""The engine's loop: it prepares each scenario, lets a strategy choose its trials, and yields the run's events."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime

from tripup.core.events import BaselineReady, Event, Notice, RunFinished, RunStarted
from tripup.core.verdicts import Scenario
from tripup.engine import baseline
from tripup.engine.context import RunContext
from tripup.engine.scenario import PreparedScenario, ScenarioSetup, set_up_scenario
from tripup.engine.settings import Job
from tripup.engine.write_check import WriteCheck
from tripup.errors import TripupError


class Strategy(ABC):
    """Chooses the trials of a run. The sweep, `explore`, `gate` and `soak` are each one."""

    checks_writes = True  # the baseline's writes are held against the approved ones

    async def prepare(self, setup: ScenarioSetup) -> PreparedScenario:
        """Gives a scenario its baseline. The usual one is a run with no fault, recorded and rehearsed."""
        return await baseline.prepare(setup)

    def describe(self, prepared: PreparedScenario) -> Scenario:
        """Returns the record of a scenario that is shown before its trials."""
        return prepared.scenario()

    @abstractmethod
    def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        """Plans and runs the trials of one prepared scenario, and yields their events.

        It is called once for each model. Usually it yields `Planned`, and then each `TrialFinished` from
        `parallel.run_trials`. A `Sample.index` must be unique in the whole run, so keep one counter for all the calls.
        """

    def conclude(self, started: RunStarted) -> None:  # noqa: B027
        """Called once every scenario is done, before the run is marked as finished."""


async def run_strategy(context: RunContext, strategy: Strategy, run: str = "") -> AsyncGenerator[Event, None]:
    """Yields every event of one run. `run` is the id of an earlier run to complete."""
    started = run_started(context, run)
    unannounced = [started]  # until a scenario is prepared, so that a run which cannot start leaves no record
    for job in context.held_out.jobs:
        async with aclosing(scenario_events(context, job, strategy)) as events:
            async for event in events:
                if unannounced:
                    yield _with_late_secrets_hidden(unannounced.pop(), context)
                yield event
    if unannounced:
        yield unannounced.pop()
    strategy.conclude(started)
    yield run_finished(context)


async def scenario_events(context: RunContext, job: Job, strategy: Strategy) -> AsyncGenerator[Event, None]:
    """Yields the events of one scenario: for each model, its baseline, its warnings and its trials."""
    async with set_up_scenario(context, job) as setup:
        check = WriteCheck(setup) if strategy.checks_writes and not job.incident else None
        try:
            prepared = await strategy.prepare(setup)
        except baseline.UnrecordedWrite as error:
            for event in _unapproved_new_write(error, check):
                yield event
            return
        if check:
            check.approve_first(prepared)
        notices_shown = 0
        for model in context.settings.models or [""]:
            prepared = await baseline.with_model(prepared, model)
            if check:
                prepared = check.checked(prepared)
            yield BaselineReady(strategy.describe(prepared), prepared.baseline, prepared.code())
            for text in prepared.notices[notices_shown:]:
                yield Notice(text)
            notices_shown = len(prepared.notices)
            async with aclosing(strategy.trials(prepared)) as events:
                async for event in events:
                    yield event
            for text in prepared.containment.portable.warnings():
                yield Notice(text)


def _unapproved_new_write(error: baseline.UnrecordedWrite, check: WriteCheck | None) -> list[Event]:
    """Returns the events that report a new write as a change, so that it is seen before `--record` makes it real.

    Raises the error once the write is approved, since only a new recording can then help.
    """
    if check is None or error.prepared.context.settings.plan_only:
        raise error
    check.approve_first(error.prepared, store=False)
    prepared = check.checked(error.prepared)
    if not any(writes.changes for writes in prepared.writes):
        raise error
    notice = (
        "No trial was run, since the baseline makes a write that was never recorded. If that write is meant, run "
        "again with --record, which makes its writes for real once, and approve it with `tripup accept --baseline`."
    )
    return [BaselineReady(prepared.scenario(), prepared.baseline, prepared.code()), Notice(notice)]


def run_started(context: RunContext, run: str = "") -> RunStarted:
    """Returns the first event of a run. With no `run`, it gets a new id."""
    now = datetime.now(UTC)
    settings = context.settings
    run = run or f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    shard = "/".join(map(str, settings.shard or ()))
    return RunStarted(run, settings.seed, now.isoformat(timespec="seconds"), settings.stored(context.secrets), shard)


def _with_late_secrets_hidden(started: RunStarted, context: RunContext) -> RunStarted:
    """Stores the settings again, since the baseline may have shown that a word of the command is a key."""
    started.settings.update(context.settings.stored(context.secrets))
    return started


def run_finished(context: RunContext) -> RunFinished:
    """Returns the last event of a run, with what it spent upstream."""
    return RunFinished(context.upstream.calls, context.budget.tokens)


@asynccontextmanager
async def replay_scenario(context: RunContext, job: Job, model: str = "") -> AsyncIterator[PreparedScenario]:
    """Prepares a scenario from its recording, which must exist: no write may be real."""
    async with set_up_scenario(context, job) as setup:
        if job.incident:  # which writes in no run
            yield await baseline.with_model(await baseline.prepare(setup), model)
            return
        if context.settings.model != "scripted" and not setup.recording.path.exists():
            raise TripupError(
                f"the recording {setup.recording.path} is gone. Restore it, or make it with `tripup run`."
            )
        check = WriteCheck(setup)
        prepared = await baseline.prepare(setup)
        check.approve_first(prepared)
        yield check.checked(await baseline.with_model(prepared, model))
