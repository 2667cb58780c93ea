"""Keeps the records of all files in a temporary database, so that each trace's can be had together in little memory."""

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from tripup.errors import TripupError

_SCHEMA = """
    PRAGMA cache_size = -256;  -- KiB; the system caches the rest
    CREATE TABLE groups (number INTEGER PRIMARY KEY, key TEXT UNIQUE);
    CREATE TABLE items (number INTEGER, item BLOB);
    CREATE INDEX items_by_group ON items (number);
    CREATE TABLE labels (label TEXT PRIMARY KEY, key TEXT) WITHOUT ROWID;
"""


class Spool:
    """Items in groups. The groups come back in the order in which each was first used."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add(self, key: str | None, item: Any) -> None:
        """Adds an item to the group with this key, or with no key to a group of its own."""
        execute = self._connection.execute
        found = execute("SELECT number FROM groups WHERE key = ?", (key,)).fetchone()
        number = found[0] if found else execute("INSERT INTO groups (key) VALUES (?)", (key,)).lastrowid
        execute("INSERT INTO items VALUES (?, ?)", (number, pickle.dumps(item)))

    def label(self, label: str, key: str) -> None:
        """Notes that a label stands for a group's key."""
        self._connection.execute("INSERT OR REPLACE INTO labels VALUES (?, ?)", (label, key))

    def labelled(self, label: str) -> str:
        """Returns the key that a label stands for, or ""."""
        found = self._connection.execute("SELECT key FROM labels WHERE label = ?", (label,)).fetchone()
        return found[0] if found else ""

    def groups(self) -> Iterator[list[Any]]:
        """Yields the items of each group."""
        rows = self._connection.execute("SELECT number, item FROM items ORDER BY number, rowid")
        for _, group in groupby(rows, key=lambda row: row[0]):
            yield [pickle.loads(item) for _, item in group]

    def __iter__(self) -> Iterator[Any]:
        for group in self.groups():
            yield from group


@contextmanager
def temporary_spool() -> Iterator[Spool]:
    """Gives an empty spool, whose file no other process can open and which is gone afterwards."""
    connection = sqlite3.connect("")
    try:
        connection.executescript(_SCHEMA)
        yield Spool(connection)
    except sqlite3.OperationalError as error:
        raise TripupError(f"cannot use a temporary file ({error}). Set TMPDIR to a folder with room.") from error
    finally:
        connection.close()
