"""Small records that outlive a run, such as a reviewer's decision. They are exported, and never pruned."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from tripup.errors import refuse_newer
from tripup.store.catalog.database import CatalogDatabase
from tripup.store.catalog.packing import encode

T = TypeVar("T")


class NoteStore:
    """A table of JSON values, one for each kind and key.

    The code that owns a kind numbers its formats, and reads every format up to the `format` that it passes.
    """

    def __init__(self, database: CatalogDatabase) -> None:
        self._database = database

    def put(self, kind: str, key: str, value: Any, *, format: int = 1, replace: bool = True) -> None:
        """Stores a note. Without `replace`, a note that is already there stays as it is."""
        on_conflict = "REPLACE" if replace else "IGNORE"
        with self._database.writing() as connection:
            connection.execute(
                f"INSERT OR {on_conflict} INTO notes VALUES (?, ?, ?, ?)",
                (kind, key, format, encode(value)),
            )

    def get(self, kind: str, key: str, type: type[T], *, format: int = 1) -> T | None:
        """Returns a note, decoded as `type`, or None if there is none."""
        found = self._database.row("SELECT format, value FROM notes WHERE kind = ? AND key = ?", kind, key)
        if not found:
            return None
        stored_format, value = found
        return self._read(kind, stored_format, value, type, format)

    def all(self, kind: str, type: type[T], *, format: int = 1) -> dict[str, T]:
        """Returns every note of one kind by its key, in the order in which they were stored."""
        rows = self._database.rows("SELECT key, format, value FROM notes WHERE kind = ? ORDER BY rowid", kind)
        return {key: self._read(kind, stored_format, value, type, format) for key, stored_format, value in rows}

    def remove(self, kind: str, key: str) -> None:
        with self._database.writing() as connection:
            connection.execute("DELETE FROM notes WHERE kind = ? AND key = ?", (kind, key))

    def raw(self) -> Iterator[tuple[str, str, int, bytes]]:
        """Yields every note, undecoded, as (kind, key, format, JSON)."""
        return self._database.rows("SELECT kind, key, format, value FROM notes ORDER BY rowid")

    def _read(self, kind: str, stored_format: int, value: bytes, type: type[T], supported: int) -> T:
        refuse_newer(f"A {kind} note in the catalog", stored_format, supported)
        with self._database.explaining_errors():
            return msgspec.json.decode(value, type=type)
