"""Prepares an incident's scenario by running the agent with no fault. Unlike any other baseline, it never writes."""

from contextlib import suppress
from dataclasses import replace

from tripup.core.calls import History, Seam, Source
from tripup.core.changes import summaries
from tripup.core.incident import Incident
from tripup.core.targets import without_ids
from tripup.core.text import letters_and_digits
from tripup.core.values import PATH_FIELD, canonical, significant_values
from tripup.engine import baseline_errors, refreshing
from tripup.engine.containment import Role
from tripup.engine.execute import execute, new_replayer
from tripup.engine.incident import jobs
from tripup.engine.incident.aiming import seams_of
from tripup.engine.incident.bad_data import with_bad_data
from tripup.engine.rehearsal import FirstRun, learn_clock_readings
from tripup.engine.run_plan import RunPlan
from tripup.engine.scenario import PreparedScenario, ScenarioSetup, recording_stem
from tripup.engine.upstreams import note_upstreams
from tripup.errors import TripupError
from tripup.grading.checks.changes.volatile import mark_what_varies
from tripup.grading.checks.states import learn_volatile
from tripup.grading.checks.verdict import baseline_findings
from tripup.proxy.traced.stand_in import TraceStandIn
from tripup.proxy.traced.tools import TracedTools
from tripup.sandbox.hooks import refusing
from tripup.store.recording.store import Recording

MOST_RUNS = 8  # to find the replies that the tools expect
_UNSEEN = "a connection to "  # in the portable mode
_TASK_START = 80  # letters; an agent may cut a long task


async def prepare(setup: ScenarioSetup) -> PreparedScenario:
    """Runs the agent with no fault against the trace. Raises TripupError if it cannot be run or contained."""
    incident = setup.job.incident
    assert incident
    settings = setup.context.settings
    jobs.check_containable(settings.config, settings.yes)
    if settings.config.sandbox != "off" and not setup.containment.sees_everything:
        raise jobs.cannot_contain("a file system is mounted in the working folder", "Run it from another.")

    setup = _with_recording(setup, incident)
    traced = TracedTools(incident, _other_recordings(setup), setup.runner.policy.writes)
    runner = setup.runner.with_job(jobs.as_given(setup.job))
    runner = runner.with_policy(replace(runner.policy, refuses_uncontained=True))
    if not setup.containment.sees_everything:
        runner = runner.with_defaults({refusing.VARIABLE: "1"})
    setup = replace(setup, traced=traced, runner=runner)

    # With no failure in the trace and none of the agent's, a tool may have given bad data.
    traced.asks_service = not (incident.has_failures or incident.outcome or incident.faults)
    setup, first = await _first_run(setup)
    if traced.asks_service:
        traced.asks_service = False
        traced.use(with_bad_data(traced, first.result.history))
        first = await _run(setup)
    prepared = await _prepared(setup, first)

    facts = setup.recording.facts
    if not setup.replayed:
        learn_clock_readings(setup.recording, first.used)
        note_upstreams(facts, prepared.baseline, setup.runner.known_variables)
        facts.key_variables = sorted(setup.context.secrets.variables_used)
    setup.recording.hide_late_secrets(setup.context.secrets)
    setup.recording.keep_draft()
    return prepared


async def with_model(prepared: PreparedScenario, model: str) -> PreparedScenario:
    """Returns the scenario with this model in place of the agent's own, and with that model's baseline."""
    setup = replace(prepared, runner=prepared.runner.with_policy(replace(prepared.runner.policy, model=model)))
    return await _prepared(setup, await _run(setup))


def is_sound(baseline: History) -> bool:
    """Returns whether a run with no fault shows what the job is. One in which a call failed may not."""
    tools_failed = any(call.failed for call in baseline.calls if call.is_tool and call.source is not Source.TRACE)
    return baseline.exit_code == 0 and not (baseline.trouble or tools_failed)


