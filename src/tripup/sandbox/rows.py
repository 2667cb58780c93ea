"""Compares the rows of two states of a database."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from tripup.core.changes import Action, Change
from tripup.core.limits import MAX_CHANGED_LINES


@dataclass(frozen=True)
class TableRows:
    key: list[str] = field(default_factory=list)  # the columns of its primary key
    rows: Counter[str] = field(default_factory=Counter)  # each as a JSON object


Tables = Mapping[str, TableRows]


def row_text(row: Mapping[str, object]) -> str:
    return json.dumps(row, ensure_ascii=False, default=_blob)


def _blob(value: bytes) -> str:
    return f"<{len(value)} bytes, {hashlib.sha256(value).hexdigest()[:12]}>"


def row_changes(database: str, before: Tables, after: Tables) -> Iterator[Change]:
    for name in sorted({*before, *after}):
        old, new = before.get(name, TableRows()), after.get(name, TableRows())
        removed, added = list((old.rows - new.rows).elements()), list((new.rows - old.rows).elements())
        action: Action = "deleted" if name not in after else "changed" if name in before else "created"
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
