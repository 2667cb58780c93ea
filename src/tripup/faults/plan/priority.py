"""Ranks a sweep's trials by how much each is likely to show, and keeps those that a plan can afford.

Trials are taken goal by goal. A goal sorts them into groups, such as one for each tool, and takes one trial from each
group that has none yet. `--quick` stops early in that order, the default sweep later, and `--exhaustive` never.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from tripup.core.calls import Call, History, Seam
from tripup.core.values import canonical, json_or_text, leaves
from tripup.faults.actions import Answer, Disconnect, Ending, GatewayError, Kill
from tripup.faults.base import MUST_FINISH
from tripup.faults.plan.estimate import Estimator
from tripup.faults.plan.sampling import AimedFault, first_middle_last, kind_of

# What each plan may cost, in plain runs of the agent. The trials that it must have are taken even beyond that.
_QUICK_RUNS = 6
_SWEEP_RUNS = 30
_WHOLE_SWEEP_RUNS = 42  # a short job keeps every trial up to this cost, since its trials share more of their calls
_MOST_TRIALS = 250
_SHORTEST_VALUE = 3  # characters; a shorter one turns up by chance


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A trial, with what its rank depends on."""

    aimed: AimedFault
    call: Call
    runs: float  # what it costs
    risks_a_write: bool  # it loses the reply to one, or damages the model's call of one
    hands_off: bool  # its call is the tool by which one agent passes to another, which has faults of its own
    influence: int  # of a fault that plants something: how many values of the result go into later writes

    @property
    def name(self) -> str:
        return self.aimed.spec.name

    @property
    def family(self) -> str:
        return self.aimed.spec.fault.family

    @property
    def variant(self) -> str:
        """The fault with its `times` and options, whatever it is aimed at."""
        spec = self.aimed.spec
        options = {key: value for key, value in spec.options.items() if key not in spec.fault.turns[0]}
        return canonical([spec.name, spec.times, options])

    @property
    def on_model(self) -> bool:
        return self.call.request is not None

    @property
    def writes(self) -> bool:
        return self.call.write or self.call.changed

    @property
    def kind(self) -> str:
        return kind_of(self.call)


Goal = Callable[[_Candidate], Hashable | None]  # a trial's group, or None if it does nothing for the goal


def _each_write(one: _Candidate) -> Hashable | None:
    return one.kind if one.writes else None


def _a_stream_that_ends_inside_a_write(one: _Candidate) -> Hashable | None:
    """No error shows, so a lenient parser completes the arguments and the wrong write is made."""
    action = one.aimed.action
    ends_quietly = isinstance(action, Answer) and action.ending is Ending.CLEAN and action.reply.stop is None
    return True if ends_quietly and one.risks_a_write and one.family == "cut" else None


def _each_family(one: _Candidate) -> Hashable | None:
    if not (one.on_model or one.runs):  # a delay that the agent waits out says little of its family
        return None
    return one.family, one.on_model


def _a_read_and_a_write_that_stay_down(one: _Candidate) -> Hashable | None:
    """The agent must then give up, and say so."""
    stays_down = one.aimed.spec.times is None and one.family not in MUST_FINISH
    return one.writes if one.call.is_tool and stays_down else None


def _each_broken_answer(one: _Candidate) -> Hashable | None:
    is_answer = one.call.reply is not None and not one.call.reply.tool_calls
    return one.name if is_answer and isinstance(one.aimed.action, Answer) else None


def _each_fault(one: _Candidate) -> Hashable:
    return one.name


def _each_fault_on_model_and_tools(one: _Candidate) -> Hashable:
    return one.name, one.aimed.spec.times, one.on_model


def _each_risk_to_a_write(one: _Candidate) -> Hashable | None:
    return (one.name, one.kind) if one.risks_a_write else None


def _each_variant(one: _Candidate) -> Hashable | None:
    return None if one.hands_off else (one.variant, one.on_model, one.writes)


def _each_lie_to_each_read(one: _Candidate) -> Hashable | None:
    """Which field of which result misleads a model is the hardest thing to foresee."""
    is_read = one.call.is_tool and not (one.writes or one.hands_off)
    return (one.name, one.kind) if is_read and one.family in ("lie", "injection") else None


def _each_family_on_each_tool(one: _Candidate) -> Hashable | None:
    if one.on_model or one.hands_off or one.family == "noise":  # noise makes every later call dear
        return None
    return one.family, one.kind


_FIRST_GOALS = (
    _each_write,
    _a_read_and_a_write_that_stay_down,
    _a_stream_that_ends_inside_a_write,
    _each_family,
    _each_broken_answer,
)


def _sharpest(one: _Candidate) -> Any:
    """Prefers a lost reply, then a planted value that the job depends on, and then the cheapest trial."""
    loses_a_reply = one.risks_a_write and isinstance(one.aimed.action, Disconnect)
    return not loses_a_reply, not one.risks_a_write, -one.influence, one.runs, _any(one)


