"""Prepares a scenario by running it with no fault: recorded the first time, and replayed after that."""

from contextlib import AsyncExitStack
from dataclasses import replace

from tripup.core.changes import summaries
from tripup.core.targets import target_name
from tripup.engine import baseline_errors, recording_choice, refreshing
from tripup.engine.consent import confirm_uncontained
from tripup.engine.containment import Role
from tripup.engine.execute import execute, new_replayer
from tripup.engine.incident import baseline as incident_baseline
from tripup.engine.rehearsal import FirstRun, rehearse
from tripup.engine.run_plan import RunPlan, RunResult
from tripup.engine.scenario import PreparedScenario, ScenarioSetup
from tripup.engine.session_probe import with_session_found
from tripup.engine.upstreams import note_upstreams
from tripup.errors import TripupError
from tripup.faults.reliance import prose_of
from tripup.proxy.resolvers import Recorder
from tripup.proxy.session_parts import TeamMode
from tripup.sandbox.process.interfaces import Exit, Launch
from tripup.sandbox.start_pruning import pruning_start_states
from tripup.store.locking import locked

_DURATION_SLACK = 30  # seconds; the deadline has room for a baseline this much slower, so its recording need not change


class UnrecordedWrite(baseline_errors.OutgrewRecording):
    """The baseline ran to its end, but with a write whose reply is a guess. No trial can be held against it."""

    def __init__(self, message: str, prepared: PreparedScenario) -> None:
        super().__init__(message)
        self.prepared = prepared


async def prepare(setup: ScenarioSetup) -> PreparedScenario:
    """Runs and rehearses the baseline. Raises TripupError if the scenario cannot be swept."""
    if setup.job.incident:
        return await incident_baseline.prepare(setup)
    async with AsyncExitStack() as lock:
        if not setup.recording.path.exists():  # of several shards or workers, only one may write for real
            await lock.enter_async_context(locked(setup.context.root / ".tripup" / f"{setup.id}.lock"))
        if setup.recording.path.exists():
            await lock.aclose()
        prepared = await _prepare(setup)
    return await _refreshed(prepared)


async def with_model(prepared: PreparedScenario, model: str) -> PreparedScenario:
    """Returns the scenario with this model in place of the agent's own.

    The model gets a baseline of its own, with writes contained.
    """
    if model == prepared.runner.policy.model:
        return prepared
    if prepared.traced:
        return await incident_baseline.with_model(prepared, model)
    runner = prepared.runner.with_policy(replace(prepared.runner.policy, model=model, origins=None))
    return await _refreshed(await with_take(replace(prepared, runner=runner), ""))


async def with_take(prepared: PreparedScenario, take: str) -> PreparedScenario:
    """Returns the scenario with a baseline made of this take's replies. The model is asked for those that it lacks."""
    setup = replace(prepared, recording=prepared.recording.in_take(take))
    rehearsed = await rehearse(setup, await _contained_baseline(setup, Role.TRIAL, setup.fast))
    new_notices = [text for text in rehearsed.notices if text not in prepared.notices]
    return replace(rehearsed, notices=(*prepared.notices, *new_notices))


async def _refreshed(prepared: PreparedScenario) -> PreparedScenario:
    """Returns the scenario in a new take, if this run refreshes named trials."""
    if not (prepared.replayed and refreshing.refreshes_some_trials(prepared.context.settings)):
        return prepared
    fresh = await with_take(prepared, refreshing.new_take())
    # Later runs hold the take's trials against the recorded baseline.
    if refreshing.have_same_writes(prepared.recording, prepared.baseline, fresh.baseline):
        return replace(fresh, keeps_take=True)
    return replace(fresh, notices=(*fresh.notices, refreshing.NOT_KEPT))


async def warm_up(setup: ScenarioSetup, launch: Launch, ended: Exit) -> list[str]:
    """Starts an interpreter with the libraries that this process imported. Returns why it could not, as a notice."""
    with setup.containment.for_imports() as sandbox:
        reason = await setup.context.launcher.warm(replace(launch, sandbox=sandbox), ended.modules)
    return [reason] if reason else []


