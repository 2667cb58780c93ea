"""Aims the faults of a failing trial at the calls of a smaller one, in which calls have other numbers or are gone."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from tripup.core.calls import Call, History
from tripup.engine.explore.candidates import Candidate
from tripup.engine.explore.paths import CallSite, call_kind
from tripup.engine.explore.result import TrialResult
from tripup.faults.plan.schedule import calls_of
from tripup.faults.plan.spec import FaultSpec


class FiredFault(NamedTuple):
    """A fault, and the call of another trial that it is meant to hit."""

    spec: FaultSpec
    call: Call


def fired_faults(result: TrialResult) -> list[FiredFault]:
    """Returns the faults that fired in a trial, each with the first call that it hit."""
    history = result.history
    pairs = zip(result.case, history.faults, strict=True)
    return [FiredFault(spec, history.calls[record.step - 1]) for spec, record in pairs if record.step]


def without(
    faults: list[FiredFault], history: History, sites: dict[int, CallSite], removed: set[int]
) -> list[FiredFault]:
    """Leaves out the faults that fired at these steps. Their detours go too, so later calls get lower numbers."""
    kept = []
    for spec, hit in faults:
        steps_so_far = [call.step for call in calls_of(spec, history) if call.step <= hit.step]
        calls_removed = sum(step in sites and sites[step].opener in removed for step in steps_so_far)
        number = max(1, spec.call_number(0) - calls_removed)
        if hit.step not in removed:
            kept.append(FiredFault(replace(spec, at=number), hit))
    return kept


def reaimed(faults: list[FiredFault], history: History) -> list[FiredFault]:
    """Aims the first fault that missed its call anew, by what the agent really did. Empty if none can be."""
    last_hit = 0
    for index, ((spec, intended), record) in enumerate(zip(faults, history.faults, strict=True)):
        kind = call_kind(intended)
        if record.step and call_kind(history.calls[record.step - 1]) == kind:
            last_hit = record.step
            continue
        for number, call in enumerate(calls_of(spec, history), 1):
            if call.step > last_hit and call_kind(call) == kind and not call.fault:
                return with_fault(faults, index, FiredFault(replace(spec, at=number), intended))
        return []
    return []


def other_aims(spec: FaultSpec, history: History, kinds: Collection[str], baseline: History) -> Iterator[FiredFault]:
    """Yields the fault aimed at each call that it could hit after the last fault of this run.

    Those are the calls of its own target, and the calls of these `kinds`. A failure that it brings about anywhere else
    may look alike, but is another bug.
    """
    candidate = Candidate.of(spec)
    last_hit = max((record.step or 0 for record in history.faults), default=0)
    own_steps = {call.step for call in calls_of(spec, history)}
    for call in history.calls[last_hit:]:
        is_related = call.step in own_steps or call_kind(call) in kinds
        if call.fault or not is_related or not candidate.applies(call, baseline):
            continue
        moved = spec if call.step in own_steps else candidate.aimed_at(call)
        steps = [other.step for other in calls_of(moved, history)]
        if call.step in steps:
            yield FiredFault(replace(moved, at=steps.index(call.step) + 1), call)


def with_fault(faults: list[FiredFault], index: int, fault: FiredFault) -> list[FiredFault]:
    """Returns the faults with this one in place of that at `index`."""
    return [*faults[:index], fault, *faults[index + 1 :]]


def with_duration(faults: list[FiredFault], index: int, times: int | None) -> list[FiredFault]:
    """Returns the faults with the one at `index` made to fire this many times, or for good."""
    spec, call = faults[index]
    return with_fault(faults, index, FiredFault(replace(spec, times=times), call))
