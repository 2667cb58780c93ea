"""Compares two runs' changes to one table."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from tripup.core.changes import Change
from tripup.core.text import count
from tripup.grading.checks.changes.difference import Difference, Standing
from tripup.grading.checks.changes.volatile import masked, rows_of

Row = dict[str, Any]


@dataclass
class _Edits:
    """A change to a table, by what happened to each row."""

    inserted: Counter[str]
    deleted: Counter[str]
    updated: dict[str, tuple[Row, Row]]  # by key: before and after


def compare_table(usual: Change, made: Change) -> Difference | None:
    ours, theirs = _edits(made, usual.varying), _edits(usual, usual.varying)

    def found(standing: Standing, message: str) -> Difference:
        expected = Counter(usual.added + made.removed) - Counter(made.added + usual.removed)
        got = Counter(made.added + usual.removed) - Counter(usual.added + made.removed)
        return Difference(standing, made.name, f"{made.name} {message}", [*expected.elements()], [*got.elements()])

    if made.action == "deleted" and usual.action != "deleted":
        return found(Standing.DAMAGED, "was dropped, and the baseline kept it")
    if usual.clipped or made.clipped:
        return _compare_large(usual, made)
    if lost := ours.deleted - theirs.deleted:
        return found(Standing.DAMAGED, f"lost {count(lost.total(), 'row')} that the baseline kept")
    if any(row in theirs.inserted for row in ours.inserted - theirs.inserted):
        return found(Standing.DAMAGED, "has a row twice that the baseline inserted once")
    for key, update in ours.updated.items():
        if key in theirs.updated and (column := _applied_again(theirs.updated[key], update)):
            was, right, now = update[0][column], theirs.updated[key][1][column], update[1][column]
            return found(
                Standing.DAMAGED, f"was updated more than once: {column} went from {was} to {now}, not {right}"
            )
    columns = {frozenset(_changed(*update)) for update in theirs.updated.values()}
    spread = [key for key, update in ours.updated.items() if key not in theirs.updated and _changed(*update) in columns]
    if spread and made.key:
        return found(Standing.DAMAGED, f"had the update applied to {count(len(spread), 'row')} that the baseline kept")
    if spread or ours.inserted - theirs.inserted or not all(_is_part(key, ours, theirs) for key in ours.updated):
        return found(Standing.OTHER, "has other rows than the baseline's")
    if ours != theirs or (usual.action != "changed" and usual.action != made.action):
        return found(Standing.LACKING, "lacks the baseline's change")
    return None


def _compare_large(usual: Change, made: Change) -> Difference | None:
    if usual.digest == made.digest:
        return None
    standing = Standing.OTHER if made.digest else Standing.LACKING
    if made.removed and not (made.added or usual.clipped):
        standing = Standing.DAMAGED
    return Difference(standing, made.name, f"{made.name} differs in more rows than are compared", [], [])


def _edits(change: Change, varying: list[str]) -> _Edits:
    removed, added = rows_of(change.removed), rows_of(change.added)
    key = change.key or _steady_columns(removed, added)
    before = {_text(row, key): row for row in removed} if key else {}
    after = {_text(row, key): row for row in added} if key else {}
    pairs = {name: (_shown(before[name], varying), _shown(after[name], varying)) for name in before.keys() & after}

    def unpaired(rows: list[Row], left_out: list[str]) -> Counter[str]:
        return Counter(
            json.dumps(_shown(row, left_out), sort_keys=True) for row in rows if _text(row, key) not in pairs
        )

    # A serial number says only how many rows came before, failed ones too.
    serial = change.key if len(change.key) == 1 and all(_has_serial(row, change.key[0]) for row in added) else []
    updated = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    return _Edits(unpaired(added, [*varying, *serial]), unpaired(removed, []), updated)


def _steady_columns(removed: list[Row], added: list[Row]) -> list[str]:
    """Stands in for a missing primary key: the columns whose values outlived the change, if they tell rows apart."""
    key = [name for name in (removed[0] if removed else ()) if _values(removed, name) <= _values(added, name)]
    return key if len({_text(row, key) for row in removed}) == len(removed) else []


def _values(rows: list[Row], column: str) -> set[str]:
    return {repr(row.get(column)) for row in rows}


def _has_serial(row: Row, column: str) -> bool:
    return isinstance(row.get(column), int) and len(row) > 1


def _text(row: Row, columns: list[str]) -> str:
    return json.dumps([row.get(column) for column in columns])


def _shown(row: Row, left_out: list[str]) -> Row:
    """Without the columns that vary, and with clock readings masked."""
    kept = {name: value for name, value in row.items() if name not in left_out}
    return {name: _without_readings(value) for name, value in kept.items()}


def _without_readings(value: Any) -> Any:
    return masked(str(value)) if masked(str(value)) != str(value) else value


def _changed(before: Row, after: Row) -> frozenset[str]:
    return frozenset(name for name in after if before.get(name) != after[name])


def _applied_again(usual: tuple[Row, Row], made: tuple[Row, Row]) -> str | None:
    """The column whose number moved by a whole multiple of the baseline's step."""
    for name in _changed(*usual):
        start, right, now = usual[0].get(name), usual[1][name], made[1].get(name)
        if isinstance(start, int | float) and isinstance(right, int | float) and isinstance(now, int | float):
            times = (now - start) / (right - start)
            if round(times) >= 2 and abs(times - round(times)) < 1e-6:
                return name
    return None


def _is_part(key: str, ours: _Edits, theirs: _Edits) -> bool:
    """Whether each column that the trial changed in this row has the baseline's value."""
    before, after = ours.updated[key]
    right = theirs.updated[key][1] if key in theirs.updated else before
    return all(after[name] == right.get(name) for name in _changed(before, after))
