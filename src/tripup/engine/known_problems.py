"""Adds one case of each problem that a project already knows of to a quick plan."""

from collections.abc import Iterator
from dataclasses import replace

from tripup.core.verdicts import FailedCase
from tripup.errors import TripupError
from tripup.faults.plan.planner import Plan, PlanEntry, Planner
from tripup.faults.plan.spec import parse_case


def with_known_problems(plan: Plan, planner: Planner, problems: list[list[FailedCase]]) -> Plan:
    """Returns the plan with the cheapest case of each problem that it has no case of. Those cases run first."""
    planned = {entry.id for entry in plan.entries}
    missing = [cases for cases in problems if planned.isdisjoint(case.id for case in cases)]
    if not missing:
        return plan
    possible = {entry.id: entry for entry in planner.every_trial()}
    added = {}
    for cases in missing:
        entries = [possible[case.id] for case in cases if case.id in possible] or list(_named(planner, cases))
        if entries:
            cheapest = min(entries, key=lambda entry: entry.estimate.calls)
            added[cheapest.id] = replace(cheapest, rank=0)
    return Plan([*plan.entries, *added.values()], plan.left_out)


def _named(planner: Planner, cases: list[FailedCase]) -> Iterator[PlanEntry]:
    """Yields the trial of each case that was named by hand or found by a search, if it belongs to this scenario."""
    for case in cases:
        try:
            entries = planner.named([parse_case(case.spec)]).entries
        except TripupError:  # it names a fault or an agent that is gone
            continue
        yield from (entry for entry in entries if entry.id == case.id)
