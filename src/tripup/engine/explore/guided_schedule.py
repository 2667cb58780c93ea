"""One trial of a search: the faults that it is run for, and others that ride along as the calls arrive."""

from random import Random

from tripup.core.calls import Call
from tripup.engine.explore.dynamic_schedule import DynamicSchedule
from tripup.engine.explore.novelty import mishaps
from tripup.engine.explore.paths import kind, sites
from tripup.engine.explore.search_state import Faults, SearchState
from tripup.faults.plan.spec import FaultSpec

_REACH = 40  # calls, from the start or from the last fault, that a rider is weighed for; each costs a walk of the trial


class GuidedSchedule(DynamicSchedule):
    """The `lead` is aimed by place, so riders may come before it. A rider must be worth about `bar`."""

    def __init__(self, chart: SearchState, seed: int, lead: Faults, riders: int, bar: float, lot: float) -> None:
        super().__init__(chart.baseline, seed)
        self._chart, self._ahead, self._bar, self._random = chart, list(lead), bar, Random(lot)
        self._most = len(lead) + riders

    def choose(self, call: Call) -> FaultSpec | None:
        history, goal = self.so_far, self._ahead[0].site if self._ahead else None
        latest = max((fault.step or 0 for fault in history.faults), default=0)
        has_room = len(history.faults) + len(self._ahead) < self._most and call.step <= latest + _REACH
        if not (has_room or (goal and goal.kind == kind(call))):
            return None
        placed = sites(history, self._chart.baseline)
        site = placed[call.step]
        if goal and goal.place == site.place:
            return self._ahead.pop(0).move.on(call)
        if not has_room or (goal and (goal.depth or site.depth or site.place not in self._chart.retried)):
            return None  # it might lead the agent away from the goal
        rider = self._chart.rider(mishaps(self.case, history, placed), site, self._ahead, self._random)
        return rider[1].move.on(call) if rider and rider[0] > self._bar * self._random.expovariate(1) else None
