"""Compares the rows of two states of a database."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from tripup.core.changes import Change
from tripup.core.limits import MAX_CHANGED_LINES
from tripup.sandbox.contents import action_of


@dataclass(frozen=True)
class TableRows:
    """The rows of one table, in no order."""

    key: list[str] = field(default_factory=list)  # the columns of its primary key
    rows: Counter[str] = field(default_factory=Counter)  # each as a JSON object


Tables = Mapping[str, TableRows]  # by name


def row_text(row: Mapping[str, object]) -> str:
    """Returns a row as a JSON object, with each blob given by its size and hash."""
    return json.dumps(row, ensure_ascii=False, default=_blob)


def _blob(value: bytes) -> str:
    return f"<{len(value)} bytes, {hashlib.sha256(value).hexdigest()[:12]}>"


def row_changes(database: str, before: Tables, after: Tables) -> Iterator[Change]:
    """Yields a change for each table that was created or dropped, or whose rows differ."""
    for name in sorted({*before, *after}):
        old = before.get(name, TableRows())
        new = after.get(name, TableRows())
        removed = list((old.rows - new.rows).elements())
        added = list((new.rows - old.rows).elements())
        action = action_of(existed=name in before, exists=name in after)
        if removed or added or action != "changed":
            yield Change(
                "rows",
                f"{database}: {name}",
                action,
                removed[:MAX_CHANGED_LINES],
                added[:MAX_CHANGED_LINES],
                digest=hashlib.sha256("\n".join(sorted(new.rows.elements())).encode()).hexdigest()[:32],
                key=new.key or old.key,
                clipped=max(len(removed), len(added)) > MAX_CHANGED_LINES,
            )