async def _prepare(setup: ScenarioSetup) -> PreparedScenario:
    setup = await _with_recording_loaded(setup)
    recording = setup.recording
    if setup.replayed or recording.writer.is_frozen:
        first = await _replay_baseline(setup)
        _keep_baseline(setup, first)
    else:
        with pruning_start_states(setup.context.root, recording.path.parent):
            first = await _record_baseline(setup)
            _keep_baseline(setup, first)

    history = first.result.history
    await confirm_uncontained(setup, recording.facts.opaque_tools, setup.escapes, history)

    setup = replace(setup, job_in_end_state=bool(setup.context.settings.config.verify or summaries(history.changes)))
    setup = setup.with_judge_for(first.result)
    notices = list(setup.containment.notices)
    if setup.fast:
        notices += await warm_up(setup, first.result.launch, first.result.exit)
    prepared = await with_session_found(await rehearse(setup, first), first.result)
    notices += prepared.notices
    return replace(prepared, notices=tuple(notices))


def _keep_baseline(setup: ScenarioSetup, first: FirstRun) -> None:
    """Notes the facts that a baseline shows, and makes its draft, if any, the recording."""
    recording = setup.recording
    calls = first.result.history.calls
    recording.facts.opaque_tools = sorted({target_name(call.target) for call in calls if call.opaque or call.observed})
    has_no_trials = not setup.replayed or refreshing.refreshes_everything(setup.context.settings)
    if has_no_trials:
        note_upstreams(recording.facts, first.result.history, setup.runner.known_variables)
    if recording.facts.prose is None and has_no_trials:  # recorded trials replay only with their faults aimed as before
        recording.facts.prose = setup.context.secrets.hide(prose_of(first.result.history))
    recording.hide_late_secrets(setup.context.secrets)
    recording.keep_draft()


async def _with_recording_loaded(setup: ScenarioSetup) -> ScenarioSetup:
    """Loads the recording, if it is to be replayed, and settles who answers for the model."""
    recording = setup.recording
    settings = setup.context.settings
    if recording.path.exists() and not settings.record:
        recording.writer.hold()
        recording.load()
        setup = replace(setup, replayed=True)
        await confirm_uncontained(setup, recording.facts.opaque_tools, setup.escapes)
    elif settings.model == "replay":
        raise TripupError(
            f"--model {settings.model} needs a recording, and there is none at {recording.path}. "
            "Run once without it, or point --recordings at the folder."
        )
    if settings.model == "scripted":
        recording.writer.is_frozen = not settings.record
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
    if refreshing.refreshes_everything(setup.context.settings):
        setup.recording.facts.takes = {}
        setup.recording.facts.upstream_variables = []
        setup.recording.facts.recorded_trials = ""
        setup.recording.begin_draft(keep_tools=True)
    try:
        return await _contained_baseline(setup, Role.REPLAY, fast=False)
    except TripupError as error:
        if setup.containment.knows_the_start or isinstance(error, UnrecordedWrite):
            raise
        raise type(error)(f"{error}\n{baseline_errors.UNKNOWN_START}") from None


async def _contained_baseline(setup: ScenarioSetup, role: Role, fast: bool) -> FirstRun:
    """Runs the agent with no fault against its recording, so that no write is real."""
    ledger = setup.new_ledger()
    replayer = new_replayer(setup, ledger)
    result = await execute(setup, RunPlan(resolver=replayer, ledger=ledger, fast=fast), role)
    result.history.trouble = result.history.trouble or replayer.upstream_failure
    recording_choice.check_scripted_baseline(setup.stand_in, result.history, setup.replayed)
    unrecorded = baseline_errors.unrecorded_write(result.history)
    if unrecorded and role is Role.REPLAY and result.history.exit_code == 0:
        raise UnrecordedWrite(unrecorded, setup.with_baseline(result.history))
    baseline_errors.check_baseline(setup.job, result.history, replayed=True)
    facts = setup.recording.facts
    duration = _idle_duration(result)
    if not setup.replayed:
        facts.duration = max(facts.duration, duration)
    elif replayer.waited and duration > 2 * facts.duration + _DURATION_SLACK:
        facts.duration = duration
    return FirstRun(result, replayer.used)


def _idle_duration(result: RunResult) -> float:
    """Returns a run's duration on an idle machine. Deadlines come of this, and must not grow with the load."""
    return round(max(result.history.duration - result.exit.queued, 0), 1)
