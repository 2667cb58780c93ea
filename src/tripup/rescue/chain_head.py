"""A chain shows a change, but not that its end was cut off. So its last hash is also kept in the catalog."""

from pathlib import Path

from msgspec import Struct

from tripup.rescue.record import BrokenRecord, JobRecord
from tripup.store.catalog.store import Catalog

_KIND = "rescue"


class ChainHead(Struct):
    entries: int
    hash: str


def put(root: Path, record: JobRecord) -> None:
    with Catalog.open(root) as catalog, catalog.database.writing():
        known = catalog.notes.get(_KIND, record.job, ChainHead)
        if known is None or known.entries < len(record.hashes):
            catalog.notes.put(_KIND, record.job, ChainHead(len(record.hashes), record.hashes[-1]))


def check(root: Path, record: JobRecord) -> None:
    """Raises BrokenRecord if the catalog knows another chain."""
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
