"""Conducts a real job: its first start or a resume, through to an ending that is on the record."""

import asyncio
import os
import sys

from msgspec.structs import replace

from tripup.engine.lab import Lab
from tripup.engine.stage import Performance, Stage
from tripup.errors import TripupError
from tripup.plan.schedule import Schedule
from tripup.plan.spec import Case, spell
from tripup.proxy.detour import check_keys
from tripup.rescue import checkpoints, doubts, filing, jobs, proposals, story
from tripup.rescue.desk import Desk, ReadLine, note, tell
from tripup.rescue.entries import RECORD_FORMAT, Ended, Ending, Opened, Started
from tripup.rescue.guard import Guard, Stop
from tripup.rescue.journal import Journal
from tripup.rescue.past import Past
from tripup.rescue.record import Record
from tripup.rescue.session import RescueSession
from tripup.terminal import Style

NEEDS_A_PERSON = 3
_MOST_STARTS = 20


async def begin(lab: Lab, drill: Case, steps: int, read: ReadLine | None) -> int:
    job = lab.settings.jobs[0]
    stage = _stage(lab, resuming=False)
    folder = jobs.new_folder(lab.root)
    name = folder.name
    with jobs.owning(folder):
        command = [lab.secrets.hide(word) for word in job.command]
        settings = lab.settings.stored(lab.secrets)
        opened = Opened(RECORD_FORMAT, name, job.title, command, settings, str(lab.root), spell(drill), steps)
        record = Record.create(folder, opened)
        note(f"job {name}{f', a drill of {opened.drill}' if drill else ''}. Its writes are real.")
        return await Conductor(lab, record, drill, read).conduct(stage)


async def resume(lab: Lab, record: Record, read: ReadLine | None) -> int:
    """With no drill: whatever it broke is taken to be back."""
    stage = _stage(lab, resuming=True)
    note(f"resuming job {record.job}, with {Past(record).progress()} in its journal.")
    for proposal in proposals.undecided(record):
        if proposal.kind in ("switch", "departure") and proposal.by == "tripup":
            proposals.close(record, proposal, "withdrawn", via="the job was resumed")
    return await Conductor(lab, record, (), read).conduct(stage)


def _stage(lab: Lab, resuming: bool) -> Stage:
    job = lab.settings.jobs[0]
    stage = Stage(lab, replace(job, agent=replace(job.agent, command=job.agent.resume_words)) if resuming else job)
    stage.echo = True
    check_keys(lab.settings.config.rescue.alternate, stage.known_variables, lab.secrets)
    return stage


class Conductor:
    def __init__(self, lab: Lab, record: Record, drill: Case, read: ReadLine | None) -> None:
        self._lab, self._record, self._rules = lab, record, lab.settings.config.rescue
        self._drill = Schedule(drill, None, lab.settings.seed)
        self._desk = Desk(lab.root, record, self._rules, lab.upstream, read)
        self._session: RescueSession | None = None
        self._shown: Performance | None = None
        self._holds_streams = False  # once one has failed part of the way

    async def conduct(self, stage: Stage) -> int:
        try:
            for _ in range(_MOST_STARTS):
                await self._clear_doubts()
                if not await self._start(stage):
                    break
                note(f"{self._why_again()}. Starting it again, from the journal.")
                stage = _stage(self._lab, resuming=True)
            else:
                raise Stop("the agent keeps giving up on its calls; lengthen its time-out")
        except Stop as stop:
            return await self._end("stopped", str(stop))
        except asyncio.CancelledError:
            await self._end("interrupted", "tripup was told to stop")
            raise
        except TripupError as error:  # such as a command that does not exist
            self._record.append(Ended("failed", self._lab.secrets.hide(str(error))))
            raise
        assert self._shown
        code = self._shown.exit.code
        how = f"was killed by signal {-code}" if code and code < 0 else f"exited {code}"
        return await (self._end("failed", f"the agent {how}") if code != 0 else self._end("completed", ""))

    async def _start(self, stage: Stage) -> bool:
        """Whether the agent should be started again."""
        lab, record = self._lab, self._record
        named = (stage.cwd / word for word in (*stage.job.command[1:], *stage.environment.values()))
        files = (path for path in named if os.path.isfile(path))
        saved = checkpoints.saved_file(record, (*stage.state_paths, *files, stage.cwd))
        journal = Journal(record, lab.secrets, lab.root, saved)
        guard = Guard(record, self._desk, self._rules, lab.upstream, stage.known_variables)
        self._session = session = RescueSession(stage, journal, guard, self._drill, self._holds_streams)
        record.append(Started(self._rules.alternate))
        try:
            self._shown = await stage.perform(session)
            again = await session.land(self._shown.exit.code)
        finally:
            await session.abandon()
        if session.stopped:
            raise Stop(session.stopped)
        return again

    def _why_again(self) -> str:
        assert self._session and self._shown
        if not self._session.was_cut:
            return "the agent gave up on a call while it was held"
        self._holds_streams, why = True, "a stream failed after the agent had heard its start"
        if repeated := [*self._shown.history.unseen, *map(os.path.basename, self._shown.exit.files_written)]:
            raise Stop(f"{why}. The whole reply is in the journal, but a new start may repeat its use of {repeated[0]}")
        return why

    async def _clear_doubts(self) -> None:
        """Before the agent starts: one with a checkpoint might never come back to the write in question."""
        questions = doubts.before_a_start(self._record)
        for proposal in questions:
            self._desk.post(proposal)
            if self._desk.is_attended and (await self._desk.answer(proposal)).answer in ("denied", "timed-out"):
                raise Stop(proposal.failed)
        if questions and not self._desk.is_attended:
            raise Stop(questions[0].failed)

    async def _end(self, ending: Ending, why: str) -> int:
        record, session, shown, hide = self._record, self._session, self._shown, self._lab.secrets.hide
        used = session.journal.replay.used if session else []
        left = doubts.at_the_end(session.journal, self._drill.records) if session and ending == "completed" else []
        why = why or (f"the agent exited 0, but {left[0]}" if left else "")
        unseen = story.unseen(shown.history) if shown else []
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
        tell(["", *story.summary_lines(record, Style.of(sys.stderr))])
        filing.file(self._lab, record, shown.history if shown else None, self._drill.records, whole=not used)
        await self._desk.close()
        return {"completed": NEEDS_A_PERSON if left else 0, "failed": 1}.get(ending, NEEDS_A_PERSON)
