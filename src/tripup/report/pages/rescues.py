"""What the pages show of real jobs. Only `tripup view` does: their records stay in the folder where they ran."""

from pathlib import Path

from tripup.errors import TripupError
from tripup.rescue import chain_head, jobs, proposals, timeline
from tripup.rescue.entries import Proposed
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord
from tripup.store.catalog.store import Catalog

# The class that colours each state and each moment, from those of the outcomes.
TONES = {
    **dict.fromkeys(("completed", "approved", "made", "not-made", "done", "replayed"), "recovered"),
    **dict.fromkeys(("failed", "failure", "denied", "broken"), "silent"),
    **dict.fromkeys(("proposed", "waited", "lost", "drill", "interrupted", "timed-out"), "warning"),
    **dict.fromkeys(("running", "stopped", "resumed"), "escalated"),
}


class JobView:
    def __init__(self, root: Path, path: Path) -> None:
        self.id = path.parent.name
        self.record: JobRecord | None = None
        self.broken = self.progress = ""
        try:
            chain_head.check(root, record := JobRecord(path))
        except TripupError as error:
            self.state, self.broken = "broken", str(error)
        else:
            self.record, self.state, self.progress = record, jobs.state(record), JournalIndex(record).progress()


class Rescues:
    timeline, proposals = timeline, proposals

    def __init__(self, catalog: Catalog) -> None:
        self._root = catalog.database.path.parent.parent

    @property
    def waiting(self) -> list[tuple[JobRecord, Proposed]]:
        return proposals.waiting(self._root, [])

    def latest(self, most: int = 50) -> list[JobView]:
        return [JobView(self._root, path) for path in reversed(jobs.paths(self._root)[-most:])]

    def job(self, id: str) -> JobView | None:
        return next((JobView(self._root, path) for path in jobs.paths(self._root) if path.parent.name == id), None)

    def tone(self, label: str) -> str:
        return TONES.get(label, "misled")
