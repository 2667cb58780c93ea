"""Runs an incident's trial, and grades it. It passes only if it met the trace's failures, and rests on no guess."""

import dataclasses
import hashlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tripup.core.calls import History, Source
from tripup.core.findings import main_finding
from tripup.core.incident import Incident, IncidentStep, ModelStep
from tripup.core.targets import target_name
from tripup.core.verdicts import Outcome, Trial
from tripup.engine.incident import comparison
from tripup.engine.incident.baseline import MOST_RUNS, is_sound
from tripup.engine.incident.comparison import verdict_of
from tripup.engine.incident.schedule import IncidentSchedule
from tripup.engine.scenario import PreparedScenario
from tripup.engine.trial import Sample, graded, observe
from tripup.faults.plan.planner import PlanEntry
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import Case, parse_case
from tripup.proxy.traced.replayer import INEXACT
from tripup.store import incidents

_SDK_ATTEMPTS = 3  # that the providers' SDKs make before a framework sees one failure
_NEED_A_BASELINE = ("duplicate-effect", "hung")
_NOTHING_FAILED = (
    "the trace shows no failure of a model, a tool or the agent. If a tool hid one, name it with --fault; "
    "if a tool's result was wrong, name the tool with --bad-data; "
    "if the agent broke a rule of yours, state that in tripup.toml"
)


class IncidentRun(NamedTuple):
    """A graded run of an incident, and the faults that fired in it."""

    trial: Trial
    history: History
    case: Case
    is_graded_alone: bool


class _Observed(NamedTuple):
    history: History
    varying: set[str]
    case: Case
    met: list[IncidentStep] | None  # None where the faults were named, and are not the trace's


def entry_of(prepared: PreparedScenario) -> PlanEntry:
    """Returns the one entry of an incident's plan. It names no fault, since those are aimed as the trial runs."""
    digest = hashlib.sha256(f"{prepared.id} incident".encode()).hexdigest()
    return PlanEntry(digest[:12], (), "the failures of the trace")


async def run_incident(prepared: PreparedScenario, sample: Sample) -> IncidentRun:
    """Runs the agent under the entry's faults, or with none, under the incident's own."""
    assert prepared.traced
    incident = prepared.traced.incident
    run = await _run(prepared, sample, model_attempts=1)
    if verdict_of(run.trial) and incident.outcome and not sample.entry.case and _model_came_back(incident):
        # A framework's trace shows as one failure what took several requests.
        longer = await _run(prepared, sample, _SDK_ATTEMPTS)
        if longer.trial.outcome == incident.outcome:
            run = longer
    found = comparison.reproduction(run.trial, run.history, prepared.traced)
    found.graded_alone = run.is_graded_alone
    if (prepared.context.root / incidents.file_of(incident)).exists():
        found.saved_in = incidents.file_of(incident)
    return run._replace(trial=replace(run.trial, incident=found))


def _model_came_back(incident: Incident) -> bool:
    failures = [step.failure for step in incident.steps if isinstance(step, ModelStep) and not step.text]
    return any(failure and not failure.lasts for failure in failures) and not incident.faults


async def _run(prepared: PreparedScenario, sample: Sample, model_attempts: int) -> IncidentRun:
    observed = await _observe(prepared, sample, model_attempts)
    history = observed.history
    sample = dataclasses.replace(sample, entry=dataclasses.replace(sample.entry, case=observed.case))
    trial, is_alone = await _graded(prepared, sample, observed)
    if verdict_of(trial) is False:
        for call in history.calls:
            if call.note == INEXACT:  # enough to pass on, but not to blame the agent for
                call.source = Source.GUESS
    doubt = _doubt(prepared, observed, trial)
    history.trouble = history.trouble or doubt
    if doubt or any(call.source is Source.GUESS for call in history.calls):
        trial, is_alone = await _graded(prepared, sample, observed)
    return IncidentRun(trial, history, observed.case, is_alone)


async def _observe(prepared: PreparedScenario, sample: Sample, model_attempts: int) -> _Observed:
    """Runs the agent, and again if a tool that the baseline did not call has to be answered in another way."""
    traced = prepared.traced
    assert traced
    case = sample.entry.case
    if traced.incident.faults and not case:
        case = prepared.planner().named([parse_case(traced.incident.faults)]).entries[0].case
    schedules: list[IncidentSchedule] = []

    def of_the_trace(case: Case, baseline: History, seed: int) -> Schedule:
        schedules.append(IncidentSchedule(traced, baseline, seed, model_attempts))
        return schedules[-1]

    scheduling: Callable[[Case, History, int], Schedule] = Schedule if case else of_the_trace
    for _ in range(MOST_RUNS):
        lessons = traced.lessons
        history, varying = await observe(prepared, case, fresh=sample.repeat > 0, scheduling=scheduling)
        traced.learn_from(history)
        if traced.lessons == lessons:
            break
    if case:
        return _Observed(history, varying, case, None)
    return _Observed(history, varying, schedules[-1].case, schedules[-1].met)


async def _graded(prepared: PreparedScenario, sample: Sample, observed: _Observed) -> tuple[Trial, bool]:
    """Grades a run against the baseline where that shows the job, and else alone, as a trace is. Says which it did."""
    assert prepared.traced
    grade = partial(graded, prepared, sample, observed.history, observed.varying)
    if not observed.case:
        return await grade(alone=True), True
    trial = await grade()
    if trial.outcome is Outcome.MISLED and trial.passed:  # the user has said that this outcome was an incident
        return replace(trial, passed=False, expected=[Outcome.RECOVERED, Outcome.DEGRADED, Outcome.ESCALATED]), False
    if not is_sound(prepared.baseline) and main_finding(trial).check not in _NEED_A_BASELINE:
        return await grade(alone=True), True
    if verdict_of(trial) and prepared.traced.incident.outcome == Outcome.CONFABULATED and prepared.baseline.flagged:
        # The checks excuse what the agent does with no fault too, and that may be the very incident.
        alone = await grade(alone=True)
        excused = {text.partition(":")[0] for text in prepared.baseline.flagged}
        if alone.outcome is Outcome.CONFABULATED and main_finding(alone).check in excused:
            return alone, True
    return trial, False


def _doubt(prepared: PreparedScenario, observed: _Observed, trial: Trial) -> str:
    """Says why a trial's verdict is none on the incident, if it is not."""
    traced = prepared.traced
    assert traced
    history = observed.history
    if observed.met is not None and (verdict_of(trial) is not False or not observed.met):
        missed = comparison.first_missed(observed.met, prepared.baseline, traced)
        if missed:
            return comparison.why_missed(missed, history, traced)
    if not verdict_of(trial):
        return ""
    guessed = next((call for call in history.calls if call.source is Source.GUESS and not call.fault), None)
    if guessed:
        advice = "A world can answer it, or a recording that `tripup run` makes against a test service"
        return f"step {guessed.step} of today's run got a guessed reply: {guessed.note}. {advice}"
    too_late = next((call for call in history.calls if call.changed and call.fault == "given-reply"), None)
    if too_late and trial.outcome is Outcome.RECOVERED:
        return (
            f"{target_name(too_late.target)} runs inside the agent, and had made its change before it could be failed"
        )
    if observed.case:
        return ""
    parted = comparison.parting(history, traced)
    first_tools = [traced.incident.number_of(step) for step in traced.calls.steps[:1]]
    if parted and parted.step in first_tools:  # so it never saw what the agent in production did
        return str(parted)
    return "" if traced.incident.outcome else _NOTHING_FAILED