def _with_recording(setup: ScenarioSetup, incident: Incident) -> ScenarioSetup:
    """Opens the incident's own recording, which holds the model's replies and the reads that the trace lacks."""
    recording = setup.recording
    settings = setup.context.settings
    if settings.model == "scripted":
        recording.writer.is_frozen = True
        setup = replace(setup, stand_in=TraceStandIn(incident, settings.config.scripted))
    elif recording.path.exists() and not (settings.record or refreshing.refreshes_everything(settings)):
        recording.writer.hold()
        recording.load()
        setup = replace(setup, replayed=True)
    elif settings.model == "replay":
        raise TripupError(
            f"--model replay needs the model's replies for incident {incident.name}, and there are none at "
            f"{recording.path}. Run once without it, or pass --model scripted to follow the trace."
        )
    else:
        recording.begin_draft()
    if settings.model != "live":
        setup = replace(setup, runner=setup.runner_with_keys())
    return setup


def _other_recordings(setup: ScenarioSetup) -> list[Recording]:
    """Returns the recordings that `tripup run` has made of this agent against real services."""
    context = setup.context
    folders = dict.fromkeys([context.settings.recordings, context.settings.config.recordings])
    paths = [path for folder in folders for path in sorted((context.root / folder).glob("*.jsonl"))]
    recordings = []
    for path in paths:
        is_ours = path.name.startswith(f"{recording_stem(setup.job.title)}-")
        if is_ours and ".world" not in path.suffixes:
            with suppress(TripupError):  # a run that needs a damaged one says so itself
                recording = Recording(path, setup.id, setup.runner.cwd)
                recording.writer.is_frozen = True
                recording.load()
                recordings.append(recording)
    return recordings


async def _first_run(setup: ScenarioSetup) -> tuple[ScenarioSetup, FirstRun]:
    """Runs the agent with its task as an argument, and if that does not reach the model, as its standard input."""
    first = await _run(setup, Role.REPLAY)
    piped = jobs.through_stdin(setup.job)
    if piped and not _shows_the_task(setup, first.result.history):
        other = replace(setup, runner=setup.runner.with_job(piped))
        second = await _run(other)
        if _shows_the_task(setup, second.result.history) or (
            second.result.history.calls and not first.result.history.calls
        ):
            return other, second
    return setup, first


def _shows_the_task(setup: ScenarioSetup, history: History) -> bool:
    """Returns whether the task's first turn was in a request to the model."""
    start = letters_and_digits(setup.job.task.texts[0])[:_TASK_START]
    requests = (call.request for call in history.model_calls if call.request)
    return any(start in letters_and_digits(message.text) for request in requests for message in request.messages)


async def _run(setup: ScenarioSetup, role: Role = Role.TRIAL) -> FirstRun:
    """Runs the agent with no fault, and again for as long as that shows a better way to answer one of its tools."""
    traced = setup.traced
    assert traced
    for _ in range(MOST_RUNS):
        lessons = traced.lessons
        replayer = new_replayer(setup, setup.new_ledger())
        plan = RunPlan(resolver=replayer, ledger=replayer.ledger, fast=setup.fast, listener=replayer.listener)
        result = await execute(setup, plan, role)
        role = Role.TRIAL
        facts = setup.recording.facts
        if not setup.replayed:
            facts.duration = max(facts.duration, round(result.history.duration, 1))
        traced.learn_from(result.history)
        if traced.lessons == lessons:
            break
    return FirstRun(result, replayer.used)


async def _prepared(setup: ScenarioSetup, first: FirstRun) -> PreparedScenario:
    result = first.result
    _check(setup, result.history)
    if summaries(result.history.changes):
        setup = _judged_by_ledger(setup) or replace(setup, job_in_end_state=True)
    if result.history.changes or result.history.end_state or _may_vary(result.history):
        result = (await _run(setup)).result
        _learn_what_varies(setup, first.result.history, result.history)

    baseline = result.history
    _drop_repeats_of_guesses(baseline)
    if is_sound(baseline):
        baseline.flagged = baseline_findings(baseline, setup.rules)
    notices = list(setup.containment.notices)
    if baseline.model_calls and not _shows_the_task(setup, baseline):
        notices.append("The trace's task was in no request to the model. Put {task} in the command where it belongs.")
    return setup.with_judge_for(result).with_baseline(
        baseline, roster=result.roster, tools_with_traffic=result.tools_with_traffic, notices=tuple(notices)
    )


