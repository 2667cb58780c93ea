"""Runs the agent against its recording alone, to show that replay works and to learn what differs each time."""

from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from tripup.checks.states import learn_volatile
from tripup.engine import complaints
from tripup.engine.bench import Bench
from tripup.engine.order import settle_order
from tripup.history.calls import History, Seam
from tripup.history.text import clip
from tripup.plan.schedule import Schedule
from tripup.proxy.ledger import Ledger
from tripup.proxy.rehearser import Rehearser, values_written
from tripup.recording.learning import clock_rules
from tripup.recording.store import Entry

_REHEARSALS = 4  # one that learns is followed by one that shows the lesson was enough


async def rehearse(bench: Bench, first: History, used: list[Entry]) -> None:
    recording = bench.recording
    if not bench.replayed:
        for entry in used[:50]:
            lines = recording.lines(entry)
            recording.facts.rules += clock_rules(recording.masker, entry.stored.scope, lines, datetime.now(UTC))
        recording.remask()
    known = msgspec.json.encode(recording.facts)
    difference = await _rehearse_until_settled(bench, first, used)
    if difference and bench.fast:
        bench.notices.append(f"Running cold, since the rehearsal did not match when run fast: {clip(difference, 200)}")
        bench.fast, recording.facts = False, msgspec.json.decode(known, type=type(recording.facts))
        recording.remask()
        difference = await _rehearse_until_settled(bench, first, used)
    if difference:
        raise complaints.cannot_rehearse(difference)
    bench.baseline.unseen = first.unseen
    learn_volatile(first, bench.baseline, recording.facts.volatile_fields)
    origins = frozenset(call.origin for call in bench.baseline.tool_calls)
    bench.stage.policy = replace(bench.stage.policy, origins=origins)
    if not bench.stage.policy.model:
        settle_order(bench.baseline, recording.facts)
    recording.save_facts()


async def _rehearse_until_settled(bench: Bench, first: History, used: list[Entry]) -> str | None:
    stage, lab = bench.stage, bench.lab
    for _ in range(_REHEARSALS):
        ledger = Ledger(stage.policy.undo)
        rehearser = Rehearser(bench.recording, ledger, lab.secrets, lab.budget, is_offline=True, expected=used)
        rehearser.stand_in = bench.stand_in
        if bench.replayed or stage.policy.model:
            rehearser.steady = values_written(first.calls)
        session = stage.session(rehearser, ledger, Schedule(), fast=bench.fast)
        async with bench.workspace.trial() as watch:
            shown = await stage.perform(session, fast=bench.fast, deadline=bench.deadline, seed=lab.settings.seed)
            watch.written = shown.exit.files_written
        difference = complaints.rehearsal_difference(first, shown.history)
        if not rehearser.learnt:
            bench.baseline, bench.tools_with_traffic = shown.history, session.functions.with_traffic
            bench.roster = session.team.roster
            # A local MCP server's files are rewound too, so that it answers as it would have.
            if not (difference or any(call.write and call.seam is Seam.MCP for call in first.calls)):
                bench.workspace.leave_to_others(watch, bench.recording.facts.files)
            return difference
    return difference or "its requests differ in a new way each time"
