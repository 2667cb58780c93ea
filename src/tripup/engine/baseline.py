"""The run with no fault that trials are held against: recorded the first time, and replayed after that."""

from contextlib import AsyncExitStack
from dataclasses import replace

from tripup.core.changes import summaries
from tripup.engine import baseline_errors, recording_choice
from tripup.engine.agent_runner import RunResult
from tripup.engine.containment import Role
from tripup.engine.execute import execute
from tripup.engine.rehearsal import rehearse
from tripup.engine.scenario import PreparedScenario
from tripup.errors import TripupError
from tripup.faults.plan.schedule import Schedule
from tripup.proxy.ledger import Ledger
from tripup.proxy.resolvers import Recorder
from tripup.store.locking import locked
from tripup.store.recording.store import RecordedCall


async def prepare(prepared: PreparedScenario) -> None:
    """Raises TripupError if the scenario cannot be swept."""
    async with AsyncExitStack() as turn:
        if not prepared.recording.path.exists():  # of several shards or workers, only one may write for real
            await turn.enter_async_context(locked(prepared.context.root / ".tripup" / f"{prepared.id}.lock"))
        if prepared.recording.path.exists():
            await turn.aclose()
        await _prepare(prepared)


async def _prepare(prepared: PreparedScenario) -> None:
    recording, settings = prepared.recording, prepared.context.settings
    prepared.replayed = recording.path.exists() and not settings.record
    if prepared.replayed:
        recording.load()
        await prepared.agree(prepared.opaque_tools)
    elif settings.model == "replay":
        raise TripupError(
            f"--model {settings.model} needs a recording, and there is none at {recording.path}. "
            "Run once without it, or point --recordings at the folder."
        )
    if settings.model == "scripted":
        recording.is_frozen = not settings.record
        prepared.stand_in = recording_choice.stand_in_for(prepared.job, settings, recording)
    if settings.model != "live":
        prepared.set_placeholder_keys()
    is_contained = prepared.replayed or recording.is_frozen
    first, used = await (_replay_baseline(prepared) if is_contained else _record_baseline(prepared))
    recording.facts.opaque_tools = sorted(
        {call.target[5:] for call in first.history.calls if call.opaque or call.observed}
    )
    recording.hide_afresh(prepared.context.secrets)
    recording.keep_draft()
    prepared.job_shows = bool(settings.config.verify or summaries(first.history.changes))
    prepared.baseline = first.history  # until the rehearsal's takes its place
    await prepared.agree(prepared.opaque_tools)
    if prepared.fast:
        await _warm_up(prepared, first)
    await rehearse(prepared, first, used)
    if prepared.replayed and (change := baseline_errors.changed_write(recording, prepared.baseline)):
        prepared.notices.append(change)


async def _warm_up(prepared: PreparedScenario, first: RunResult) -> None:
    with prepared.containment.for_imports() as sandbox:
        if reason := await prepared.context.launcher.warm(replace(first.launch, sandbox=sandbox), first.exit.modules):
            prepared.notices.append(reason)


async def use_model(prepared: PreparedScenario, model: str) -> None:
    """From here on, ask this model in place of the agent's own. It gets its own baseline, with writes contained."""
    if model == prepared.runner.policy.model:
        return
    prepared.runner.policy = replace(prepared.runner.policy, model=model, origins=None)
    await rehearse(prepared, *await _contained_baseline(prepared, Role.TRIAL, prepared.fast))


async def _record_baseline(prepared: PreparedScenario) -> tuple[RunResult, list[RecordedCall]]:
    recording, runner, context = prepared.recording, prepared.runner, prepared.context
    recording.begin_draft()
    ledger = Ledger(runner.policy.undo)
    recorder = Recorder(recording, ledger, context.secrets, prepared.stand_in)
    session = runner.session(recorder, ledger, Schedule(), fast=False)
    session.team.only_learn_names()
    first = await execute(prepared, session, Role.RECORDING)
    recording.facts.connections = {one.place: one.protocol for one in first.history.connections}
    recording.facts.connections |= dict.fromkeys(first.exit.connections, "other")
    recording.facts.astray = prepared.containment.astray(first.history)
    recording_choice.check_scripted_baseline(prepared.stand_in, first.history, has_recording=True)
    baseline_errors.check_baseline(prepared.job, first.history, replayed=False)
    recording.facts.duration = _unhindered(first)
    recording.facts.key_variables = sorted(context.secrets.variables_used)
    return first, recorder.used


def _unhindered(run: RunResult) -> float:
    """Its duration on an idle machine. Deadlines come of this, and must not grow with the load of that moment."""
    return round(max(run.history.duration - run.exit.queued, 0), 1)


async def _replay_baseline(prepared: PreparedScenario) -> tuple[RunResult, list[RecordedCall]]:
    recording = prepared.recording
    if prepared.context.settings.refresh_model:
        recording.begin_draft(keep_tools=True)
    try:
        return await _contained_baseline(prepared, Role.REPLAY, fast=False)
    except TripupError as error:
        if prepared.containment.knows_the_start:
            raise
        raise type(error)(f"{error}\n{baseline_errors.UNKNOWN_START}") from None


async def _contained_baseline(
    prepared: PreparedScenario, role: Role, fast: bool
) -> tuple[RunResult, list[RecordedCall]]:
    recording, runner = prepared.recording, prepared.runner
    ledger = Ledger(runner.policy.undo)
    replayer = prepared.replayer(ledger)
    session = runner.session(replayer, ledger, Schedule(), fast=fast)
    first = await execute(prepared, session, role, fast=fast)
    first.history.trouble = first.history.trouble or replayer.trouble
    recording_choice.check_scripted_baseline(prepared.stand_in, first.history, prepared.replayed)
    baseline_errors.check_baseline(prepared.job, first.history, replayed=True)
    if replayer.waited or not prepared.replayed:
        recording.facts.duration = max(recording.facts.duration, _unhindered(first))
    return first, replayer.used
