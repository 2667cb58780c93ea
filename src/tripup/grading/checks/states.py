"""Compares the state that a trial left in its worlds with the one that the baseline left."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from tripup.core.calls import History, Source
from tripup.core.end_state import Row, RowChange
from tripup.core.targets import general
from tripup.core.values import PATH_FIELD, canonical, json_or_text, leaves, significant
from tripup.grading.checks.base import Evidence

Volatile = dict[str, list[str]]


def _unpacked(row: Row | None) -> Any:
    """A column may hold JSON, with prose or a clock reading inside."""
    return row and {name: json_or_text(value) if isinstance(value, str) else value for name, value in row.items()}


def _fields(change: RowChange, volatile: Volatile) -> dict[str, Any]:
    return significant(_unpacked(change.after), [*change.generated, *volatile.get(change.table, ())])


def _only_in(ours: list[RowChange], theirs: list[RowChange], volatile: Volatile) -> Iterator[RowChange]:
    def signature(change: RowChange) -> str:
        return canonical([change.table, change.before, change.after is None, _fields(change, volatile)])

    left = Counter(map(signature, theirs))
    for change in ours:
        left[signature(change)] -= 1
        if left[signature(change)] < 0:
            yield change


def state_differences(evidence: Evidence) -> tuple[list[RowChange], list[RowChange]] | None:
    """The changes that only the baseline made, and those that only the trial made. None without a world."""
    ours, theirs = evidence.trial.end_state, evidence.baseline and evidence.baseline.end_state
    if ours is None or not theirs:
        return None
    volatile = evidence.rules.volatile_fields
    return list(_only_in(theirs.changes, ours.changes, volatile)), list(
        _only_in(ours.changes, theirs.changes, volatile)
    )


def learn_volatile(first: History, again: History, volatile: Volatile) -> None:
    """Two runs with no fault differ only in clock readings and random ids. Note where a world's writes hold them."""

    def pieces(history: History) -> list[tuple[str, dict[str, Any]]]:
        writes = [effect for effect in history.effects if history.calls[effect.step - 1].source is Source.WORLD]
        changes = history.end_state.changes if history.end_state else []
        return [
            *((general(one.target), {PATH_FIELD: one.target, **dict(leaves(one.arguments))}) for one in writes),
            *((change.table, _fields(change, {})) for change in changes),
        ]

    theirs = pieces(again)
    for scope, fields in pieces(first):
        differences = (
            [name for name, value in fields.items() if other.get(name) != value] for at, other in theirs if at == scope
        )
        if fewest := min(differences, key=len, default=[]):
            volatile[scope] = sorted({*volatile.get(scope, ()), *fewest})
