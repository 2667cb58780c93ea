"""A whole soak, as the stream of events that a sweep gives."""

import contextlib
import hashlib
import os
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path

from tripup.config.soak import SoakPlan
from tripup.core.calls import History, Source
from tripup.core.events import BaselineReady, Event, Explored, RunStarted, TrialFinished
from tripup.core.limits import MAX_OUTPUT
from tripup.core.soak import Soak
from tripup.core.targets import general, plain
from tripup.core.verdicts import FAILING, Cost, Outcome, Trial
from tripup.engine import baseline_errors
from tripup.engine.context import RunContext
from tripup.engine.loop import run_finished, run_started
from tripup.engine.scenario import PreparedScenario
from tripup.engine.settings import Job
from tripup.engine.soak.decline import find_decline, possible_decline
from tripup.engine.soak.driver import SoakRunner
from tripup.engine.soak.prompts import cues_of
from tripup.engine.soak.tracing import trace
from tripup.engine.soak.turns import Played, Poison, Told, TurnTracker
from tripup.engine.soak.verdict import judge, unpoisoned
from tripup.errors import TripupError
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import spell
from tripup.proxy.exchange import Exchange
from tripup.proxy.ledger import Ledger
from tripup.proxy.replayer import Replayer
from tripup.store.recording.masks import MODEL_SCOPE
from tripup.store.recording.store import RecordedCall


class _Sampler(Replayer):
    """Asks the model every time: one reply, replayed to each probe, would show a steadiness that is not there."""

    def matching(self, exchange: Exchange) -> list[RecordedCall]:
        return [] if exchange.scope == MODEL_SCOPE and not self.is_offline else super().matching(exchange)


async def soak(context: RunContext, poison: Poison | None, told: Told) -> AsyncGenerator[Event, None]:
    started: RunStarted | None = run_started(context)
    for job in context.settings.jobs:
        async with contextlib.aclosing(PreparedScenario(context, job)) as prepared:
            played, history, files = await _play(prepared, job, poison, told)
        if started:  # only now, so that a soak which cannot start leaves no run behind
            yield started
            started = None
        for event in _concluded(prepared, played, history, files, poison):
            yield event
    yield run_finished(context)


async def _play(
    prepared: PreparedScenario, job: Job, poison: Poison | None, told: Told
) -> tuple[list[Played], History, dict[str, str]]:
    context, recording, is_live = prepared.context, prepared.recording, prepared.context.settings.model == "live"
    prepared.runner = runner = SoakRunner(context, job, cues_of(context.settings.config.soak))
    if is_live:
        recording.begin_draft()
    elif recording.path.exists():
        recording.load()
        prepared.set_placeholder_keys()
    else:
        raise TripupError(f"--model replay needs a recording, and there is none at {recording.path}. Run once without.")
    ledger = Ledger(runner.policy.undo)
    sampler = _Sampler(recording, ledger, context.secrets, context.budget, is_offline=not is_live)
    session = runner.session(sampler, ledger, Schedule(), fast=prepared.fast and not job.agent.server)
    runner.conductor = conductor = TurnTracker(prepared, session, sampler, poison, told)
    try:
        async with prepared.containment.portable.borrowed() as watch:
            try:
                shown = await runner.run(session)
                runner.written.update(shown.exit.files_written)
            finally:
                watch.written = sorted(runner.written)
            files = dict(_texts([*map(Path, watch.written), *runner.state_paths], runner.cwd)) if poison else {}
    finally:
        await context.launcher.cool()
    history, played = shown.history, conductor.played
    _check_the_start(job, played, history, replayed=not is_live)
    recording.facts.key_variables = sorted(context.secrets.variables_used)
    recording.keep_draft()
    history.answer = played[-1].answer
    return played, history, files


def _texts(paths: list[Path], folder: Path) -> Iterator[tuple[str, str]]:
    for path in paths:
        for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
            with contextlib.suppress(OSError), file.open("rb") as opened:
                yield os.path.relpath(file, folder), opened.read(MAX_OUTPUT).decode(errors="replace")


