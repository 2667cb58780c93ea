"""Reads the rows of a SQLite file, without touching it."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable

from tripup.sandbox.contents import is_file
from tripup.sandbox.rows import TableRows, Tables, row_text

COMPANIONS = ("-wal", "-journal", "-shm")  # the endings of the files that SQLite keeps beside a database
_HEADER = b"SQLite format 3\0"


def is_database(path: str | None) -> bool:
    """Returns whether the path is a file that begins with SQLite's header."""
    if not (path and is_file(path)):
        return False
    with open(path, "rb") as file:
        return file.read(len(_HEADER)) == _HEADER


def read_tables(path: str, find: Callable[[str], str | None]) -> Tables:
    """Returns the rows of each table. Raises sqlite3.Error for a damaged file.

    `find` gives where a path's content is, for the database and for its companions.
    """
    with tempfile.TemporaryDirectory(prefix="tripup-") as folder:
        # Opening a database replays its journal, and so writes: a copy is opened.
        for ending in ("", "-wal", "-journal"):
            source = find(path + ending)
            if source:
                shutil.copyfile(source, f"{folder}/copy{ending}")
        with contextlib.closing(sqlite3.connect(f"{folder}/copy")) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            # A virtual table needs its module, and keeps its rows in ordinary tables anyway.
            listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
            names = [name for (name,) in database.execute(listing) if not name.startswith("sqlite_")]
            return {name: _table(database, name) for name in names}


def _table(database: sqlite3.Connection, name: str) -> TableRows:
    key = database.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [name]).fetchall()
    quoted = name.replace('"', '""')
    cursor = database.execute(f'SELECT * FROM "{quoted}"')
    columns = [column[0] for column in cursor.description]
    rows = Counter(row_text(dict(zip(columns, row, strict=True))) for row in cursor)
    return TableRows([column for (column,) in key], rows)
