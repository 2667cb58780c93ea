"""The SQLite file: its schema, its migrations, and what to say when it cannot be used."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from tripup.errors import TripupError, refuse_newer

# Entry N takes a catalog from format N to N + 1. Never edit one that was released: add another.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, started REAL NOT NULL, build TEXT NOT NULL,
            finished INTEGER NOT NULL, owner TEXT NOT NULL, record BLOB NOT NULL)""",
        """CREATE TABLE scenarios (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, id TEXT NOT NULL,
            record BLOB NOT NULL, fingerprint BLOB NOT NULL, history BLOB, UNIQUE (run, id))""",
        """CREATE TABLE trials (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, position INTEGER NOT NULL,
            id TEXT NOT NULL, model TEXT NOT NULL, repeat INTEGER NOT NULL, passed INTEGER,
            record BLOB NOT NULL, history BLOB, UNIQUE (id, run, model, repeat))""",
        "CREATE INDEX trials_in_order ON trials (run, position)",
        """CREATE TABLE parts (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, hash TEXT NOT NULL, body BLOB NOT NULL,
            UNIQUE (run, hash))""",
        """CREATE TABLE notes (
            kind TEXT NOT NULL, key TEXT NOT NULL, format INTEGER NOT NULL, value BLOB NOT NULL, UNIQUE (kind, key))""",
    ),
]
_LOCK_TIMEOUT = 60.0  # seconds to wait for another run's write
_POLL_SECONDS = 0.02
_ROWS_PER_FETCH = 64
_PRIMARY_CODE = 0xFF  # masks an extended SQLite result code down to its primary code


def is_read_only(path: Path) -> bool:
    """Returns whether a catalog exists that this user cannot write. SQLite also writes its log beside the file."""
    return path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))


def _read_only_uri(path: Path) -> str:
    """Returns a URI that opens a catalog without making any file beside it."""
    has_log = Path(f"{path}-wal").exists()  # a run is writing, or was killed, and its trials are in the log
    return path.absolute().as_uri() + ("?mode=ro" if has_log else "?immutable=1")


class CatalogDatabase:
    """A connection to the catalog's file, which is created or migrated as it is opened, unless it is read-only."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_read_only = is_read_only(path)
        uri = _read_only_uri(path) if self._is_read_only else path.absolute().as_uri()
        with self.explaining_errors():
            self._connection = sqlite3.connect(
                uri, uri=True, timeout=_LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._connection.close()

    def rows(self, query: str, *values: Any) -> Iterator[Any]:
        """Yields the rows of a query, without holding them all in memory."""
        with self.explaining_errors():
            cursor = self._connection.execute(query, values)
            while batch := cursor.fetchmany(_ROWS_PER_FETCH):
                yield from batch

    def row(self, query: str, *values: Any) -> Any:
        """Returns the first row of a query, or None."""
        with self.explaining_errors():
            return self._connection.execute(query, values).fetchone()

    def check_writable(self) -> None:
        """Raises `TripupError` if the catalog can only be read."""
        if self._is_read_only:
            raise TripupError(f"the catalog {self.path} is read-only. Make it and its folder writable.")

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Runs the block as one transaction. Inside another such block, it joins that one."""
        self.check_writable()
        if self._connection.in_transaction:
            yield self._connection
            return
        with self.explaining_errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turns the errors that come of a full disk, a lock or a damaged file into a `TripupError`."""
        try:
            yield
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise  # a bug in tripup, not a state of the file
        except (sqlite3.DatabaseError, zlib.error, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self.unusable(error) from error

    def unusable(self, error: Exception) -> TripupError:
        """Returns the error that tells the user why the catalog cannot be used, and what to do."""
        code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return TripupError(
                f"cannot write the catalog {self.path}: the disk is full or failing ({error}). Finished trials are "
                "safe. Free some space (`tripup prune` removes old runs), then `tripup run --resume`."
            )
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return TripupError(f"another process holds the catalog {self.path} locked. Let it end, and try again.")
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
            return TripupError(f"cannot open the catalog {self.path} ({error}). Make it and its folder writable.")
        return TripupError(
            f"the catalog {self.path} is damaged ({error}). Move it aside, and tripup starts a new one; "
            "`tripup import` brings back any export. Recordings and accepted failures are not kept in it."
        )

    def _prepare(self) -> None:
        """Sets the connection's options, and applies the migrations that the file lacks."""
        found = self._format()
        if not self._is_read_only:
            self._use_write_ahead_log()
        # With that log, NORMAL loses nothing to a killed process, and a power cut cannot corrupt the file.
        self._connection.execute("PRAGMA synchronous = NORMAL")
        self._connection.execute("PRAGMA foreign_keys = ON")
        if found < len(MIGRATIONS):
            with self.writing() as connection:
                for migration in MIGRATIONS[self._format() :]:  # read again: another run may have got here first
                    for statement in migration:
                        connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _format(self) -> int:
        """Returns the file's format number, and refuses one that is newer than this version reads."""
        found: int = self.row("PRAGMA user_version")[0]
        refuse_newer(f"The catalog {self.path}", found, len(MIGRATIONS))
        return found

    def _use_write_ahead_log(self) -> None:
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:  # SQLite does not wait for this lock by itself
                is_busy = error.sqlite_errorcode & _PRIMARY_CODE == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)
