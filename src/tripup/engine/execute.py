"""Runs a scenario's agent once, contained, and reads what it changed: for a baseline, a rehearsal or a trial."""

from dataclasses import replace

from tripup import log
from tripup.engine.bench import Bench
from tripup.engine.containment import Contained, Role
from tripup.engine.stage import Performance, Stage
from tripup.errors import TripupError
from tripup.history.calls import History
from tripup.history.changes import Change, Verification
from tripup.proxy.connections import Access
from tripup.proxy.session import Session
from tripup.runner.contract import Launch
from tripup.sandbox.activity import Activity

_LONGEST_VERIFY = 600  # seconds
_END_OF_OUTPUT = 1000  # characters
_SHORTEST_ID = 6  # characters; a shorter one may stand in any file


async def execute(
    bench: Bench, session: Session, role: Role, *, fast: bool = False, stage: Stage | None = None, judged: bool = False
) -> Performance:
    """`judged` marks a trial, whose answer is found with the help of the baseline's."""
    containment, settings, facts = bench.containment, bench.lab.settings, bench.recording.facts
    is_trial = role is Role.TRIAL
    if role is Role.RECORDING:  # before the start state is saved
        await bench.reset()
    async with containment.run(role, facts) as contained:
        if role is not Role.RECORDING:
            await bench.reset()
        if layer := contained.sandbox.layer:
            session.files_changed = Activity(layer, containment.places).since_last_asked
        session.is_observed = containment.sees_everything and not bench.escapes
        session.job_shows = bench.job_shows
        shown = await (stage or bench.stage).perform(
            session,
            fast=fast,
            deadline=bench.deadline if is_trial else settings.timeout,
            seed=settings.seed if is_trial else None,
            baseline=bench.baseline if judged else None,
            sandbox=contained.sandbox,
            access=Access(facts.connections, containment.databases.real_place),
        )
        if failure := contained.sandbox.failure:
            raise TripupError(f"the sandbox could not be entered: {failure}. Pass --sandbox off to do without.")
        contained.watch.written = shown.exit.files_written
        shown.history.changes = _of_the_job(await containment.changes(contained), shown.history, bench)
        shown.ports = contained.sandbox.supervisor.own_ports
        if settings.config.verify:
            shown.history.verification = await _verify(bench, contained, role)
    changed = [change.name for change in shown.history.changes or ()]
    log.debug("exit %s; changed: %s", shown.history.exit_code, ", ".join(changed[:20]) or "nothing")
    shown.disturbed = contained.watch.disturbed
    return shown


def _of_the_job(changes: list[Change] | None, history: History, bench: Bench) -> list[Change] | None:
    """Without secrets, and without the files in which the agent keeps its conversation."""
    if changes is None:
        return None
    hide = bench.lab.secrets.hide
    ids = {asked.id for call in history.model_calls if call.reply for asked in call.reply.tool_calls}
    marks = {mark for mark in ids if len(mark) >= _SHORTEST_ID}
    kept = []
    for change in changes:
        text = "\n".join(change.added)
        if not any(mark in text for mark in marks):
            change.added, change.removed = list(map(hide, change.added)), list(map(hide, change.removed))
            kept.append(change)
    return kept


async def _verify(bench: Bench, contained: Contained, role: Role) -> Verification:
    """Runs the user's command on the files and rows that the run left. What the command itself writes is not kept."""
    lab, stage, sandbox = bench.lab, bench.stage, contained.sandbox
    launch = Launch(
        ["/bin/sh", "-c", lab.settings.config.verify],
        stage.cwd,
        stage.environment | bench.containment.databases.variables(contained.copies, aliased=False),
        deadline=_LONGEST_VERIFY,
    )
    if sandbox.layer:
        if role is Role.RECORDING:
            sandbox.layer = sandbox.layer.copy()
        sandbox.intercepts = False  # the command is the user's own, and may ask a real service
        launch = replace(launch, sandbox=sandbox)
    ended = await lab.launcher.run(launch, lab.launcher.clock(False))
    output = lab.secrets.hide(f"{ended.stdout}{ended.stderr}".strip())[-_END_OF_OUTPUT:]
    return Verification(ended.code == 0, output if ended.code is not None else "it did not end")