def _check_the_start(job: Job, played: list[Played], history: History, replayed: bool) -> None:
    if not played or played[0].exit_code != 0:
        code = played[0].exit_code if played else history.exit_code
        first = History(calls=history.calls, stdout=history.stdout, stderr=history.stderr, exit_code=code)
        first.trouble, first.duration = history.trouble, history.duration
        first.calls = [call for call in first.calls if call.source is not Source.GUESS]
        baseline_errors.check_baseline(job, first, replayed)
    if not history.calls or not played:
        raise TripupError(baseline_errors.no_traffic(history, replayed=False))


def _concluded(
    prepared: PreparedScenario, played: list[Played], history: History, files: dict[str, str], poison: Poison | None
) -> Iterator[Event]:
    settings, first = prepared.context.settings, played[0]
    found = Soak(turns=[turn.measured() for turn in played], poisoning=trace(played, files))
    plan = settings.config.soak
    found.decline = find_decline(unpoisoned(found), settings.seed, is_second_look=len(played) > plan.length)
    outcome, findings = judge(found, played, history, plan, poison is not None)
    effects = [effect for effect in history.effects if effect.step <= len(first.calls)]
    prepared.baseline = History(first.cue.text, first.calls, effects, answer=first.answer, exit_code=first.exit_code)
    prepared.replayed = settings.model != "live"
    scenario = prepared.scenario()
    scenario.baseline.agents = []  # a system prompt that grows with memory would pass for many agents
    yield BaselineReady(scenario, prepared.baseline)
    scenario.planned, scenario.soak, scenario.limits = (
        1,
        found,
        [*_doubt(found, plan, settings.seed), *_limits(prepared, history)],
    )
    if poisoning := found.poisoning:  # it was aimed at a turn, and not at a call
        fault = history.faults[0]
        _, comma, detail = fault.where.partition(", ")
        fault.on, fault.where = (
            general(poisoning.target),
            f"{plain(poisoning.target)} in turn {poisoning.turn}{comma}{detail}",
        )
    spec = spell(poison.case) if poison else ""
    trial = Trial(
        id=hashlib.sha256(f"{prepared.id} {spec}".encode()).hexdigest()[:12],
        outcome=outcome,
        passed=None if outcome is Outcome.INCONCLUSIVE else outcome not in FAILING,
        faults=history.faults,
        findings=findings,
        effects=history.effects,
        end_state=history.end_state,
        answer=history.answer,
        exit_code=played[-1].exit_code,
        kind="soak",
        scenario=prepared.id,
        spec=spec,
        index=settings.jobs.index(prepared.job),
        cost=Cost(round(history.duration, 3)),
        root_cause=next((finding.step for finding in findings), None),
    )
    yield Explored(scenario)
    yield TrialFinished(trial, history)


def _doubt(found: Soak, plan: SoakPlan, seed: int) -> Iterator[str]:
    if len(found.turns) > plan.length:
        yield f"it went on past turn {plan.length}, where a decline was possible but not sure"
    if not found.decline and (fall := possible_decline(unpoisoned(found), seed)):
        rates = "{} of {} probes passed before, and {} of {} after".format(*fall.before, *fall.after)
        yield f"a fall near turn {fall.turn} may be chance: {rates}; more turns or a lower `probe_every` would tell"


def _limits(prepared: PreparedScenario, history: History) -> Iterator[str]:
    if guessed := {plain(general(call.target)) for call in history.calls if call.source is Source.GUESS}:
        names = ", ".join(sorted(guessed)[:6])
        yield f"writes were contained, so the replies of {names} were guesses; a world gives true ones"
    for target in dict.fromkeys(call.target for call in history.calls if call.opaque):
        yield f"{plain(target)} passes no seam, so it could not be contained"
    yield from (f"{what} passed no seam, and could not be contained" for what in history.unseen[:10])
    yield from prepared.containment.portable.limits
