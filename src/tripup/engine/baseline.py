"""Prepares a scenario by running it with no fault: recorded the first time, and replayed after that."""

from contextlib import AsyncExitStack
from dataclasses import replace

from tripup.core.changes import summaries
from tripup.core.targets import target_name
from tripup.engine import baseline_errors, recording_choice
from tripup.engine.consent import confirm_uncontained
from tripup.engine.containment import Role
from tripup.engine.execute import execute, new_replayer
from tripup.engine.rehearsal import FirstRun, rehearse
from tripup.engine.run_plan import RunPlan, RunResult
from tripup.engine.scenario import PreparedScenario, ScenarioSetup
from tripup.errors import TripupError
from tripup.proxy.resolvers import Recorder
from tripup.proxy.session_parts import TeamMode
from tripup.sandbox.process.interfaces import Exit, Launch
from tripup.store.locking import locked


async def prepare(setup: ScenarioSetup) -> PreparedScenario:
    """Runs and rehearses the baseline. Raises TripupError if the scenario cannot be swept."""
    async with AsyncExitStack() as lock:
        if not setup.recording.path.exists():  # of several shards or workers, only one may write for real
            await lock.enter_async_context(locked(setup.context.root / ".tripup" / f"{setup.id}.lock"))
        if setup.recording.path.exists():
            await lock.aclose()
        return await _prepare(setup)


async def with_model(prepared: PreparedScenario, model: str) -> PreparedScenario:
    """Returns the scenario with this model in place of the agent's own.

    The model gets a baseline of its own, with writes contained.
    """
    if model == prepared.runner.policy.model:
        return prepared
    runner = prepared.runner.with_policy(replace(prepared.runner.policy, model=model, origins=None))
    setup = replace(prepared, runner=runner)
    rehearsed = await rehearse(setup, await _contained_baseline(setup, Role.TRIAL, setup.fast))
    return replace(rehearsed, notices=(*prepared.notices, *rehearsed.notices))


async def warm_up(setup: ScenarioSetup, launch: Launch, ended: Exit) -> list[str]:
    """Starts an interpreter with the libraries that this process imported. Returns why it could not, as a notice."""
    with setup.containment.for_imports() as sandbox:
        reason = await setup.context.launcher.warm(replace(launch, sandbox=sandbox), ended.modules)
    return [reason] if reason else []


async def _prepare(setup: ScenarioSetup) -> PreparedScenario:
    setup = await _with_recording_loaded(setup)
    recording = setup.recording
    if setup.replayed or recording.is_frozen:
        first = await _replay_baseline(setup)
    else:
        first = await _record_baseline(setup)

    history = first.result.history
    recording.facts.opaque_tools = sorted(
        {target_name(call.target) for call in history.calls if call.opaque or call.observed}
    )
    recording.hide_late_secrets(setup.context.secrets)
    recording.keep_draft()
    await confirm_uncontained(setup, recording.facts.opaque_tools, setup.escapes, history)

    setup = replace(setup, job_in_end_state=bool(setup.context.settings.config.verify or summaries(history.changes)))
    setup = setup.with_judge_for(first.result)
    notices = list(setup.containment.notices)
    if setup.fast:
        notices += await warm_up(setup, first.result.launch, first.result.exit)
    prepared = await rehearse(setup, first)
    notices += prepared.notices
    return replace(prepared, notices=tuple(notices))


async def _with_recording_loaded(setup: ScenarioSetup) -> ScenarioSetup:
    """Loads the recording, if it is to be replayed, and settles who answers for the model."""
    recording = setup.recording
    settings = setup.context.settings
    if recording.path.exists() and not settings.record:
        recording.load()
        setup = replace(setup, replayed=True)
        await confirm_uncontained(setup, recording.facts.opaque_tools, setup.escapes)
    elif settings.model == "replay":
        raise TripupError(
            f"--model {settings.model} needs a recording, and there is none at {recording.path}. "
            "Run once without it, or point --recordings at the folder."
        )
    if settings.model == "scripted":
        recording.is_frozen = not settings.record
        setup = replace(setup, stand_in=recording_choice.stand_in_for(setup.job, settings, recording))
    if settings.model != "live":
        setup = replace(setup, runner=setup.runner_with_keys())
    return setup


async def _record_baseline(setup: ScenarioSetup) -> FirstRun:
    """Runs the agent for real, and records it."""
    recording = setup.recording
    recording.begin_draft()
    ledger = setup.new_ledger()
    recorder = Recorder(recording, ledger, setup.context.secrets, setup.stand_in)
    plan = RunPlan(resolver=recorder, ledger=ledger, team_mode=TeamMode.LEARN_NAMES)
    result = await execute(setup, plan, Role.RECORDING)

    facts = recording.facts
    facts.connections = {one.place: one.protocol for one in result.history.connections}
    facts.connections |= dict.fromkeys(result.exit.connections, "other")
    facts.uncontained_files = setup.containment.uncontained_files(result.stray_files)
    recording_choice.check_scripted_baseline(setup.stand_in, result.history, has_recording=True)
    baseline_errors.check_baseline(setup.job, result.history, replayed=False)
    facts.duration = _idle_duration(result)
    facts.key_variables = sorted(setup.context.secrets.variables_used)
    return FirstRun(result, recorder.used)


async def _replay_baseline(setup: ScenarioSetup) -> FirstRun:
    """Runs the baseline against an earlier recording. An error says so if the start state is not all known."""
    if setup.context.settings.refresh_model:
        setup.recording.begin_draft(keep_tools=True)
    try:
        return await _contained_baseline(setup, Role.REPLAY, fast=False)
    except TripupError as error:
        if setup.containment.knows_the_start:
            raise
        raise type(error)(f"{error}\n{baseline_errors.UNKNOWN_START}") from None


async def _contained_baseline(setup: ScenarioSetup, role: Role, fast: bool) -> FirstRun:
    """Runs the agent with no fault against its recording, so that no write is real."""
    ledger = setup.new_ledger()
    replayer = new_replayer(setup, ledger)
    result = await execute(setup, RunPlan(resolver=replayer, ledger=ledger, fast=fast), role)
    result.history.trouble = result.history.trouble or replayer.upstream_failure
    recording_choice.check_scripted_baseline(setup.stand_in, result.history, setup.replayed)
    baseline_errors.check_baseline(setup.job, result.history, replayed=True)
    if replayer.waited or not setup.replayed:
        facts = setup.recording.facts
        facts.duration = max(facts.duration, _idle_duration(result))
    return FirstRun(result, replayer.used)


def _idle_duration(result: RunResult) -> float:
    """Returns a run's duration on an idle machine. Deadlines come of this, and must not grow with the load."""
    return round(max(result.history.duration - result.exit.queued, 0), 1)
