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
        before = self.before or {}
        after = self.after or {}
        if not after:
            return f"{self.table} lost {json.dumps(before, ensure_ascii=False)}"
        if not before:
            return f"{self.table} gained {json.dumps(after, ensure_ascii=False)}"
        edits = [f"{name} {before.get(name)} to {value}" for name, value in after.items() if before.get(name) != value]
        first_column = next(iter(before.values()))
        return f"{self.table} {first_column} went from {', '.join(edits)}"


class EndState(Struct, omit_defaults=True):
    """The rows that a run changed in its worlds, and the invariants that it broke."""

    changes: list[RowChange] = []
    broken: list[str] = []  # the invariants that no longer hold
