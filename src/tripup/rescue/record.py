"""Reads and appends to a job's record, which is also its journal.

The file is JSON Lines. Each line holds an entry, and a hash of that entry and of the line before. The job appends to
it, and so does whoever decides a proposal. A lock on the file keeps the chain of hashes from forking.
"""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

import msgspec
from msgspec import Raw, Struct

from tripup.errors import TripupError, refuse_newer
from tripup.rescue.entries import RECORD_FORMAT, Answered, Entry, Event, Opened, Sent

E = TypeVar("E", bound=Event)
FILE = "record.jsonl"


class _Line(Struct, forbid_unknown_fields=True):
    hash: str
    entry: Raw


class _Versioned(Struct):
    format: int = RECORD_FORMAT


_ENTRY_DECODER: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


class BrokenRecord(TripupError):
    """A record cannot be read, or fails the check of its hashes."""

    def __init__(self, path: Path, why: str) -> None:
        super().__init__(f"the record {path} is broken: {why}. Restore it from a copy; it cannot be trusted as it is.")


class JobRecord:
    """A job's record file and its entries, whose hashes are verified as they are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: list[Entry] = []
        self.events: list[Event] = []  # the entries that are not about single calls
        self.hashes: list[str] = []
        self.torn = False  # a kill cut its last line short, before anything had relied on it
        self._size = 0  # the bytes that have been read
        self.refresh()
        if not self.entries or not isinstance(self.entries[0], Opened):
            raise BrokenRecord(path, "it does not begin with a job")
        self.opened = self.entries[0]

    @classmethod
    def create(cls, folder: Path, opened: Opened) -> Self:
        """Creates the record of a new job. The file appears whole or not at all, and only its owner can read it."""
        draft = folder / f"{FILE}.new"
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            _write(file, _line("", opened))
        draft.rename(folder / FILE)
        for directory in (folder, *folder.parents[:3]):  # or a power cut could lose the new names
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        return cls(folder / FILE)

    @property
    def job(self) -> str:
        """The job's id."""
        return self.opened.job

    def all(self, kind: type[E]) -> list[E]:
        """Returns the events of one kind, in order."""
        return [event for event in self.events if isinstance(event, kind)]

    def refresh(self) -> None:
        """Reads what other processes have added."""
        if self.path.stat().st_size != self._size:
            with self._locked("rb", fcntl.LOCK_SH) as file:
                self._read_new_lines(file)

    def append(self, entry: Entry, only_if: Callable[[], bool] = lambda: True, *, durable: bool = True) -> bool:
        """Appends an entry, and returns whether it did. `only_if` is called under the lock, and may prevent it.

        Every entry survives a kill, and a durable one survives a power cut too.
        """
        with self._locked("r+b", fcntl.LOCK_EX) as file:
            self._read_new_lines(file)
            if not only_if():
                return False
            if self.torn:
                file.truncate(self._size)
            file.seek(self._size - 1)
            line = _line(self.hashes[-1], entry)
            if file.read(1) != b"\n":
                line = b"\n" + line
            _write(file, line, durable)
            self._read_new_lines(file)
        return True

    @contextmanager
    def _locked(self, mode: str, lock_type: int) -> Iterator[BinaryIO]:
        with self.path.open(mode) as file:
            fcntl.flock(file, lock_type)
            yield file  # type: ignore[misc]

    def _read_new_lines(self, file: BinaryIO) -> None:
        if os.fstat(file.fileno()).st_size < self._size:
            raise BrokenRecord(self.path, "its end was cut off")
        file.seek(self._size)
        self.torn = False
        for text in file:
            try:
                if text.strip():
                    self._verify_and_add(msgspec.json.decode(text, type=_Line))
            except (msgspec.DecodeError, UnicodeDecodeError):
                if text.endswith(b"\n"):
                    raise BrokenRecord(self.path, f"entry {len(self.entries) + 1} cannot be read") from None
                self.torn = True
                return
            self._size += len(text)

    def _verify_and_add(self, line: _Line) -> None:
        if not self.entries:
            found = msgspec.json.decode(line.entry, type=_Versioned).format
            refuse_newer(f"the record {self.path}", found, RECORD_FORMAT)
        previous_hash = self.hashes[-1] if self.hashes else ""
        if line.hash != _hash(previous_hash, bytes(line.entry)):
            raise BrokenRecord(self.path, f"entry {len(self.entries) + 1} was changed, or one before it was removed")
        entry = _ENTRY_DECODER.decode(line.entry)
        self.entries.append(entry)
        self.hashes.append(line.hash)
        if not isinstance(entry, Sent | Answered):
            self.events.append(entry)


def _hash(previous_hash: str, entry: bytes) -> str:
    return hashlib.sha256(previous_hash.encode() + entry).hexdigest()


def _line(previous_hash: str, entry: Entry) -> bytes:
    encoded = msgspec.json.encode(entry)
    return msgspec.json.encode(_Line(_hash(previous_hash, encoded), Raw(encoded))) + b"\n"


def _write(file: BinaryIO, line: bytes, durable: bool = True) -> None:
    file.write(line)
    file.flush()
    if durable:
        os.fsync(file.fileno())
