"""Finds out whether an agent keeps a session: by killing it, starting it again, and looking at what it then sends.

A file alone does not show that. A transcript is never read back, and a session may be deleted when the job is done.
These runs never ask the model, so they cost no token.
"""

from dataclasses import replace

from tripup.core.calls import History, Seam
from tripup.core.log import labelled
from tripup.engine.containment import Role
from tripup.engine.execute import execute, new_replayer
from tripup.engine.next_run import may_save_a_conversation, not_asked
from tripup.engine.run_plan import RunPlan, RunResult
from tripup.engine.scenario import PreparedScenario
from tripup.engine.turns import FixedTurns
from tripup.faults.plan.schedule import Schedule, calls_of
from tripup.faults.plan.spec import FaultSpec
from tripup.grading.checks.resuming import calls_around, remembers, skips_finished_work

_SPARE_CALLS = 10  # for a restarted agent to look around


async def with_session_found(prepared: PreparedScenario, first: RunResult) -> PreparedScenario:
    """Returns the scenario with what is known of its agent's session. `first` is a run with no fault."""
    may_signal = _may_signal(prepared)
    if not (may_signal or prepared.runner.resumes or may_save_a_conversation(prepared.baseline)):
        return prepared
    if not prepared.runner.resumes:
        if not (_may_keep_a_session(prepared, first) and await _resumes(prepared)):
            return prepared
        prepared = replace(prepared, runner=prepared.runner.resuming())
    if not prepared.takes_signals:
        return prepared
    prepared.baseline.next_run = (await _run(prepared, tries_next_run=True)).next_run
    if may_signal:
        prepared.baseline.saved_by = await _step_saved_by(prepared)
    return prepared


def _may_signal(prepared: PreparedScenario) -> bool:
    """Returns whether any trial of this run may send the agent a signal."""
    cases = prepared.context.settings.cases
    return not cases or any(Seam.PROCESS in spec.fault.seams for case in cases for spec in case)


def _may_keep_a_session(prepared: PreparedScenario, first: RunResult) -> bool:
    job = prepared.job
    # A server's client may itself send the earlier turns again.
    if job.agent.in_process or (job.agent.server and len(job.task.texts) > 1):
        return False
    config = prepared.context.settings.config
    written = [*first.exit.files_written, *prepared.containment.last_edited]
    return bool(config.state or config.databases) or any("__pycache__" not in path for path in written)


async def _resumes(prepared: PreparedScenario) -> bool:
    """Returns whether the agent reads back what it saved: as it went along, or else when it ended."""
    killed = await _run(prepared, FaultSpec("kill", on="agent", at="last"))
    for interruption in killed.interruptions:
        before, after = calls_around(killed, interruption)
        if remembers(killed.calls[: interruption.last_step], after) or skips_finished_work(before, after):
            return True
    if prepared.job.agent.server or len(prepared.job.task.texts) > 1:
        return False
    twice = await _run(prepared, turns=FixedTurns(list(prepared.job.task.texts) * 2))
    length = len(prepared.baseline.calls)
    return remembers(twice.calls[:length], twice.calls[length:])


async def _step_saved_by(prepared: PreparedScenario) -> int | None:
    """Returns the step of the first write, if the conversation up to there outlives SIGKILL."""
    spec = FaultSpec("kill", on="agent")
    for number, call in enumerate(calls_of(spec, prepared.baseline), 1):
        if call.write:
            killed = await _run(prepared, FaultSpec("kill", on="agent", at=number))
            is_saved = any(remembers(*calls_around(killed, interruption)) for interruption in killed.interruptions)
            return call.step if is_saved else None
    return None


async def _run(
    prepared: PreparedScenario, *case: FaultSpec, turns: FixedTurns | None = None, tries_next_run: bool = False
) -> History:
    ledger = prepared.new_ledger()
    plan = RunPlan(
        resolver=replace(new_replayer(prepared, ledger), stand_in=prepared.stand_in or not_asked),
        ledger=ledger,
        schedule=Schedule(case, prepared.baseline),
        fast=prepared.fast,
        most_calls=2 * len(prepared.baseline.calls) + _SPARE_CALLS,
        turns=turns,
        tries_next_run=tries_next_run,
    )
    with labelled("session probe"):
        return (await execute(prepared, plan, Role.TRIAL)).history
