"""The rehearsal: a second run with no fault, against the recording alone.

It shows that replay works, and learns what differs in each run, such as clock readings and random ids. Its history
is the baseline that trials are held against, since it ran just as they will.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import msgspec

from tripup.core.calls import History, Seam, Source
from tripup.core.log import labelled
from tripup.core.text import clip
from tripup.engine import baseline_errors
from tripup.engine.caveats import about_unsupported_models
from tripup.engine.containment import Role
from tripup.engine.execute import execute, new_replayer
from tripup.engine.order import settle_order
from tripup.engine.run_plan import RunPlan, RunResult
from tripup.engine.scenario import PreparedScenario, ScenarioSetup
from tripup.grading.checks.changes.volatile import mark_what_varies
from tripup.grading.checks.states import learn_volatile
from tripup.grading.checks.verdict import baseline_findings
from tripup.proxy.mask_learner import MaskLearner, values_written
from tripup.store.recording.file import ScenarioFacts
from tripup.store.recording.learning import clock_rules
from tripup.store.recording.store import RecordedCall, Recording

_MOST_REHEARSALS = 4  # one that learns is followed by one that shows the lesson was enough
_CALLS_SEARCHED_FOR_CLOCKS = 50


@dataclass(frozen=True)
class FirstRun:
    """A scenario's first run with no fault, and the recorded calls that it used."""

    result: RunResult
    used: list[RecordedCall]


@dataclass(frozen=True)
class _Rehearsal:
    result: RunResult
    difference: str | None  # where it parted from the first run


async def rehearse(setup: ScenarioSetup, first: FirstRun) -> PreparedScenario:
    """Rehearses the scenario, and returns it prepared. Raises TripupError if the agent cannot be replayed."""
    recording = setup.recording
    notices = []
    if not setup.replayed:
        learn_clock_readings(recording, first.used)
    facts_before = msgspec.json.encode(recording.facts)
    rehearsal = await _rehearse_until_settled(setup, first)

    if rehearsal.difference and setup.fast:
        notices.append(
            f"Running cold, since the rehearsal did not match when run fast: {clip(rehearsal.difference, 500)}"
        )
        setup = replace(setup, fast=False)
        recording.facts = msgspec.json.decode(facts_before, type=ScenarioFacts)
        recording.remask()
        rehearsal = await _rehearse_until_settled(setup, first)

    result = rehearsal.result
    if rehearsal.difference:
        with_the_model = await _run_with_the_model(setup, first, rehearsal)
        if with_the_model is None:
            raise baseline_errors.cannot_rehearse(rehearsal.difference)
        result = with_the_model
        notices.append(
            "The agent's prompts differ in each run, so every trial asks the model and none can be replayed: "
            f"{rehearsal.difference}"
        )

    baseline = _as_baseline(setup, first.result.history, result.history)
    notices += [f"No fault is blamed for this, since the baseline has it too: {one}" for one in baseline.flagged]
    notices += about_unsupported_models(baseline)
    recording.save_facts()
    origins = frozenset(call.origin for call in baseline.tool_calls)
    setup = replace(setup, runner=setup.runner.with_policy(replace(setup.runner.policy, origins=origins)))
    return setup.with_baseline(
        baseline, roster=result.roster, tools_with_traffic=result.tools_with_traffic, notices=tuple(notices)
    )


def learn_clock_readings(recording: Recording, used: list[RecordedCall]) -> None:
    """Masks today's date and time in a new recording. A rehearsal on the same day would not show that they vary."""
    for entry in used[:_CALLS_SEARCHED_FOR_CLOCKS]:
        lines = recording.lines(entry)
        recording.facts.rules += clock_rules(recording.masker, entry.stored.scope, lines, datetime.now(UTC))
    recording.remask()


def _as_baseline(setup: ScenarioSetup, first: History, rehearsed: History) -> History:
    """Completes the rehearsal's history with what the two runs show together, and returns it."""
    facts = setup.recording.facts
    _check_databases(setup, first, rehearsed)
    rehearsed.unseen = first.unseen
    mark_what_varies(first.changes or [], rehearsed.changes or [])
    learn_volatile(first, rehearsed, facts.volatile_fields)
    if not (setup.runner.policy.model or setup.recording.take):
        settle_order(rehearsed, facts)
        setup.recording.has_baseline = True
    rehearsed.first_prose = facts.prose
    rehearsed.flagged = baseline_findings(rehearsed, setup.rules)
    return rehearsed


async def _run_with_the_model(setup: ScenarioSetup, first: FirstRun, rehearsal: _Rehearsal) -> RunResult | None:
    """Runs the agent again with the real model, if only its prompts could not be matched.

    Returns the run if it came to the same end as the first, since verdicts then still stand.
    """
    calls = rehearsal.result.history.calls
    missed = next((call for call in calls if call.source in (Source.MISS, Source.GUESS)), None)
    if setup.context.settings.model != "live" or not (missed and missed.request):
        return None
    ledger = setup.new_ledger()
    plan = RunPlan(resolver=new_replayer(setup, ledger), ledger=ledger, fast=setup.fast, watches_local=True)
    result = await execute(setup, plan, Role.TRIAL)
    if baseline_errors.rehearsal_difference(first.result.history, result.history):
        return None
    return result


def _check_databases(setup: ScenarioSetup, first: History, rehearsed: History) -> None:
    """Raises if the agent ignores a `--database` variable. Where connections are not intercepted, this is the sign."""
    for variable in setup.context.settings.config.databases:
        if _changes_database(first, variable) and not _changes_database(rehearsed, variable):
            raise baseline_errors.ignores_database(variable)


def _changes_database(history: History, variable: str) -> bool:
    return any(change.name.startswith(f"{variable}: ") for change in history.changes or ())


async def _rehearse_until_settled(setup: ScenarioSetup, first: FirstRun) -> _Rehearsal:
    """Rehearses until a run teaches no new mask."""
    for _ in range(_MOST_REHEARSALS):
        learner = _mask_learner(setup, first)
        plan = RunPlan(resolver=learner, ledger=learner.ledger, fast=setup.fast, watches_local=True)
        with labelled("rehearsal"):
            result = await execute(setup, plan, Role.TRIAL)
        difference = baseline_errors.rehearsal_difference(first.result.history, result.history)
        if learner.learnt:
            continue
        if not difference:
            has_mcp_writes = any(call.write and call.seam is Seam.MCP for call in first.result.history.calls)
            setup.containment.learn_from_rehearsal(setup.recording.facts, has_mcp_writes)
        if first.result.ports & result.ports:  # it starts a server on a fixed port, which two runs cannot share
            setup.containment.run_one_at_a_time()
        return _Rehearsal(result, difference)
    return _Rehearsal(result, difference or "its requests differ in a new way each time")


def _mask_learner(setup: ScenarioSetup, first: FirstRun) -> MaskLearner:
    context = setup.context
    steady = set()
    if setup.replayed or setup.runner.policy.model:
        steady = values_written(first.result.history.calls)
    return MaskLearner(
        setup.recording,
        setup.new_ledger(),
        context.secrets,
        context.budget,
        is_offline=True,
        stand_in=setup.stand_in,
        expected=first.used,
        steady=steady,
    )