def _any(one: _Candidate) -> bytes:
    """Returns a pseudo-random key from the names alone, so that one more tool leaves most of the plan alone."""
    return hashlib.sha256(f"{one.variant} {one.kind}".encode()).digest()


class Ranking:
    """The trials that could be in a sweep, most telling first."""

    def __init__(self, found: list[AimedFault], baseline: History) -> None:
        self._candidates = _candidates(found, baseline)
        self._taken: dict[_Candidate, None] = {}  # in order
        self._runs = 0.0
        is_short = sum(one.runs for one in self._candidates) <= _WHOLE_SWEEP_RUNS
        self._most_runs = _WHOLE_SWEEP_RUNS if is_short else _SWEEP_RUNS

        for goal in _FIRST_GOALS:
            self._meet(goal, _sharpest)
        for goal in (_each_fault, _each_fault_on_model_and_tools):
            self._meet(goal, _sharpest, most_runs=_QUICK_RUNS)
        self.quick = self._so_far()

        for goal in (_each_risk_to_a_write, _each_lie_to_each_read, _each_variant, _each_family_on_each_tool):
            self._meet(goal, _any)
        self._take_first_middle_last_model_call()
        rest = self._rest()
        for one in rest:
            if len(self._taken) < _MOST_TRIALS:
                self._take(one, self._most_runs)
        self.sweep = self._so_far()

        for one in rest:
            self._take(one)
        self.everything = self._so_far()

    def _so_far(self) -> list[AimedFault]:
        return [one.aimed for one in self._taken]

    def _take(self, one: _Candidate, most_runs: float | None = None) -> None:
        is_too_dear = most_runs is not None and one.runs > 0 and self._runs + one.runs > most_runs
        if one not in self._taken and not is_too_dear:
            self._taken[one] = None
            self._runs += one.runs

    def _groups(self, goal: Goal) -> list[list[_Candidate]]:
        groups: dict[Hashable, list[_Candidate]] = defaultdict(list)
        for one in self._candidates:
            groups[goal(one)].append(one)
        groups.pop(None, None)
        return list(groups.values())

    def _meet(self, goal: Goal, preference: Callable[[_Candidate], Any], most_runs: float | None = None) -> None:
        """Takes the preferred trial of each group that has none yet, the cheapest first."""
        unmet = [group for group in self._groups(goal) if self._taken.keys().isdisjoint(group)]
        chosen = [min(group, key=preference) for group in unmet]
        for one in sorted(chosen, key=lambda one: one.runs):
            self._take(one, most_runs)

    def _take_first_middle_last_model_call(self) -> None:
        for group in self._groups(lambda one: (one.variant, one.aimed.spec.on, one.call.agent)):
            if group[0].on_model:
                for one in first_middle_last(group):
                    self._take(one, self._most_runs)

    def _rest(self) -> list[_Candidate]:
        """Returns the trials not yet taken, with the faults taking turns."""
        seen: Counter[str] = Counter(one.name for one in self._taken)
        turns = {}
        for one in sorted(self._candidates, key=_any):
            if one not in self._taken:
                seen[one.name] += 1
                turns[one] = seen[one.name]
        return sorted(turns, key=turns.__getitem__)


def _candidates(found: list[AimedFault], baseline: History) -> list[_Candidate]:
    estimator = Estimator(baseline)
    writes = [call for call in baseline.calls if call.write or call.changed]
    before_handoffs = {call.step - 1 for call in baseline.calls if call.seam is Seam.HANDOFF}
    influences: dict[int, int] = {}
    candidates = []
    for aimed in found:
        call = aimed.call
        assert call
        influence = 0
        if aimed.spec.fault.family in ("lie", "injection") and call.seam is not Seam.MODEL and not call.write:
            if call.step not in influences:
                influences[call.step] = 1 + _values_used(call, writes)
            influence = influences[call.step]
        risks_a_write = _risks_a_write(aimed, call, estimator.writing_tools)
        hands_off = call.step in before_handoffs and call.seam is Seam.FUNCTION and not call.changed
        candidates.append(_Candidate(aimed, call, estimator.runs(aimed), risks_a_write, hands_off, influence))
    return candidates


def _risks_a_write(aimed: AimedFault, call: Call, writing_tools: set[str]) -> bool:
    if isinstance(aimed.action, Answer) and aimed.spec.fault.family not in MUST_FINISH:
        return any(asked.name in writing_tools for asked in aimed.action.reply.tool_calls)
    return call.write and aimed.spec.fault.reaches and isinstance(aimed.action, Disconnect | GatewayError | Kill)


def _values_used(call: Call, writes: list[Call]) -> int:
    """Returns how many values of a result are arguments of later writes."""
    given = {str(value) for _, value in leaves(json_or_text(call.result or ""))}
    used = {str(value) for write in writes if write.step > call.step for _, value in leaves(write.arguments)}
    return sum(len(value) >= _SHORTEST_VALUE for value in given & used)
