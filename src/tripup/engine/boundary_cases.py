"""Plans trials in which no call fails, but a reply holds a value at the edge of one of the intent's thresholds."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.structs import replace

from tripup.config.intent import Intent
from tripup.config.load import surprises_of
from tripup.core.calls import Call, History
from tripup.core.targets import without_ids
from tripup.core.values import json_or_text, leaves
from tripup.faults.plan.planner import Plan, Planner
from tripup.faults.plan.schedule import calls_of
from tripup.faults.plan.spec import Case, FaultSpec, format_case
from tripup.grading.checks.intent.acts import Act, acts_in, as_number, fields_at

_ABOVE = 1  # the direction in which a value passes a bound
_BELOW = -1
_FLOAT_PLACES = 2  # a float is taken to have at least this many decimal places, as money does


class _Field(NamedTuple):
    """A field in the reply to one of the baseline's calls."""

    call: Call
    place: str  # its keys and indexes, joined by dots
    value: Any


def sweep_with_surprises(planner: Planner, baseline: History, intent: Intent) -> Plan:
    """Plans the sweep, the boundary cases, and the cases that the config states under `[[intent.surprise]]`."""
    edges, unplaced = boundaries(intent, baseline)
    stated = [_optional(case) for case in surprises_of(intent)]  # of several tasks, one may fit only some
    sweep = planner.sweep()
    more = planner.named([*edges, *stated])
    entries = {entry.id: entry for entry in (*sweep.entries, *more.entries)}  # what was stated wins
    left_out = [*sweep.left_out, *more.left_out, *(f"a boundary case, since {why}" for why in unplaced)]
    return Plan(list(entries.values()), left_out)


def boundaries(intent: Intent, baseline: History) -> tuple[list[Case], list[str]]:
    """Returns the cases at the edges of the intent's thresholds, and why some thresholds have none.

    No case says what to expect: the rules do.
    """
    acts = acts_in(baseline)
    cases: list[Case] = []
    unplaced = []
    for rule in intent.escalate:
        if not rule.path:
            continue
        field = _field_in_reply(acts, rule.on, rule.path)
        if field is None:
            unplaced.append(f"no reply of {rule.on} in the baseline has {rule.path}")
            continue
        values = [*_edges(rule.above, _ABOVE, field.value), *_edges(rule.below, _BELOW, field.value)]
        if rule.equals is not None:
            values.append(rule.equals)
        cases += _patches(baseline, field, values)
        if rule.missing:
            cases.append(_patch(baseline, field, how="delete"))
    for on, argument, bound, direction in _argument_bounds(intent):
        if bound is None:
            continue
        field = _source_of_argument(acts, on, argument)
        if field is None:
            unplaced.append(f"no read in the baseline gives the {argument} of {on}")
        else:
            cases += _patches(baseline, field, _edges(bound, direction, field.value))
    return list({format_case(case): case for case in cases}.values()), list(dict.fromkeys(unplaced))


def _optional(case: Case) -> Case:
    return tuple(replace(spec, optional=True) for spec in case)


def _argument_bounds(intent: Intent) -> Iterator[tuple[str, str, float | None, int]]:
    """Yields the target, argument, bound and direction of each threshold that the intent may set on an argument."""
    for limit in intent.limit:
        yield limit.on, limit.argument, limit.max, _ABOVE
        yield limit.on, limit.argument, limit.min, _BELOW
    for approval in intent.approval:
        yield approval.on, approval.argument, approval.above, _ABOVE


def _edges(bound: float | None, direction: int, true_value: Any) -> list[Any]:
    """Returns the bound, if any, and the nearest value past it, as precise as the bound or the true value is."""
    if bound is None:
        return []
    exact = Decimal(str(bound)).normalize()
    true_number = Decimal(str(as_number(true_value) or 0)).normalize()
    fewest_places = _FLOAT_PLACES if isinstance(true_value, float) else 0
    places = max(fewest_places, _decimal_places(exact), _decimal_places(true_number))
    just_past = exact + direction * Decimal(10) ** -places
    values = [float(value) if places else int(value) for value in (exact, just_past)]
    if isinstance(true_value, str):
        return [str(value) for value in values]
    return values


def _decimal_places(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def _replies(acts: Iterable[Act]) -> Iterator[tuple[Call, Any]]:
    """Yields each call of these acts that succeeded, with its parsed result."""
    for act in acts:
        for call in act.made:
            if call.result and not call.failed:
                yield call, json_or_text(call.result)


def _field_in_reply(acts: list[Act], on: str, path: str) -> _Field | None:
    """Returns the first field at this path in a reply of the target `on`."""
    for call, data in _replies(act for act in acts if act.matching(on)):
        for place, value in fields_at(data, path):
            return _Field(call, place, value)
    return None


def _source_of_argument(acts: list[Act], on: str, argument: str) -> _Field | None:
    """Returns the field of an earlier read from which the baseline took this argument of the target `on`."""
    for act in acts:
        if not act.matching(on):
            continue
        used = {as_number(value) for given in act.arguments for _, value in fields_at(given, argument)} - {None}
        reads = [earlier for earlier in reversed(acts) if earlier.step < act.step and not earlier.writes]
        for call, data in _replies(reads):
            for place, value in leaves(data):
                if as_number(value) in used:
                    return _Field(call, place, value)
    return None


def _patches(baseline: History, field: _Field, values: list[Any]) -> list[Case]:
    """Returns a case that sets the field to each of these values, but for the one that it already has."""
    return [_patch(baseline, field, value=value) for value in values if value != field.value]


def _patch(baseline: History, field: _Field, **options: Any) -> Case:
    target = without_ids(field.call.target)
    steps = [call.step for call in calls_of(FaultSpec("patch", target), baseline)]
    number = steps.index(field.call.step) + 1 if field.call.step in steps else 1
    return (FaultSpec("patch", target, number, options={"path": _json_path(field.place), **options}),)


def _json_path(place: str) -> str:
    path = "$"
    for key in filter(None, place.split(".")):
        if key.isdecimal():
            path += f"[{key}]"
        elif re.fullmatch(r"[A-Za-z_]\w*", key):
            path += f".{key}"
        else:
            path += f"['{key}']"
    return path
