"""Which call each of a trial's faults hits."""

from collections import defaultdict, deque
from collections.abc import Sequence
from random import Random

from tripup.core.calls import Call, FaultRecord, History, Seam
from tripup.core.targets import fits, names, plain
from tripup.faults.actions import Action
from tripup.faults.base import Hit
from tripup.faults.plan.spec import Case, FaultSpec

_RECENT = 64  # calls that a schedule remembers; a proxy may run for months
_AWAITED = (Seam.MODEL, Seam.HTTP, Seam.MCP, Seam.LISTING, Seam.PYTHON)  # the others are seen after the fact


def aims_at(spec: FaultSpec, call: Call) -> bool:
    """Whether the call counts as one of the spec's target."""
    if spec.agent is not None and spec.agent != call.agent:
        return False
    fault = spec.fault
    if Seam.PROCESS in fault.seams:  # the process can be hit during any call that passes the proxy
        if call.seam not in _AWAITED:
            return False
        if spec.on == "agent":
            return True
    elif call.seam not in fault.seams or (fault.narrow and call.carried_by):
        return False
    if spec.on is None or names(spec.on, call):
        return True
    # A fault that needs a wire reaches a function tool through the calls that the tool makes.
    needs_a_wire = Seam.FUNCTION not in fault.seams or fault.narrow is not None
    return bool(call.tool) and call.is_tool and needs_a_wire and fits(spec.on, f"tool:{call.tool}")


def calls_of(spec: FaultSpec, history: History | None) -> list[Call]:
    """The baseline's calls of a target. A tool seen both in the model's traffic and on a wire counts once."""
    calls = [call for call in history.calls if aims_at(spec, call)] if history else []
    on_a_wire = {call.step for call in calls if call.seam is not Seam.MODEL}
    return [call for call in calls if not on_a_wire.intersection(call.carried_by)]


def describe(spec: FaultSpec, number: int, total: int, action: Action | None) -> str:
    place = f"{plain(spec.on or 'any')} call {number}" + (f" of {total}" if total >= number else "")
    place += f" by {spec.agent}" if spec.agent else ""
    lasting = {1: "", None: "and every later one"}.get(spec.times, f"{spec.times} in a row")
    return ", ".join(filter(None, [place, action.detail if action else "", lasting]))


class Armed:
    """One fault of a trial, counting the calls of its target."""

    def __init__(self, spec: FaultSpec, baseline: History | None, seed: int, recent: Sequence[Call] = ()) -> None:
        self.spec, self._baseline, self._seed, self._recent = spec, baseline, seed, recent
        known = calls_of(spec, baseline)
        self._total = len(known)
        self._numbers: dict[str, deque[int]] = defaultdict(deque)
        for number, call in enumerate(known, 1):
            self._numbers[call.key].append(number)
        self._taken: set[int] = set()  # the numbers above the lowest that is free
        self._lowest_free = 1
        self.counted: deque[int] = deque(maxlen=16 * _RECENT)  # steps
        self.declined = 0  # calls that were due, and that the fault did not apply to
        self.record = FaultRecord(
            spec.name,
            spec.on or "*",
            spec.call_number(self._total),
            0,
            spec.times,
            spec.options,
            family=spec.fault.family,
        )
        self.record.where = describe(spec, self.record.at, self._total, None)

    def is_due(self, call: Call, by_arrival: bool) -> bool:
        """Count the call. It takes its number in the baseline, so that parallel calls may arrive in any order."""
        self.counted.append(call.step)
        known = None if by_arrival else self._numbers.get(call.key)
        while known and (known[0] < self._lowest_free or known[0] in self._taken):
            known.popleft()
        number = known.popleft() if known else self._lowest_free
        self._taken.add(number)
        while self._lowest_free in self._taken:
            self._taken.remove(self._lowest_free)
            self._lowest_free += 1
        at, times, fired = self.record.at, self.spec.times, self.record.fired
        if times is None:
            return number >= at
        # With no `at`, it waits for the first call that it applies to.
        return fired < times and (number == at or (number > at and (fired > 0 or self.spec.at is None)))

    def apply(self, call: Call) -> Action | None:
        random = Random(f"{self._seed} {self.spec.name} {self.record.at}")
        fault = self.spec.fault
        action = fault.apply(Hit(call, self.spec.settings, random, self._baseline, recent=self._recent))
        if action is None:
            self.declined += 1
            return None
        call.fault = fault.name
        call.undetectable = fault.undetectable if action.undetectable is None else action.undetectable
        self.record.fired += 1
        if self.record.step is None:
            self.record.step = call.step
            self.record.where = describe(self.spec, self.record.at, self._total, action)
        return action


class Schedule:
    def __init__(self, case: Case = (), baseline: History | None = None, seed: int = 0) -> None:
        self._recent: deque[Call] = deque(maxlen=_RECENT if case else 0)
        self._armed = [Armed(spec, baseline, seed, self._recent) for spec in case]

    @property
    def records(self) -> list[FaultRecord]:
        return [armed.record for armed in self._armed]

    @property
    def may_fire(self) -> bool:
        return bool(self._armed)

    @property
    def has_fired(self) -> bool:
        return any(armed.record.fired for armed in self._armed)

    def due(self, call: Call, carried_by_wire: frozenset[int] = frozenset()) -> Armed | None:
        """The fault that lands on this call; where several would, the first of those that have declined least."""
        self._recent.append(call)
        landing = []
        for armed in self._armed:
            if aims_at(armed.spec, call) and not any(step in armed.counted for step in carried_by_wire):
                # After another fault the run has left the baseline's path, and its retries count.
                diverted = any(other.record.fired for other in self._armed if other is not armed)
                if armed.is_due(call, by_arrival=diverted):
                    landing.append(armed)
        return min(landing, key=lambda armed: armed.declined, default=None)
