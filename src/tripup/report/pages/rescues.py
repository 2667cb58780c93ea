"""Gives the templates what they show of real jobs.

Only `tripup view` shows these, so their records stay in the folder where they ran.
"""

import shlex
from pathlib import Path

from tripup.errors import TripupError
from tripup.rescue import chain_head, jobs, proposals, timeline
from tripup.rescue.entries import Proposed
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord
from tripup.store.catalog.store import Catalog

_HELD = "waiting for approval"
# The class that colours each state and each moment, from those of the outcomes.
TONES = {
    **dict.fromkeys(("completed", "approved", "made", "not-made", "done", "replayed"), "recovered"),
    **dict.fromkeys(("failed", "failure", "denied", "broken"), "silent"),
    **dict.fromkeys(("proposed", "waited", "lost", "drill", "interrupted", "timed-out", _HELD), "warning"),
    **dict.fromkeys(("running", "stopped", "resumed"), "escalated"),
}


class JobView:
    """A real job, as a page shows it. If its record fails its check, `record` is None and `error` says why."""

    def __init__(self, root: Path, path: Path) -> None:
        self.id = path.parent.name
        self.record: JobRecord | None = None
        self.error = ""
        self.progress = ""
        self.open: list[Proposed] = []  # the proposals that wait for a decision
        try:
            record = JobRecord(path)
            chain_head.check(root, record)
        except TripupError as error:
            self.state = "broken"
            self.error = str(error)
        else:
            self.record = record
            self.state = jobs.state(record)
            self.progress = JournalIndex(record).progress()
            self.open = proposals.undecided(record)

    @property
    def label(self) -> str:
        """The job's state, which for one that runs says if a call of it is held for a person."""
        is_held = any(proposal.by == "tripup" for proposal in self.open)
        if self.state == "running" and is_held:
            return _HELD
        return self.state


class Rescues:
    """The real jobs of the project that a catalog belongs to."""

    # The templates reach these two modules through this object.
    timeline = timeline
    proposals = proposals

    def __init__(self, catalog: Catalog) -> None:
        self._root = catalog.database.path.parent.parent

    @property
    def waiting(self) -> list[tuple[JobRecord, Proposed]]:
        """The proposals that wait for a decision, each with its job's record, oldest first."""
        return sorted(proposals.waiting(self._root, []), key=lambda found: found[1].at)

    def latest(self, most: int = 50) -> list[JobView]:
        """Returns the latest jobs, newest first."""
        return [JobView(self._root, path) for path in reversed(jobs.paths(self._root)[-most:])]

    def job(self, id: str) -> JobView | None:
        """Returns the job with exactly this id, or None."""
        for path in jobs.paths(self._root):
            if path.parent.name == id:
                return JobView(self._root, path)
        return None

    def command(self, record: JobRecord) -> str:
        """Returns the command that a job runs, with its program's folder left out."""
        program, *arguments = record.opened.command
        return shlex.join([Path(program).name, *arguments])

    def tone(self, label: str) -> str:
        """Returns the CSS class that colours a job's state or a moment's label."""
        return TONES.get(label, "misled")
