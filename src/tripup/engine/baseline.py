"""The run with no fault that trials are held against: recorded the first time, and replayed after that."""

from contextlib import AsyncExitStack
from dataclasses import replace

from tripup.engine import complaints, tiers
from tripup.engine.bench import Bench
from tripup.engine.containment import Role
from tripup.engine.execute import execute
from tripup.engine.rehearsal import rehearse
from tripup.engine.stage import Performance
from tripup.errors import TripupError
from tripup.history.changes import summaries
from tripup.locking import locked
from tripup.plan.schedule import Schedule
from tripup.proxy.ledger import Ledger
from tripup.proxy.resolvers import Recorder
from tripup.recording.store import Entry


async def prepare(bench: Bench) -> None:
    """Raises TripupError if the scenario cannot be swept."""
    async with AsyncExitStack() as turn:
        if not bench.recording.path.exists():  # of several shards or workers, only one may write for real
            await turn.enter_async_context(locked(bench.lab.root / ".tripup" / f"{bench.id}.lock"))
        if bench.recording.path.exists():
            await turn.aclose()
        await _prepare(bench)


async def _prepare(bench: Bench) -> None:
    recording, settings = bench.recording, bench.lab.settings
    bench.replayed = recording.path.exists() and not settings.record
    if bench.replayed:
        recording.load()
        await bench.agree(bench.opaque_tools)
    elif settings.model == "replay":
        raise TripupError(
            f"--model {settings.model} needs a recording, and there is none at {recording.path}. "
            "Run once without it, or point --recordings at the folder."
        )
    if settings.model == "scripted":
        recording.is_frozen = not settings.record
        bench.stand_in = tiers.stand_in_for(bench.job, settings, recording)
    if settings.model != "live":
        bench.lend_keys()
    is_contained = bench.replayed or recording.is_frozen
    first, used = await (_replay_baseline(bench) if is_contained else _record_baseline(bench))
    recording.facts.opaque_tools = sorted(
        {call.target[5:] for call in first.history.calls if call.opaque or call.observed}
    )
    recording.hide_afresh(bench.lab.secrets)
    recording.keep_draft()
    bench.job_shows = bool(settings.config.verify or summaries(first.history.changes))
    bench.baseline = first.history  # until the rehearsal's takes its place
    await bench.agree(bench.opaque_tools)
    if bench.fast:
        await _warm_up(bench, first)
    await rehearse(bench, first, used)
    if bench.replayed and (change := complaints.changed_write(recording, bench.baseline)):
        bench.notices.append(change)


async def _warm_up(bench: Bench, first: Performance) -> None:
    with bench.containment.for_imports() as sandbox:
        if reason := await bench.lab.launcher.warm(replace(first.launch, sandbox=sandbox), first.exit.modules):
            bench.notices.append(reason)


async def use_model(bench: Bench, model: str) -> None:
    """From here on, ask this model in place of the agent's own. It gets its own baseline, with writes contained."""
    if model == bench.stage.policy.model:
        return
    bench.stage.policy = replace(bench.stage.policy, model=model, origins=None)
    await rehearse(bench, *await _contained_baseline(bench, Role.TRIAL, bench.fast))


async def _record_baseline(bench: Bench) -> tuple[Performance, list[Entry]]:
    recording, stage, lab = bench.recording, bench.stage, bench.lab
    recording.begin_draft()
    ledger = Ledger(stage.policy.undo)
    recorder = Recorder(recording, ledger, lab.secrets, bench.stand_in)
    session = stage.session(recorder, ledger, Schedule(), fast=False)
    session.team.only_learn_names()
    first = await execute(bench, session, Role.RECORDING)
    recording.facts.connections = {one.place: one.protocol for one in first.history.connections}
    recording.facts.connections |= dict.fromkeys(first.exit.connections, "other")
    recording.facts.astray = bench.containment.astray(first.history)
    tiers.check_scripted_baseline(bench.stand_in, first.history, has_recording=True)
    complaints.check_baseline(bench.job, first.history, replayed=False)
    recording.facts.duration = _unhindered(first)
    recording.facts.key_variables = sorted(lab.secrets.variables_used)
    return first, recorder.used


def _unhindered(run: Performance) -> float:
    """Its duration on an idle machine. Deadlines come of this, and must not grow with the load of that moment."""
    return round(max(run.history.duration - run.exit.queued, 0), 1)


async def _replay_baseline(bench: Bench) -> tuple[Performance, list[Entry]]:
    recording = bench.recording
    if bench.lab.settings.refresh_model:
        recording.begin_draft(keep_tools=True)
    try:
        return await _contained_baseline(bench, Role.REPLAY, fast=False)
    except TripupError as error:
        if bench.containment.knows_the_start:
            raise
        raise type(error)(f"{error}\n{complaints.UNKNOWN_START}") from None


async def _contained_baseline(bench: Bench, role: Role, fast: bool) -> tuple[Performance, list[Entry]]:
    recording, stage = bench.recording, bench.stage
    ledger = Ledger(stage.policy.undo)
    replayer = bench.replayer(ledger)
    session = stage.session(replayer, ledger, Schedule(), fast=fast)
    first = await execute(bench, session, role, fast=fast)
    first.history.trouble = first.history.trouble or replayer.trouble
    tiers.check_scripted_baseline(bench.stand_in, first.history, bench.replayed)
    complaints.check_baseline(bench.job, first.history, replayed=True)
    if replayer.waited or not bench.replayed:
        recording.facts.duration = max(recording.facts.duration, _unhindered(first))
    return first, replayer.used
