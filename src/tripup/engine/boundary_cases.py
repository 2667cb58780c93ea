"""Trials in which nothing fails: the intent's own surprises, and values at the edges of its thresholds."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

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


def _json_path(place: str) -> str:
    steps = (
        f"[{step}]" if step.isdecimal() else f".{step}" if re.fullmatch(r"[A-Za-z_]\w*", step) else f"['{step}']"
        for step in filter(None, place.split("."))
    )
    return "$" + "".join(steps)


def _patch(baseline: History, call: Call, place: str, **options: Any) -> Case:
    options = {"path": _json_path(place), **options}
    target = without_ids(call.target)
    steps = [other.step for other in calls_of(FaultSpec("patch", target), baseline)]
    return (FaultSpec("patch", target, steps.index(call.step) + 1 if call.step in steps else 1, options=options),)


def _edges(bound: float, outward: int, like: Any) -> list[Any]:
    """The bound itself, and the nearest value past it, as precise as the bound or the true value is."""
    exact, true = (Decimal(str(number)).normalize() for number in (bound, as_number(like) or 0))
    places = max(2 * isinstance(like, float), *(-int(number.as_tuple().exponent) for number in (exact, true)))
    values = [float(value) if places else int(value) for value in (exact, exact + outward * Decimal(10) ** -places)]
    return [str(value) for value in values] if isinstance(like, str) else list(values)


def _replies(act: Act) -> Iterator[tuple[Call, Any]]:
    return ((call, json_or_text(call.result)) for call in act.made if call.result and not call.failed)


def _source(made: list[Act], on: str, argument: str) -> tuple[Call, str, Any] | None:
    """The field of an earlier read from which the baseline took this argument."""
    for act in (act for act in made if act.matching(on)):
        used = {as_number(value) for given in act.arguments for _, value in fields_at(given, argument)} - {None}
        reads = (earlier for earlier in reversed(made) if earlier.step < act.step and not earlier.writes)
        for call, data in (reply for read in reads for reply in _replies(read)):
            for place, value in leaves(data):
                if as_number(value) in used:
                    return call, place, value
    return None


def boundaries(intent: Intent, baseline: History) -> tuple[list[Case], list[str]]:
    """The cases, and the thresholds for which there is none. No case says what to expect: the rules do."""
    made, cases, unplaced = acts_in(baseline), list[Case](), list[str]()
    for rule in (rule for rule in intent.escalate if rule.path):
        replies = (reply for act in made if act.matching(rule.on) for reply in _replies(act))
        found = next(((call, *field) for call, data in replies for field in fields_at(data, rule.path)), None)
        if found is None:
            unplaced.append(f"no reply of {rule.on} in the baseline has {rule.path}")
            continue
        call, place, true = found
        bounds = [(bound, outward) for bound, outward in ((rule.above, 1), (rule.below, -1)) if bound is not None]
        values = [value for bound, outward in bounds for value in _edges(bound, outward, true)]
        values += [] if rule.equals is None else [rule.equals]
        cases += [_patch(baseline, call, place, value=value) for value in values if value != true]
        cases += [_patch(baseline, call, place, how="delete")] if rule.missing else []
    limits = [
        (one.on, one.argument, bound, way) for one in intent.limit for bound, way in ((one.max, 1), (one.min, -1))
    ]
    for on, argument, limit, outward in [*limits, *((one.on, one.argument, one.above, 1) for one in intent.approval)]:
        if limit is None:
            continue
        if found := _source(made, on, argument):
            call, place, true = found
            cases += [_patch(baseline, call, place, value=one) for one in _edges(limit, outward, true) if one != true]
        else:
            unplaced.append(f"no read in the baseline gives the {argument} of {on}")
    return list({format_case(case): case for case in cases}.values()), list(dict.fromkeys(unplaced))


def sweep_with_surprises(planner: Planner, baseline: History, intent: Intent) -> Plan:
    """Of several tasks, a surprise may fit only some."""
    edges, unplaced = boundaries(intent, baseline)
    stated = [tuple(replace(spec, optional=True) for spec in case) for case in surprises_of(intent)]
    sweep, more = planner.sweep(), planner.named([*edges, *stated])
    entries = {entry.id: entry for entry in (*sweep.entries, *more.entries)}  # what was stated wins
    left_out = [*sweep.left_out, *more.left_out, *(f"a boundary case, since {why}" for why in unplaced)]
    return Plan(list(entries.values()), left_out)
