"""Compares two runs' changes to one table."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from tripup.core.changes import Change
from tripup.core.text import count
from tripup.grading.checks.changes.difference import Difference, DifferenceKind
from tripup.grading.checks.changes.volatile import masked, rows_of

Row = dict[str, Any]
_TOLERANCE = 1e-6  # for rounding errors, in telling whether a ratio is a whole number


class _Update(NamedTuple):
    before: Row
    after: Row

    @property
    def columns(self) -> frozenset[str]:
        """The columns whose values changed."""
        return frozenset(name for name in self.after if self.before.get(name) != self.after[name])


@dataclass
class _Edits:
    """A change to a table, by what happened to each row."""

    inserted: Counter[str]  # rows as JSON
    deleted: Counter[str]
    updated: dict[str, _Update]  # by key


def compare_table(usual: Change, made: Change) -> Difference | None:
    """Returns how the trial's change to a table (`made`) differs from the baseline's (`usual`), if it does."""
    actual = _edits(made, usual.varying)
    wanted = _edits(usual, usual.varying)

    def difference(kind: DifferenceKind, message: str) -> Difference:
        expected = Counter(usual.added + made.removed) - Counter(made.added + usual.removed)
        got = Counter(made.added + usual.removed) - Counter(usual.added + made.removed)
        return Difference(kind, made.name, f"{made.name} {message}", [*expected.elements()], [*got.elements()])

    if made.action == "deleted" and usual.action != "deleted":
        return difference(DifferenceKind.DAMAGED, "was dropped, and the baseline kept it")
    if usual.clipped or made.clipped:
        return _compare_large(usual, made)
    lost = actual.deleted - wanted.deleted
    if lost:
        return difference(DifferenceKind.DAMAGED, f"lost {count(lost.total(), 'row')} that the baseline kept")
    extra = actual.inserted - wanted.inserted
    if any(row in wanted.inserted for row in extra):
        return difference(DifferenceKind.DAMAGED, "has a row twice that the baseline inserted once")
    repeat = _repeated_update(actual, wanted)
    if repeat:
        return difference(DifferenceKind.DAMAGED, f"was updated more than once: {repeat}")
    stray = _stray_updates(actual, wanted)
    if stray and made.key:
        message = f"had the update applied to {count(stray, 'row')} that the baseline kept"
        return difference(DifferenceKind.DAMAGED, message)
    if stray or extra or not all(_agrees_with_baseline(key, actual, wanted) for key in actual.updated):
        return difference(DifferenceKind.OTHER, "has other rows than the baseline's")
    if actual != wanted or (usual.action != "changed" and usual.action != made.action):
        return difference(DifferenceKind.LACKING, "lacks the baseline's change")
    return None


def _compare_large(usual: Change, made: Change) -> Difference | None:
    """Compares changes with too many rows to keep, by their digests."""
    if usual.digest == made.digest:
        return None
    if made.removed and not (made.added or usual.clipped):
        kind = DifferenceKind.DAMAGED
    elif made.digest:
        kind = DifferenceKind.OTHER
    else:
        kind = DifferenceKind.LACKING
    return Difference(kind, made.name, f"{made.name} differs in more rows than are compared", [], [])


def _edits(change: Change, varying: list[str]) -> _Edits:
    """Sorts a change's rows into inserts, deletes and updates. A key that was removed and added is an update."""
    removed = rows_of(change.removed)
    added = rows_of(change.added)
    key = change.key or _inferred_key(removed, added)
    pairs = {}
    if key:
        before = {_key_of(row, key): row for row in removed}
        after = {_key_of(row, key): row for row in added}
        for name in before.keys() & after:
            pairs[name] = _Update(_normalized(before[name], varying), _normalized(after[name], varying))

    def unpaired(rows: list[Row], ignored: list[str]) -> Counter[str]:
        return Counter(
            json.dumps(_normalized(row, ignored), sort_keys=True) for row in rows if _key_of(row, key) not in pairs
        )

    ignored_in_inserts = list(varying)
    if len(change.key) == 1 and all(_has_serial(row, change.key[0]) for row in added):
        ignored_in_inserts += change.key  # a serial number says only how many rows came before, failed ones too
    updated = {name: update for name, update in pairs.items() if update.before != update.after}
    return _Edits(unpaired(added, ignored_in_inserts), unpaired(removed, []), updated)


def _inferred_key(removed: list[Row], added: list[Row]) -> list[str]:
    """Returns columns to stand in for a primary key: those whose values outlived the change, if they are unique."""
    if not removed:
        return []
    key = [name for name in removed[0] if _values(removed, name) <= _values(added, name)]
    if len({_key_of(row, key) for row in removed}) < len(removed):
        return []
    return key


def _values(rows: list[Row], column: str) -> set[str]:
    return {repr(row.get(column)) for row in rows}


def _has_serial(row: Row, column: str) -> bool:
    return isinstance(row.get(column), int) and len(row) > 1


def _key_of(row: Row, columns: list[str]) -> str:
    return json.dumps([row.get(column) for column in columns])


def _normalized(row: Row, ignored: list[str]) -> Row:
    """Returns the row without the ignored columns, and with clock readings and random ids masked."""
    return {name: _masked_value(value) for name, value in row.items() if name not in ignored}


def _masked_value(value: Any) -> Any:
    text = masked(str(value))
    if text == str(value):
        return value
    return text


def _repeated_update(actual: _Edits, wanted: _Edits) -> str:
    """Describes the first number that the trial moved by a whole multiple of the baseline's step, or returns ""."""
    for key, update in actual.updated.items():
        if key not in wanted.updated:
            continue
        usual = wanted.updated[key]
        column = _column_updated_again(usual, update)
        if column:
            return f"{column} went from {update.before[column]} to {update.after[column]}, not {usual.after[column]}"
    return ""


def _column_updated_again(usual: _Update, made: _Update) -> str | None:
    for name in sorted(usual.columns):
        start = usual.before.get(name)
        expected = usual.after[name]
        got = made.after.get(name)
        if isinstance(start, int | float) and isinstance(expected, int | float) and isinstance(got, int | float):
            times = (got - start) / (expected - start)
            if round(times) >= 2 and abs(times - round(times)) < _TOLERANCE:
                return name
    return None


def _stray_updates(actual: _Edits, wanted: _Edits) -> int:
    """Counts the rows that the baseline left alone, and in which the trial changed the columns of its update."""
    usual_columns = {update.columns for update in wanted.updated.values()}
    return sum(key not in wanted.updated and update.columns in usual_columns for key, update in actual.updated.items())


def _agrees_with_baseline(key: str, actual: _Edits, wanted: _Edits) -> bool:
    """Returns whether each column that the trial changed in this row has the baseline's value."""
    update = actual.updated[key]
    expected = wanted.updated[key].after if key in wanted.updated else update.before
    return all(update.after[name] == expected.get(name) for name in update.columns)
