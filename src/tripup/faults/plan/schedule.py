"""Decides, while a trial runs, which call each of its faults hits."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from tripup.core.calls import Call, FaultRecord, History, Seam
from tripup.core.targets import fits, matches_call, target_name
from tripup.faults.actions import Action
from tripup.faults.base import Hit
from tripup.faults.plan.spec import Case, FaultSpec

_RECENT = 64  # calls that a schedule remembers; a proxy may run for months
_AWAITED = (Seam.MODEL, Seam.HTTP, Seam.MCP, Seam.LISTING, Seam.PYTHON)  # the others are seen after the fact


def aims_at(spec: FaultSpec, call: Call) -> bool:
    """Returns whether the call counts as a call of the spec's target."""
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
    if call.aside and spec.on is None:
        return False
    if call.aside and call.seam is not Seam.HTTP:  # no pattern reaches it, and nor does the name of its tool
        return spec.on in (call.target, *call.aliases) and spec.on != f"tool:{call.tool}"
    if spec.on is None or matches_call(spec.on, call):
        return True
    # A fault that has to intercept its call reaches a function tool through the calls that the tool makes.
    needs_interception = Seam.FUNCTION not in fault.seams or fault.narrow is not None
    is_made_by_a_tool = bool(call.tool) and call.is_tool
    return is_made_by_a_tool and needs_interception and fits(spec.on, f"tool:{call.tool}")


def calls_of(spec: FaultSpec, history: History | None) -> list[Call]:
    """Returns a run's calls of the spec's target. A tool seen in the model's traffic and at a seam counts once."""
    if not history:
        return []
    calls = [call for call in history.every_call if aims_at(spec, call)]
    tool_steps = {call.step for call in calls if call.seam is not Seam.MODEL}
    return [call for call in calls if not tool_steps.intersection(call.carried_by)]


def describe(spec: FaultSpec, number: int, total: int, action: Action | None) -> str:
    """Says where a fault fires, in words for the report, such as "model call 2 of 3, and every later one"."""
    text = f"{target_name(spec.on or 'any')} call {number}"
    if total >= number:
        text += f" of {total}"
    if spec.agent:
        text += f" by {spec.agent}"
    if action and action.detail:
        text += f", {action.detail}"
    if spec.times is None:
        text += ", and every later one"
    elif spec.times != 1:
        text += f", {spec.times} in a row"
    return text


class ArmedFault:
    """One fault of a running trial, which counts the calls of its target to know when to fire."""

    def __init__(self, spec: FaultSpec, baseline: History | None, seed: int, recent: Sequence[Call] = ()) -> None:
        self.spec = spec
        self._baseline = baseline
        self._seed = seed
        self._recent = recent
        known = calls_of(spec, baseline)
        self._total = len(known)
        self._numbers: dict[str, deque[int]] = defaultdict(deque)  # the numbers of the baseline's calls, by key
        for number, call in enumerate(known, 1):
            self._numbers[call.key].append(number)
        self._taken: set[int] = set()  # the numbers above the lowest that is free
        self._lowest_free = 1
        self.counted: deque[int] = deque(maxlen=16 * _RECENT)  # the steps of the latest calls that it counted
        self._awaits_result = False  # it was due on a call whose result a later one brings
        self._first: Call | None = None  # that it hit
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
        """Counts the call, and returns whether the fault is to fire on it."""
        self.counted.append(call.step)
        number = self._take_number(call, by_arrival)
        at = self.record.at
        if self.spec.times is None:
            return number >= at
        if self.record.fired >= self.spec.times:
            return False
        # With no `at`, it waits for the first call that it applies to.
        may_fire_later = self.record.fired > 0 or self.spec.at is None or self._awaits_result
        return number == at or (number > at and may_fire_later)

    def _take_number(self, call: Call, by_arrival: bool) -> int:
        """Gives the call its number in the baseline, so that parallel calls may arrive in any order.

        A call that the baseline did not make, and any call with `by_arrival`, gets the lowest free number.
        """
        known = None if by_arrival else self._numbers.get(call.key)
        while known and (known[0] < self._lowest_free or known[0] in self._taken):
            known.popleft()
        number = known.popleft() if known else self._lowest_free
        self._taken.add(number)
        while self._lowest_free in self._taken:
            self._taken.remove(self._lowest_free)
            self._lowest_free += 1
        return number

    def apply(self, call: Call) -> Action | None:
        """Applies the fault to a call and records that it fired. Returns None if it does not apply to the call."""
        random = Random(f"{self._seed} {self.spec.name} {self.record.at}")
        fault = self.spec.fault
        action = fault.apply(
            Hit(call, self.spec.settings, random, self._baseline, recent=self._recent, first=self._first)
        )
        self._awaits_result = action is None and call.interim
        if action is None:
            self.declined += 1
            return None
        call.fault = fault.name
        call.undetectable = fault.undetectable
        if action.undetectable is not None:
            call.undetectable = action.undetectable
        self.record.fired += 1
        if self.record.step is None:
            self._first = call
            self.record.step = call.step
            self.record.where = describe(self.spec, self.record.at, self._total, action)
        return action


@dataclass
class ProviderRules:
    """What faults have shown of the model's provider. It holds for the rest of the trial, and for the next run."""

    window: int = 0  # characters; it refuses a request that holds a longer text
    parses_arguments: bool = False  # it refuses a conversation with a tool call whose arguments are not JSON


class Schedule:
    """The faults of one trial. The proxy asks it about each call."""

    def __init__(self, case: Case = (), baseline: History | None = None, seed: int = 0) -> None:
        self.baseline = baseline
        self.provider = ProviderRules()
        self._follows_a_fault = False
        self._recent: deque[Call] = deque(maxlen=_RECENT if case else 0)
        self._armed = [ArmedFault(spec, baseline, seed, self._recent) for spec in case]

    @property
    def records(self) -> list[FaultRecord]:
        return [armed.record for armed in self._armed]

    @property
    def may_fire(self) -> bool:
        return bool(self._armed)

    @property
    def seams(self) -> frozenset[Seam]:
        """The seams at which its faults can fire."""
        return frozenset().union(*(armed.spec.fault.seams for armed in self._armed))

    @property
    def has_fired(self) -> bool:
        return self._follows_a_fault or any(armed.record.fired for armed in self._armed)

    @property
    def has_planted(self) -> bool:
        return any(armed.record.fired and armed.spec.fault.plants for armed in self._armed)

    def afterwards(self) -> "Schedule":
        """Returns the schedule of the run after this one: it has no fault, and the same provider."""
        following = Schedule((), self.baseline)
        following.provider = self.provider
        following._follows_a_fault = True
        return following

    def due(self, call: Call, inner_steps: frozenset[int] = frozenset()) -> ArmedFault | None:
        """Counts the call, and returns the fault that is due on it.

        Where several are due, it is the first of those that have declined least. A fault that has counted one of the
        steps in `inner_steps`, which are the calls that a function tool made, does not count the tool again.
        """
        self._recent.append(call)
        due = []
        for armed in self._armed:
            if not aims_at(armed.spec, call) or any(step in armed.counted for step in inner_steps):
                continue
            # After another fault the run has left the baseline's path, and its retries count.
            has_diverged = any(other.record.fired for other in self._armed if other is not armed)
            if armed.is_due(call, by_arrival=has_diverged):
                due.append(armed)
        return min(due, key=lambda armed: armed.declined, default=None)
