"""The schedule of one trial of a search: its planned faults, and extra ones that are chosen as the calls arrive."""

from random import Random

from tripup.core.calls import Call
from tripup.engine.explore.novelty import injected_faults
from tripup.engine.explore.paths import CallSite, call_kind, call_sites
from tripup.engine.explore.search_state import Faults, SearchState
from tripup.faults.plan.dynamic_schedule import DynamicSchedule
from tripup.faults.plan.spec import FaultSpec

# Extra faults are weighed for this many calls after the start or the last fault. Each costs a walk of the whole trial.
_EXTRA_FAULT_WINDOW = 40


class GuidedSchedule(DynamicSchedule):
    """Fires the planned faults at their places, and adds extra ones whose score is about `threshold` or more.

    A place stays the same when calls are added before it, so an extra fault may come before a planned one.
    """

    def __init__(
        self, state: SearchState, seed: int, planned: Faults, most_extras: int, threshold: float, draw: float
    ) -> None:
        super().__init__(state.baseline, seed)
        self._state = state
        self._remaining = list(planned)
        self._most_faults = len(planned) + most_extras
        self._threshold = threshold
        self._random = Random(draw)

    def choose(self, call: Call) -> FaultSpec | None:
        history = self.so_far
        goal = self._remaining[0].site if self._remaining else None
        last_fired = max((fault.step or 0 for fault in history.faults), default=0)
        has_room = len(history.faults) + len(self._remaining) < self._most_faults
        may_add_extra = has_room and call.step <= last_fired + _EXTRA_FAULT_WINDOW
        if not (may_add_extra or (goal and goal.kind == call_kind(call))):
            return None
        sites = call_sites(history, self._state.baseline)
        site = sites[call.step]
        if goal and goal.place == site.place:
            return self._remaining.pop(0).candidate.aimed_at(call)
        if not may_add_extra or (goal and self._might_divert(site, goal)):
            return None
        earlier = injected_faults(self.case, history, sites)
        extra = self._state.best_extra_fault(earlier, site, self._remaining, self._random)
        if extra and extra.score > self._threshold * self._random.expovariate(1):
            return extra.fault.candidate.aimed_at(call)
        return None

    def _might_divert(self, site: CallSite, goal: CallSite) -> bool:
        """Returns whether a fault at this site might keep the agent from reaching the goal."""
        return goal.depth > 0 or site.depth > 0 or site.place not in self._state.retried_places
