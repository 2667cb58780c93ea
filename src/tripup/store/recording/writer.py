"""Writes records to a recording's file or to a draft of it, beside other runs that use the same file."""

from pathlib import Path

from tripup.store.locking import SharedLock
from tripup.store.recording import file
from tripup.store.recording.file import Appender, Record

_DRAFT_BATCH = 256  # records; a draft that is cut short is thrown away, so it need not be on disk after each call


class RecordingWriter:
    """Appends to one recording's file. While there is a draft, it appends to that instead."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_frozen = False  # nothing is written
        self.draft: Path | None = None
        self._lock: SharedLock | None = None
        self._appender: Appender | None = None
        self._unwritten: list[Record] = []

    def hold(self) -> None:
        """Keeps other runs from tidying the file until `close`, since this one appends calls that name its links."""
        self._lock = SharedLock(self._path)

    def hold_alone(self) -> bool:
        """Takes the held file for this run alone until `close`. Returns False if it is in use, or was replaced."""
        return self._lock is not None and self._lock.make_exclusive() and self._lock.is_on(self._path)

    def begin_draft(self, header: Record) -> None:
        """Starts an empty draft."""
        self.draft = file.draft_of(self._path)
        self.draft.unlink(missing_ok=True)
        self._appender = None
        self._unwritten = []
        self.write([header])
        self.flush()  # a folder that cannot be written to shows before the agent has done anything

    def keep_draft(self) -> None:
        """Replaces the file with the draft, and holds it."""
        assert self.draft
        self.flush()
        self._release()
        self._lock = SharedLock(self.draft)
        self.draft.replace(self._path)
        self.draft = None

    def write(self, records: list[Record]) -> None:
        """Appends records: to the file at once, and to a draft in batches."""
        if self.is_frozen:
            return
        self._unwritten += records
        if not self.draft or len(self._unwritten) >= _DRAFT_BATCH:
            self.flush()

    def flush(self) -> None:
        """Puts the records that are waiting on disk."""
        records = self._unwritten
        self._unwritten = []
        if not records:
            return
        if self._appender is None:
            if self._lock and not (self.draft or self._lock.is_on(self._path)):
                return  # another run has recorded anew, and these records belong to what it replaced
            self._appender = Appender(self.draft or self._path)
        self._appender.append(records)

    def close(self) -> None:
        """Closes the file, and deletes a draft that was not kept."""
        if self._appender:
            self._appender.close()
            self._appender = None
        if self.draft:
            self.draft.unlink(missing_ok=True)
        self._release()

    def _release(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None
