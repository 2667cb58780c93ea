"""Conducts a real job: its first start or a resume, through to an ending that is on the record."""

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
from tripup.rescue import checkpoints, doubts, filing, jobs, proposals, timeline
from tripup.rescue.approvals import Approvals, ReadLine, note, tell
from tripup.rescue.entries import RECORD_FORMAT, Ended, Ending, Opened, Started
from tripup.rescue.failover import FailureHandler, NeedsApproval
from tripup.rescue.journal import Journal
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord
from tripup.rescue.session import RescueSession

NEEDS_A_PERSON = 3
_MOST_STARTS = 20


async def begin(context: RunContext, drill: Case, steps: int, read: ReadLine | None) -> int:
    job = context.settings.jobs[0]
    runner = _stage(context, resuming=False)
    folder = jobs.new_folder(context.root)
    name = folder.name
    with jobs.owning(folder):
        command = [context.secrets.hide(word) for word in job.command]
        settings = context.settings.stored(context.secrets)
        opened = Opened(RECORD_FORMAT, name, job.title, command, settings, str(context.root), format_case(drill), steps)
        record = JobRecord.create(folder, opened)
        note(f"job {name}{f', a drill of {opened.drill}' if drill else ''}. Its writes are real.")
        return await JobRunner(context, record, drill, read).conduct(runner)


async def resume(context: RunContext, record: JobRecord, read: ReadLine | None) -> int:
    """With no drill: whatever it broke is taken to be back."""
    runner = _stage(context, resuming=True)
    note(f"resuming job {record.job}, with {JournalIndex(record).progress()} in its journal.")
    for proposal in proposals.undecided(record):
        if proposal.kind in ("switch", "departure") and proposal.by == "tripup":
            proposals.close(record, proposal, "withdrawn", via="the job was resumed")
    return await JobRunner(context, record, (), read).conduct(runner)


def _stage(context: RunContext, resuming: bool) -> AgentRunner:
    job = context.settings.jobs[0]
    runner = AgentRunner(
        context, replace(job, agent=replace(job.agent, command=job.agent.resume_words)) if resuming else job, echo=True
    )
    check_keys(context.settings.config.rescue.alternate, runner.known_variables, context.secrets)
    return runner


class JobRunner:
    def __init__(self, context: RunContext, record: JobRecord, drill: Case, read: ReadLine | None) -> None:
        self._context, self._record, self._rules = context, record, context.settings.config.rescue
        self._drill = Schedule(drill, None, context.settings.seed)
        self._desk = Approvals(context.root, record, self._rules, context.upstream, read)
        self._session: RescueSession | None = None
        self._shown: RunResult | None = None
        self._holds_streams = False  # once one has failed part of the way

    async def conduct(self, runner: AgentRunner) -> int:
        try:
            for _ in range(_MOST_STARTS):
                await self._clear_doubts()
                if not await self._start(runner):
                    break
                note(f"{self._why_again()}. Starting it again, from the journal.")
                runner = _stage(self._context, resuming=True)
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
        assert self._shown
        code = self._shown.exit.code
        how = f"was killed by signal {-code}" if code and code < 0 else f"exited {code}"
        return await (self._end("failed", f"the agent {how}") if code != 0 else self._end("completed", ""))

    async def _start(self, runner: AgentRunner) -> bool:
        """Whether the agent should be started again."""
        context, record = self._context, self._record
        named = (runner.cwd / word for word in (*runner.job.command[1:], *runner.environment.values()))
        files = (path for path in named if os.path.isfile(path))
        saved = checkpoints.saved_file(record, (*runner.state_paths, *files, runner.cwd))
        journal = Journal(record, context.secrets, context.root, saved)
        guard = FailureHandler(record, self._desk, self._rules, context.upstream, runner.known_variables)
        self._session = session = RescueSession(runner, journal, guard, self._drill, self._holds_streams)
        record.append(Started(self._rules.alternate))
        try:
            self._shown = await runner.run_session(session, RunPlan(resolver=journal, ledger=session.ledger))
            again = await session.land(self._shown.exit.code)
        finally:
            await session.abandon()
        if session.stopped:
            raise NeedsApproval(session.stopped)
        return again

    def _why_again(self) -> str:
        assert self._session and self._shown
        if not self._session.was_cut:
            return "the agent gave up on a call while it was held"
        self._holds_streams, why = True, "a stream failed after the agent had heard its start"
        if repeated := [*self._shown.history.unseen, *map(os.path.basename, self._shown.exit.files_written)]:
            raise NeedsApproval(
                f"{why}. The whole reply is in the journal, but a new start may repeat its use of {repeated[0]}"
            )
        return why

    async def _clear_doubts(self) -> None:
        """Before the agent starts: one with a checkpoint might never come back to the write in question."""
        questions = doubts.before_a_start(self._record)
        for proposal in questions:
            self._desk.post(proposal)
            if self._desk.is_attended and (await self._desk.answer(proposal)).answer in ("denied", "timed-out"):
                raise NeedsApproval(proposal.failed)
        if questions and not self._desk.is_attended:
            raise NeedsApproval(questions[0].failed)

    async def _end(self, ending: Ending, why: str) -> int:
        record, session, shown, hide = self._record, self._session, self._shown, self._context.secrets.hide
        used = session.journal.replay.used if session else []
        left = doubts.at_the_end(session.journal, self._drill.records) if session and ending == "completed" else []
        why = why or (f"the agent exited 0, but {left[0]}" if left else "")
        unseen = timeline.unseen(shown.history) if shown else []
        ended = Ended(
            ending,
            hide(why),
            shown.exit.code if shown else None,
            sum(call.is_model for call in used),
            sum(call.sent.write for call in used),
            shown.exit.files_written[:100] if shown else [],
            [hide(line) for line in (*left[1:], *sorted(session.journal.limits if session else ()), *unseen)],
        )
        record.append(ended)
        tell(["", *timeline.summary_lines(record, Style.of(sys.stderr))])
        filing.file(self._context, record, shown.history if shown else None, self._drill.records, whole=not used)
        await self._desk.close()
        return {"completed": NEEDS_A_PERSON if left else 0, "failed": 1}.get(ending, NEEDS_A_PERSON)
