"""Runs a scenario's agent once, contained, and reads what it changed: for a baseline, a rehearsal or a trial."""

from dataclasses import replace

from tripup.core import log
from tripup.core.calls import History
from tripup.core.changes import Change, Verification
from tripup.engine.agent_runner import AgentRunner, RunResult
from tripup.engine.containment import Contained, Role
from tripup.engine.scenario import PreparedScenario
from tripup.errors import TripupError
from tripup.proxy.connections import Access
from tripup.proxy.session import Session
from tripup.sandbox.activity import Activity
from tripup.sandbox.process.interfaces import Launch

_LONGEST_VERIFY = 600  # seconds
_END_OF_OUTPUT = 1000  # characters
_SHORTEST_ID = 6  # characters; a shorter one may stand in any file


async def execute(
    prepared: PreparedScenario,
    session: Session,
    role: Role,
    *,
    fast: bool = False,
    runner: AgentRunner | None = None,
    judged: bool = False,
) -> RunResult:
    """`judged` marks a trial, whose answer is found with the help of the baseline's."""
    containment, settings, facts = prepared.containment, prepared.context.settings, prepared.recording.facts
    is_trial = role is Role.TRIAL
    if role is Role.RECORDING:  # before the start state is saved
        await prepared.reset()
    async with containment.run(role, facts) as contained:
        if role is not Role.RECORDING:
            await prepared.reset()
        if layer := contained.sandbox.layer:
            session.files_changed = Activity(layer, containment.places).since_last_asked
        session.is_observed = containment.sees_everything and not prepared.escapes
        session.job_shows = prepared.job_shows
        result = await (runner or prepared.runner).run(
            session,
            fast=fast,
            deadline=prepared.deadline if is_trial else settings.timeout,
            seed=settings.seed if is_trial else None,
            baseline=prepared.baseline if judged else None,
            sandbox=contained.sandbox,
            access=Access(facts.connections, containment.databases.real_place),
        )
        if failure := contained.sandbox.failure:
            raise TripupError(f"the sandbox could not be entered: {failure}. Pass --sandbox off to do without.")
        contained.watch.written = result.exit.files_written
        result.history.changes = _of_the_job(await containment.changes(contained), result.history, prepared)
        result.ports = contained.sandbox.supervisor.own_ports
        if settings.config.verify:
            result.history.verification = await _verify(prepared, contained, role)
    changed = [change.name for change in result.history.changes or ()]
    log.debug("exit %s; changed: %s", result.history.exit_code, ", ".join(changed[:20]) or "nothing")
    result.disturbed = contained.watch.disturbed
    return result


def _of_the_job(changes: list[Change] | None, history: History, prepared: PreparedScenario) -> list[Change] | None:
    """Without secrets, and without the files in which the agent keeps its conversation."""
    if changes is None:
        return None
    hide = prepared.context.secrets.hide
    ids = {asked.id for call in history.model_calls if call.reply for asked in call.reply.tool_calls}
    marks = {mark for mark in ids if len(mark) >= _SHORTEST_ID}
    kept = []
    for change in changes:
        text = "\n".join(change.added)
        if not any(mark in text for mark in marks):
            change.added, change.removed = list(map(hide, change.added)), list(map(hide, change.removed))
            kept.append(change)
    return kept


async def _verify(prepared: PreparedScenario, contained: Contained, role: Role) -> Verification:
    """Runs the user's command on the files and rows that the run left. What the command itself writes is not kept."""
    context, runner, sandbox = prepared.context, prepared.runner, contained.sandbox
    launch = Launch(
        ["/bin/sh", "-c", context.settings.config.verify],
        runner.cwd,
        runner.environment | prepared.containment.databases.variables(contained.copies, aliased=False),
        deadline=_LONGEST_VERIFY,
    )
    if sandbox.layer:
        if role is Role.RECORDING:
            sandbox.layer = sandbox.layer.copy()
        sandbox.intercepts = False  # the command is the user's own, and may ask a real service
        launch = replace(launch, sandbox=sandbox)
    ended = await context.launcher.run(launch, context.launcher.clock(False))
    output = context.secrets.hide(f"{ended.stdout}{ended.stderr}".strip())[-_END_OF_OUTPUT:]
    return Verification(ended.code == 0, output if ended.code is not None else "it did not end")
