"""Keeps the last hash of a job's record in the catalog, and checks the record against it.

A hash chain reveals an edit, but not that its end was cut off.
"""

from pathlib import Path

from msgspec import Struct

from tripup.rescue.record import BrokenRecord, JobRecord
from tripup.store.catalog.store import Catalog

_KIND = "rescue"


class ChainHead(Struct):
    """The length of a record, and the hash of its last entry."""

    entries: int
    hash: str


def put(root: Path, record: JobRecord) -> None:
    """Stores the record's length and last hash, unless the catalog already knows of as many entries."""
    with Catalog.open(root) as catalog, catalog.database.writing():
        known = catalog.notes.get(_KIND, record.job, ChainHead)
        if known is None or known.entries < len(record.hashes):
            catalog.notes.put(_KIND, record.job, ChainHead(len(record.hashes), record.hashes[-1]))


def check(root: Path, record: JobRecord) -> None:
    """Raises BrokenRecord if the record is shorter than the catalog remembers, or was rewritten."""
    if not (root / ".tripup").is_dir():  # a copy, checked elsewhere
        return
    with Catalog.open(root) as catalog:
        known = catalog.notes.get(_KIND, record.job, ChainHead)
    if known is None:
        return
    record.refresh()
    if len(record.hashes) < known.entries:
        raise BrokenRecord(record.path, f"it has {len(record.hashes)} entries, and the catalog knew of {known.entries}")
    if record.hashes[known.entries - 1] != known.hash:
        raise BrokenRecord(record.path, "it was rewritten since the catalog noted its hash")
