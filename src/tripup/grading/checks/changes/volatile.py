"""Sets aside what differs between two runs that did the same job: clock readings, random ids and serial numbers."""

import json
import posixpath
import re
from collections import Counter
from typing import Any

from tripup.core.changes import Change

_VOLATILE = re.compile(
    r"\d{4}[-/]?\d\d[-/]?\d\d[T _-]\d\d[:-]?\d\d([:-]?\d\d([.,]\d+)?)?"  # a date and a time
    r"|\b\d\d:\d\d:\d\d([.,]\d+)?"
    r"|\b1[6-9]\d{8}(\d{3}){0,3}(\.\d+)?\b"  # a Unix time
    r"|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    re.IGNORECASE,
)


def masked(text: str, mark: str = "*") -> str:
    """Returns the text with a mark in place of each clock reading and UUID."""
    return _VOLATILE.sub(mark, text)


def identity(change: Change) -> tuple[str, str]:
    """Returns a key that is equal for two runs' changes to the same thing."""
    return change.kind, masked(change.name)


def folder_and_extension(change: Change) -> tuple[str, str]:
    """Returns a key that is equal for files that a program might have named at random."""
    return posixpath.dirname(masked(change.name)), posixpath.splitext(change.name)[1]


def rows_of(lines: list[str]) -> list[dict[str, Any]]:
    """Parses the lines of a change to a table, each of which is a row as JSON."""
    return [json.loads(line) for line in lines]


def mark_what_varies(first: list[Change], second: list[Change]) -> None:
    """Marks in the second run's changes what the first run's do not share. Both runs must have had no fault."""
    earlier = {identity(change): change for change in first}
    for change in second:
        other = earlier.get(identity(change))
        if other is None:
            change.varies = True
            change.renamed = change.kind == "file" and change.action == "created"
        elif change.kind == "rows":
            change.varying = _varying_columns(other, change)
        elif change.kind == "commit":
            change.varies = other.digest != change.digest
        else:
            change.varies = list(map(masked, other.added)) != list(map(masked, change.added))


def _varying_columns(one: Change, other: Change) -> list[str]:
    rows = rows_of(one.added)
    others = rows_of(other.added)
    if not others:
        return []

    def values(table: list[dict[str, Any]], column: str) -> Counter[str]:
        return Counter(repr(row.get(column)) for row in table)

    return [column for column in others[0] if values(rows, column) != values(others, column)]
