"""Runs the agent against its recording alone, to show that replay works and to learn what differs each time."""

from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from tripup.core.calls import History, Seam, Source
from tripup.core.log import labelled
from tripup.core.text import clip
from tripup.engine import baseline_errors
from tripup.engine.agent_runner import RunResult
from tripup.engine.containment import Role
from tripup.engine.execute import execute
from tripup.engine.order import settle_order
from tripup.engine.scenario import PreparedScenario
from tripup.faults.plan.schedule import Schedule
from tripup.grading.checks.changes.volatile import mark_what_varies
from tripup.grading.checks.states import learn_volatile
from tripup.grading.checks.verdict import flagged_in
from tripup.proxy.ledger import Ledger
from tripup.proxy.mask_learner import MaskLearner, values_written
from tripup.store.recording.learning import clock_rules
from tripup.store.recording.store import RecordedCall

_REHEARSALS = 4  # one that learns is followed by one that shows the lesson was enough


async def rehearse(prepared: PreparedScenario, first: RunResult, used: list[RecordedCall]) -> None:
    recording = prepared.recording
    if not prepared.replayed:
        for entry in used[:50]:
            lines = recording.lines(entry)
            recording.facts.rules += clock_rules(recording.masker, entry.stored.scope, lines, datetime.now(UTC))
        recording.remask()
    known = msgspec.json.encode(recording.facts)
    difference = await _rehearse_until_settled(prepared, first, used)
    if difference and prepared.fast:
        prepared.notices.append(
            f"Running cold, since the rehearsal did not match when run fast: {clip(difference, 500)}"
        )
        prepared.fast, recording.facts = False, msgspec.json.decode(known, type=type(recording.facts))
        recording.remask()
        difference = await _rehearse_until_settled(prepared, first, used)
    if difference and not await _goes_on_with_the_model(prepared, first.history, difference):
        raise baseline_errors.cannot_rehearse(difference)
    _check_databases(prepared, first.history)
    prepared.baseline.unseen = first.history.unseen
    mark_what_varies(first.history.changes or [], prepared.baseline.changes or [])
    learn_volatile(first.history, prepared.baseline, recording.facts.volatile_fields)
    origins = frozenset(call.origin for call in prepared.baseline.tool_calls)
    prepared.runner.policy = replace(prepared.runner.policy, origins=origins)
    if not prepared.runner.policy.model:
        settle_order(prepared.baseline, recording.facts)
    prepared.baseline.flagged = flagged_in(prepared.baseline, prepared.rules)
    prepared.notices += [
        f"No fault is blamed for this, since the baseline has it too: {one}" for one in prepared.baseline.flagged
    ]
    recording.save_facts()


async def _goes_on_with_the_model(prepared: PreparedScenario, first: History, difference: str) -> bool:
    """Where only the prompts cannot be matched, verdicts still stand if the real model leads to the same end."""
    missed = next((call for call in prepared.baseline.calls if call.source in (Source.MISS, Source.GUESS)), None)
    if prepared.context.settings.model != "live" or not (missed and missed.request):
        return False
    ledger = Ledger(prepared.runner.policy.undo)
    session = prepared.runner.session(prepared.replayer(ledger), ledger, Schedule(), fast=prepared.fast)
    result = await execute(prepared, session, Role.TRIAL, fast=prepared.fast)
    if baseline_errors.rehearsal_difference(first, result.history):
        return False
    prepared.baseline, prepared.tools_with_traffic = result.history, session.functions.with_traffic
    prepared.roster = session.team.roster
    prepared.notices.append(
        f"The agent's prompts differ in each run, so every trial asks the model and none can be replayed: {difference}"
    )
    return True


def _check_databases(prepared: PreparedScenario, first: History) -> None:
    """Where connections are not intercepted, this is the first sign of an agent that ignores its variable."""
    for variable in prepared.context.settings.config.databases:
        real, copied = (
            any(change.name.startswith(f"{variable}: ") for change in history.changes or ())
            for history in (first, prepared.baseline)
        )
        if real and not copied:
            raise baseline_errors.ignores_database(variable)


async def _rehearse_until_settled(prepared: PreparedScenario, first: RunResult, used: list[RecordedCall]) -> str | None:
    runner, context = prepared.runner, prepared.context
    for _ in range(_REHEARSALS):
        ledger = Ledger(runner.policy.undo)
        rehearser = MaskLearner(
            prepared.recording, ledger, context.secrets, context.budget, is_offline=True, expected=used
        )
        rehearser.stand_in = prepared.stand_in
        if prepared.replayed or runner.policy.model:
            rehearser.steady = values_written(first.history.calls)
        session = runner.session(rehearser, ledger, Schedule(), fast=prepared.fast)
        with labelled("rehearsal"):
            result = await execute(prepared, session, Role.TRIAL, fast=prepared.fast)
        difference = baseline_errors.rehearsal_difference(first.history, result.history)
        if not rehearser.learnt:
            prepared.baseline, prepared.tools_with_traffic = result.history, session.functions.with_traffic
            prepared.roster = session.team.roster
            if not difference:
                has_mcp_writes = any(call.write and call.seam is Seam.MCP for call in first.history.calls)
                prepared.containment.learn_from_rehearsal(prepared.recording.facts, has_mcp_writes)
            if first.ports & result.ports:  # it starts a server on a fixed port, which two runs cannot share
                prepared.containment.one_at_a_time = True
            return difference
    return difference or "its requests differ in a new way each time"
