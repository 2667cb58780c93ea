"""Reads and writes the files in which an agent keeps its tokens."""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tripup.core.limits import MIB
from tripup.proxy.oauth.slots import Slot, slot_of
from tripup.sandbox import contents


@dataclass(frozen=True, eq=False)
class RunFiles:
    """The files of one run, which may differ from the user's."""

    written: Callable[[], Mapping[str, str]]  # by path: where the run's version is, if it may have written one
    users: Callable[[str], str]  # where the user's version of a path is at the moment


@dataclass(frozen=True)
class TokenPlace:
    """A place in a file at which the agent keeps a token."""

    path: str
    slot: Slot

    def read(self, files: RunFiles) -> str | None:
        """Returns the user's own token, or None if their file has no such place."""
        return self.slot.read(_text(files.users(self.path)))

    def write(self, token: str) -> None:
        """Puts a token in the real file, and leaves the rest of that as it is."""
        text = _text(self.path)
        if self.slot.read(text) not in (None, token):
            write_file(self.path, self.slot.write(text, token).encode(errors="surrogateescape"))


def small_file(path: str) -> bytes:
    """Returns what a file holds, or nothing if it cannot be read or is too large for a store of tokens."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= MIB:
            return Path(path).read_bytes()
    return b""


def _text(path: str) -> str:
    return small_file(path).decode(errors="surrogateescape")


def places_of(tokens: set[str], written: Mapping[str, str]) -> set[TokenPlace]:
    """Returns the places at which a run's files hold any of these tokens."""
    places = set()
    for path, source in written.items():
        text = _text(source)
        slots = (slot_of(text, token) for token in tokens if token in text)
        places |= {TokenPlace(path, slot) for slot in slots if slot}
    return places


def write_file(path: str, content: bytes) -> None:
    """Replaces a file at one stroke. It keeps its permissions, and a new one is for its owner alone."""
    path = os.path.realpath(path)
    with tempfile.NamedTemporaryFile() as draft:
        draft.write(content)
        draft.flush()
        if os.path.exists(path):
            os.chmod(draft.name, contents.mode_of(path))
        contents.replace(path, draft.name)


def replace_in_database(path: str, old: str, new: str) -> None:
    """Replaces a token in every text of a SQLite database."""
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.sql LIKE 'CREATE TABLE%'"
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for names in database.execute(columns).fetchall():
            table, column = ('"' + name.replace('"', '""') + '"' for name in names)
            holds_it = f"typeof({column}) = 'text' AND instr({column}, :old)"
            statement = f"UPDATE {table} SET {column} = replace({column}, :old, :new) WHERE {holds_it}"
            database.execute(statement, {"old": old, "new": new})
