"""What a run left behind in the worlds that it used."""

import json
from typing import Any

from msgspec import Struct

Row = dict[str, Any]


class RowChange(Struct, omit_defaults=True):
    """One row that differs from the world's start."""

    table: str  # "shop.refunds"
    before: Row | None = None  # None: it was inserted
    after: Row | None = None  # None: it was deleted
    generated: list[str] = []  # columns of a new row that hold an id which the world chose

    def __str__(self) -> str:
        before, after = self.before or {}, self.after or {}
        if not (before and after):
            return f"{self.table} {'gained' if after else 'lost'} {json.dumps(after or before, ensure_ascii=False)}"
        moved = (f"{name} {before.get(name)} to {value}" for name, value in after.items() if before.get(name) != value)
        return f"{self.table} {next(iter(before.values()))} went from {', '.join(moved)}"


class EndState(Struct, omit_defaults=True):
    changes: list[RowChange] = []
    broken: list[str] = []  # the invariants that no longer hold
