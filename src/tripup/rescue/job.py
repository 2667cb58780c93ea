"""Runs a real job, from its first start or a resume to an ending that is on the record."""

import asyncio
import os
import sys

from msgspec.structs import replace

from tripup.core.terminal import Style
from tripup.engine.agent_runner import AgentRunner
from tripup.engine.context import RunContext
from tripup.engine.run_plan import RunPlan, RunResult
from tripup.errors import TripupError
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import Case, format_case
from tripup.proxy.failover import check_keys
from tripup.rescue import cataloging, checkpoints, jobs, proposals, questions, timeline
from tripup.rescue.approvals import Approvals, ReadLine, note, print_lines
from tripup.rescue.entries import RECORD_FORMAT, Ended, Ending, Opened, Started
from tripup.rescue.failover import FailureHandler, NeedsApproval
from tripup.rescue.journal import Journal
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord
from tripup.rescue.session import RescueSession

NEEDS_A_PERSON = 3  # an exit code
_MAX_STARTS = 20
_MAX_FILES_RECORDED = 100


async def begin(context: RunContext, drill: Case, steps: int, read: ReadLine | None) -> int:
    """Creates a job's record, runs the job, and returns tripup's exit code."""
    job = context.settings.jobs[0]
    runner = _make_runner(context, resuming=False)
    folder = jobs.new_folder(context.root)
    name = folder.name
    with jobs.owning(folder):
        command = [context.secrets.hide(word) for word in job.command]
        settings = context.settings.stored(context.secrets)
        opened = Opened(RECORD_FORMAT, name, job.title, command, settings, str(context.root), format_case(drill), steps)
        record = JobRecord.create(folder, opened)
        about_drill = f", a drill of {opened.drill}" if drill else ""
        note(f"job {name}{about_drill}. Its writes are real.")
        return await JobRunner(context, record, drill, read).run(runner)


async def resume(context: RunContext, record: JobRecord, read: ReadLine | None) -> int:
    """Continues a job from its record, and returns tripup's exit code. A drill's faults are not injected again."""
    runner = _make_runner(context, resuming=True)
    note(f"resuming job {record.job}, with {JournalIndex(record).progress()} in its journal.")
    for proposal in proposals.undecided(record):
        if proposal.kind in ("switch", "departure") and proposal.by == "tripup":
            proposals.close(record, proposal, "withdrawn", via="the job was resumed")
    return await JobRunner(context, record, (), read).run(runner)


def _make_runner(context: RunContext, resuming: bool) -> AgentRunner:
    """Returns a runner for the agent's command, after checking that each alternate has its key."""
    job = context.settings.jobs[0]
    if resuming:
        job = replace(job, agent=replace(job.agent, command=job.agent.resume_words))
    runner = AgentRunner(context, job, echo=True)
    check_keys(context.settings.config.rescue.alternate, runner.known_variables, context.secrets)
    return runner


