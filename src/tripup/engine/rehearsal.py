"""Runs the agent against its recording alone, to show that replay works and to learn what differs each time."""

from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from tripup.checks.changes.volatile import mark_what_varies
from tripup.checks.states import learn_volatile
from tripup.checks.verdict import flagged_in
from tripup.engine import complaints
from tripup.engine.bench import Bench
from tripup.engine.containment import Role
from tripup.engine.execute import execute
from tripup.engine.order import settle_order
from tripup.engine.stage import Performance
from tripup.history.calls import History, Seam, Source
from tripup.history.text import clip
from tripup.log import labelled
from tripup.plan.schedule import Schedule
from tripup.proxy.ledger import Ledger
from tripup.proxy.rehearser import Rehearser, values_written
from tripup.recording.learning import clock_rules
from tripup.recording.store import Entry

_REHEARSALS = 4  # one that learns is followed by one that shows the lesson was enough


async def rehearse(bench: Bench, first: Performance, used: list[Entry]) -> None:
    recording = bench.recording
    if not bench.replayed:
        for entry in used[:50]:
            lines = recording.lines(entry)
            recording.facts.rules += clock_rules(recording.masker, entry.stored.scope, lines, datetime.now(UTC))
        recording.remask()
    known = msgspec.json.encode(recording.facts)
    difference = await _rehearse_until_settled(bench, first, used)
    if difference and bench.fast:
        bench.notices.append(f"Running cold, since the rehearsal did not match when run fast: {clip(difference, 500)}")
        bench.fast, recording.facts = False, msgspec.json.decode(known, type=type(recording.facts))
        recording.remask()
        difference = await _rehearse_until_settled(bench, first, used)
    if difference and not await _goes_on_with_the_model(bench, first.history, difference):
        raise complaints.cannot_rehearse(difference)
    _check_databases(bench, first.history)
    bench.baseline.unseen = first.history.unseen
    mark_what_varies(first.history.changes or [], bench.baseline.changes or [])
    learn_volatile(first.history, bench.baseline, recording.facts.volatile_fields)
    origins = frozenset(call.origin for call in bench.baseline.tool_calls)
    bench.stage.policy = replace(bench.stage.policy, origins=origins)
    if not bench.stage.policy.model:
        settle_order(bench.baseline, recording.facts)
    bench.baseline.flagged = flagged_in(bench.baseline, bench.rules)
    bench.notices += [
        f"No fault is blamed for this, since the baseline has it too: {one}" for one in bench.baseline.flagged
    ]
    recording.save_facts()


async def _goes_on_with_the_model(bench: Bench, first: History, difference: str) -> bool:
    """Where only the prompts cannot be matched, verdicts still stand if the real model leads to the same end."""
    missed = next((call for call in bench.baseline.calls if call.source in (Source.MISS, Source.GUESS)), None)
    if bench.lab.settings.model != "live" or not (missed and missed.request):
        return False
    ledger = Ledger(bench.stage.policy.undo)
    session = bench.stage.session(bench.replayer(ledger), ledger, Schedule(), fast=bench.fast)
    shown = await execute(bench, session, Role.TRIAL, fast=bench.fast)
    if complaints.rehearsal_difference(first, shown.history):
        return False
    bench.baseline, bench.tools_with_traffic = shown.history, session.functions.with_traffic
    bench.roster = session.team.roster
    bench.notices.append(
        f"The agent's prompts differ in each run, so every trial asks the model and none can be replayed: {difference}"
    )
    return True


def _check_databases(bench: Bench, first: History) -> None:
    """Where connections are not intercepted, this is the first sign of an agent that ignores its variable."""
    for variable in bench.lab.settings.config.databases:
        real, copied = (
            any(change.name.startswith(f"{variable}: ") for change in history.changes or ())
            for history in (first, bench.baseline)
        )
        if real and not copied:
            raise complaints.ignores_database(variable)


async def _rehearse_until_settled(bench: Bench, first: Performance, used: list[Entry]) -> str | None:
    stage, lab = bench.stage, bench.lab
    for _ in range(_REHEARSALS):
        ledger = Ledger(stage.policy.undo)
        rehearser = Rehearser(bench.recording, ledger, lab.secrets, lab.budget, is_offline=True, expected=used)
        rehearser.stand_in = bench.stand_in
        if bench.replayed or stage.policy.model:
            rehearser.steady = values_written(first.history.calls)
        session = stage.session(rehearser, ledger, Schedule(), fast=bench.fast)
        with labelled("rehearsal"):
            shown = await execute(bench, session, Role.TRIAL, fast=bench.fast)
        difference = complaints.rehearsal_difference(first.history, shown.history)
        if not rehearser.learnt:
            bench.baseline, bench.tools_with_traffic = shown.history, session.functions.with_traffic
            bench.roster = session.team.roster
            if not difference:
                has_mcp_writes = any(call.write and call.seam is Seam.MCP for call in first.history.calls)
                bench.containment.learn_from_rehearsal(bench.recording.facts, has_mcp_writes)
            if first.ports & shown.ports:  # it starts a server on a fixed port, which two runs cannot share
                bench.containment.one_at_a_time = True
            return difference
    return difference or "its requests differ in a new way each time"