def _judged_by_ledger(setup: ScenarioSetup) -> ScenarioSetup | None:
    """Returns the scenario with its in-process writes in the ledger, if one of them is to be refused.

    Such a tool has changed its files by the time that it can be failed. Only the ledger can leave the write out.
    """
    traced = setup.traced
    assert traced
    in_process = [step for step in traced.calls.steps if step.write and not traced.requests[step.name]]
    failures = [failure for step in in_process for failure in step.failures]
    if all(failure.may_commit or seams_of(failure) for failure in failures):
        return None
    policy = setup.runner.policy
    policy = replace(policy, writes=(*policy.writes, *(f"tool:{step.name}" for step in in_process)))
    return replace(setup, runner=setup.runner.with_policy(policy), ignores_changes=True)


def _check(setup: ScenarioSetup, history: History) -> None:
    """Raises TripupError if the agent cannot be run here at all. A tool that fails is left for the trial to judge."""
    refused = [str(connection) for connection in history.connections if connection.refused]
    refused += [what.removeprefix(_UNSEEN) for what in history.unseen if what.startswith(_UNSEEN)]
    has_failed = history.exit_code != 0 or any(call.failed for call in history.calls if call.seam is Seam.FUNCTION)
    if refused and has_failed:
        raise TripupError(
            f"the agent connects to {', '.join(refused)}. tripup cannot contain that, and so refused it.\n"
            "  PostgreSQL      pass --database VAR, naming the variable that the agent reads its URL from\n"
            "  anything else   mark the Python function that uses it with @tripup.tool, and the trace answers it"
        )
    if history.trouble:
        raise TripupError(f"the run with no fault could not be made: {history.trouble}.")
    missed = next((call for call in history.model_calls if call.source is Source.MISS), None)
    if missed:
        raise TripupError(f"the model could not be replayed: {missed.note}\nRun once with --model live.")
    if not history.calls or (history.model_calls and all(call.failed for call in history.model_calls)):
        baseline_errors.check_baseline(setup.job, history, replayed=False)


def _may_vary(history: History) -> bool:
    """Returns whether a write holds a figure that the model did not give, which may be a time or a random id."""
    asked = canonical([call.reply.tool_calls for call in history.model_calls if call.reply]).casefold()
    for effect in history.effects:
        for value in (*significant_values(effect.arguments).values(), *effect.target.split("/")[1:]):
            text = f"{value:.15g}" if isinstance(value, float) else str(value).casefold()
            if without_ids(f"http:/{text}") != f"http:/{text}" and text not in asked:
                return True
    return False


def _learn_what_varies(setup: ScenarioSetup, first: History, again: History) -> None:
    volatile = setup.recording.facts.volatile_fields
    mark_what_varies(first.changes or [], again.changes or [])
    learn_volatile(first, again, volatile)
    for one, other in zip(first.effects, again.effects, strict=False):
        target = without_ids(one.target)
        ours = {**significant_values(one.arguments), PATH_FIELD: one.target}
        theirs = {**significant_values(other.arguments), PATH_FIELD: other.target}
        differing = {name for name, value in ours.items() if theirs.get(name) != value}
        if differing and target == without_ids(other.target):
            volatile[target] = sorted({*volatile.get(target, ()), *differing})


def _drop_repeats_of_guesses(baseline: History) -> None:
    """Takes out each write that repeats one whose reply was a guess. A true reply might have been enough."""
    guessed = set()
    kept = []
    for effect in baseline.effects:
        signature = canonical([effect.target, significant_values(effect.arguments)])
        if signature not in guessed:
            kept.append(effect)
        if baseline.calls[effect.step - 1].source is Source.GUESS:
            guessed.add(signature)
    baseline.effects = kept