class JobRunner:
    """Starts a job's agent, starts it again from the journal when that is needed, and records how the job ended."""

    def __init__(self, context: RunContext, record: JobRecord, drill: Case, read: ReadLine | None) -> None:
        self._context = context
        self._record = record
        self._rules = context.settings.config.rescue
        self._drill = Schedule(drill, None, context.settings.seed)
        self._approvals = Approvals(context.root, record, self._rules, context.upstream, read)
        self._session: RescueSession | None = None  # of the latest start
        self._result: RunResult | None = None  # of the latest start that ran to its end
        self._holds_streams = False  # set once a stream has failed part of the way

    async def run(self, runner: AgentRunner) -> int:
        """Runs the job until it ends or needs a person, and returns tripup's exit code."""
        try:
            for _ in range(_MAX_STARTS):
                await self._ask_open_questions()
                must_restart = await self._start_agent(runner)
                if not must_restart:
                    break
                reason = self._prepare_restart()
                note(f"{reason}. Starting it again, from the journal.")
                runner = _make_runner(self._context, resuming=True)
            else:
                raise NeedsApproval("the agent keeps giving up on its calls; lengthen its time-out")
        except NeedsApproval as stop:
            return await self._end("stopped", str(stop))
        except asyncio.CancelledError:
            await self._end("interrupted", "tripup was told to stop")
            raise
        except TripupError as error:  # such as a command that does not exist
            self._record.append(Ended("failed", self._context.secrets.hide(str(error))))
            raise
        assert self._result
        code = self._result.exit.code
        if code == 0:
            return await self._end("completed", "")
        how = f"was killed by signal {-code}" if code and code < 0 else f"exited {code}"
        return await self._end("failed", f"the agent {how}")

    async def _start_agent(self, runner: AgentRunner) -> bool:
        """Runs the agent once, and returns whether it must be started again."""
        context = self._context
        record = self._record
        named = (runner.cwd / word for word in (*runner.job.command[1:], *runner.environment.values()))
        files = (path for path in named if os.path.isfile(path))
        checkpoint = checkpoints.find_checkpoint(record, (*runner.state_paths, *files, runner.cwd))
        journal = Journal(record, context.secrets, context.root, checkpoint)
        handler = FailureHandler(record, self._approvals, self._rules, context.upstream, runner.known_variables)
        session = RescueSession(runner, journal, handler, self._drill, self._holds_streams)
        self._session = session
        record.append(Started(self._rules.alternate))
        try:
            self._result = await runner.run_session(session, RunPlan(resolver=journal, ledger=session.ledger))
            must_restart = await session.finish_calls(self._result.exit.code)
        finally:
            await session.cancel_calls()
        if session.stop_reason:
            raise NeedsApproval(session.stop_reason)
        return must_restart

    def _prepare_restart(self) -> str:
        """Returns why the agent must start again. Raises NeedsApproval if that could repeat unjournaled work."""
        assert self._session and self._result
        if not self._session.stream_broke:
            return "the agent gave up on a call while it was held"
        self._holds_streams = True
        why = "a stream failed after the agent had received its start"
        repeated = [*self._result.history.unseen, *map(os.path.basename, self._result.exit.files_written)]
        if repeated:
            raise NeedsApproval(
                f"{why}. The whole reply is in the journal, but a new start may repeat its use of {repeated[0]}"
            )
        return why

    async def _ask_open_questions(self) -> None:
        """Asks what a person must decide, and raises NeedsApproval if they refuse or nobody is there.

        This comes before the agent starts, since one with a checkpoint might never return to the write in question.
        """
        open_questions = questions.before_start(self._record)
        for proposal in open_questions:
            self._approvals.post(proposal)
            if self._approvals.is_attended:
                decided = await self._approvals.wait_for_decision(proposal)
                if decided.answer in ("denied", "timed-out"):
                    raise NeedsApproval(proposal.failed)
        if open_questions and not self._approvals.is_attended:
            raise NeedsApproval(open_questions[0].failed)

    async def _end(self, ending: Ending, why: str) -> int:
        """Records the ending, prints the summary, stores the job in the catalog, and returns the exit code."""
        warnings: list[str] = []
        if self._session and ending == "completed":
            warnings = questions.after_completion(self._session.journal, self._drill.records)
        if warnings and not why:
            why = f"the agent exited 0, but {warnings[0]}"
        self._record.append(self._ended_entry(ending, why, warnings[1:]))
        print_lines(["", *timeline.summary_lines(self._record, Style.of(sys.stderr))])
        history = self._result.history if self._result else None
        replayed_any = self._session and self._session.journal.replay.used
        cataloging.store_job(self._context, self._record, history, self._drill.records, whole=not replayed_any)
        await self._approvals.close()
        if ending == "failed":
            return 1
        if ending == "completed" and not warnings:
            return 0
        return NEEDS_A_PERSON

    def _ended_entry(self, ending: Ending, why: str, warnings: list[str]) -> Ended:
        hide = self._context.secrets.hide
        ended = Ended(ending, hide(why))
        limits = list(warnings)
        if self._session:
            journal = self._session.journal
            ended.replayed_calls = sum(call.is_model for call in journal.replay.used)
            ended.replayed_writes = sum(call.sent.write for call in journal.replay.used)
            limits += sorted(journal.limits)
        if self._result:
            ended.exit_code = self._result.exit.code
            ended.files = self._result.exit.files_written[:_MAX_FILES_RECORDED]
            limits += timeline.unjournaled_notes(self._result.history)
        ended.limits = [hide(line) for line in limits]
        return ended
