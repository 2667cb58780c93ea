"""Compares the state that a trial left in its worlds with the one that the baseline left."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from tripup.core.calls import History, Source
from tripup.core.end_state import Row, RowChange
from tripup.core.targets import without_ids
from tripup.core.values import PATH_FIELD, canonical, json_or_text, leaves, significant_values
from tripup.grading.checks.base import Evidence

Volatile = dict[str, list[str]]  # by table or target: the fields that differ in each run


def _with_json_parsed(row: Row | None) -> Any:
    """Returns the row with any JSON in its columns parsed, since that may have prose or a clock reading inside."""
    if not row:
        return row
    return {name: json_or_text(value) if isinstance(value, str) else value for name, value in row.items()}


def _significant_fields(change: RowChange, volatile: Volatile) -> dict[str, Any]:
    return significant_values(_with_json_parsed(change.after), [*change.generated, *volatile.get(change.table, ())])


def _only_in(changes: list[RowChange], others: list[RowChange], volatile: Volatile) -> Iterator[RowChange]:
    """Yields the changes that have no match among the others. Each of the others can match only one."""

    def signature(change: RowChange) -> str:
        return canonical([change.table, change.before, change.after is None, _significant_fields(change, volatile)])

    unmatched = Counter(map(signature, others))
    for change in changes:
        key = signature(change)
        unmatched[key] -= 1
        if unmatched[key] < 0:
            yield change


def state_differences(evidence: Evidence) -> tuple[list[RowChange], list[RowChange]] | None:
    """Returns the changes that only the baseline made, and those that only the trial made. None without a world."""
    if evidence.trial.end_state is None or evidence.baseline is None or evidence.baseline.end_state is None:
        return None
    made = evidence.trial.end_state.changes
    usual = evidence.baseline.end_state.changes
    volatile = evidence.rules.volatile_fields
    lacking = list(_only_in(usual, made, volatile))
    extra = list(_only_in(made, usual, volatile))
    return lacking, extra


def learn_volatile(first: History, again: History, volatile: Volatile) -> None:
    """Adds to `volatile` the fields of a world's writes and rows that differ between two runs with no fault.

    Such runs differ only in clock readings and random ids.
    """
    others = _world_records(again)
    for name, fields in _world_records(first):
        differences = [_differing_fields(fields, other) for other_name, other in others if other_name == name]
        fewest = min(differences, key=len, default=[])  # the closest record is taken to be the same one
        if fewest:
            volatile[name] = sorted({*volatile.get(name, ()), *fewest})


def _world_records(history: History) -> list[tuple[str, dict[str, Any]]]:
    """Returns the fields of each write to a world, with its target, and those of each changed row, with its table."""
    records = []
    for effect in history.effects:
        if history.calls[effect.step - 1].source is Source.WORLD:
            records.append((without_ids(effect.target), {PATH_FIELD: effect.target, **dict(leaves(effect.arguments))}))
    if history.end_state:
        records += [(change.table, _significant_fields(change, {})) for change in history.end_state.changes]
    return records


def _differing_fields(fields: dict[str, Any], other: dict[str, Any]) -> list[str]:
    return [name for name, value in fields.items() if other.get(name) != value]
