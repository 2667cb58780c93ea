"""Small records that outlive a run, such as a reviewer's decision. They are exported, and never pruned."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from tripup.errors import refuse_newer
from tripup.store.catalog.database import CatalogDatabase
from tripup.store.catalog.packing import encode

T = TypeVar("T")


class NoteStore:
    """One JSON value per (kind, key). Each kind's owner numbers its formats, and reads all up to `format`."""

    def __init__(self, database: CatalogDatabase) -> None:
        self._database = database

    def put(self, kind: str, key: str, value: Any, *, format: int = 1, replace: bool = True) -> None:
        with self._database.writing() as connection:
            connection.execute(
                f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO notes VALUES (?, ?, ?, ?)",
                (kind, key, format, encode(value)),
            )

    def get(self, kind: str, key: str, type: type[T], *, format: int = 1) -> T | None:
        found = self._database.row("SELECT format, value FROM notes WHERE kind = ? AND key = ?", kind, key)
        return self._read(kind, found[0], found[1], type, format) if found else None

    def all(self, kind: str, type: type[T], *, format: int = 1) -> dict[str, T]:
        rows = self._database.rows("SELECT key, format, value FROM notes WHERE kind = ? ORDER BY rowid", kind)
        return {key: self._read(kind, found, value, type, format) for key, found, value in rows}

    def remove(self, kind: str, key: str) -> None:
        with self._database.writing() as connection:
            connection.execute("DELETE FROM notes WHERE kind = ? AND key = ?", (kind, key))

    def raw(self) -> Iterator[tuple[str, str, int, bytes]]:
        """Every note as (kind, key, format, JSON)."""
        return self._database.rows("SELECT kind, key, format, value FROM notes ORDER BY rowid")

    def _read(self, kind: str, found: int, value: bytes, type: type[T], supported: int) -> T:
        refuse_newer(f"A {kind} note in the catalog", found, supported)
        with self._database.explained():
            return msgspec.json.decode(value, type=type)
