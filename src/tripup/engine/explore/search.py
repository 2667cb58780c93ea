"""Chooses which faults to try next. Pure.

A lead is some faults that the agent got through, with one more on a later call. The lead that would show most goes
first. A trial that the agent lives through can try several things, so each takes on riders as it goes.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from random import Random

from msgspec.structs import replace

from tripup.core.calls import History, Source
from tripup.engine.explore.candidates import Candidate
from tripup.engine.explore.guided_schedule import GuidedSchedule
from tripup.engine.explore.novelty import InjectedFault, mishaps
from tripup.engine.explore.paths import CallSite, sites
from tripup.engine.explore.search_state import Faults, SearchState, names
from tripup.faults.plan.sampling import first_middle_last
from tripup.faults.plan.schedule import calls_of
from tripup.faults.plan.spec import Case

MOST_FAULTS = 5
_RIDER = 0.3  # of what its lead is worth
_MOST_MISSES = 2  # trials that were aimed at a call alone, and did not hit it
_CARRIED = 0.7  # for each fault of a lead that is not needed to reach its call: it takes the place of a rider


def _outage_of_one(case: Case, history: History) -> int:
    """A lasting fault also hits a standby that has the same path. This many calls come before the agent turns to it."""
    hit = [call for call in calls_of(case[-1], history) if call.step >= (history.faults[-1].step or 0)]
    tries = list(itertools.takewhile(lambda call: (call.origin, call.key) == (hit[0].origin, hit[0].key), hit))
    return len(tries) if case[-1].times is None and 1 < len(tries) < len(hit) else 0


class Search:
    def __init__(
        self, baseline: History, moves: Sequence[Candidate], seed: int = 0, most_faults: int = MOST_FAULTS
    ) -> None:
        self._chart, self._seed, self._most_faults = SearchState(baseline, moves), seed, most_faults
        self._random = Random(seed)
        self._waiting: list[tuple[float, float, Faults, CallSite]] = []
        self._queued: set[Hashable] = set()
        self._urgent: list[Faults] = []
        # Leads that no trial has yet shown whole. One that riders may have spoilt is run again without them.
        self._unsettled: dict[frozenset[Hashable], tuple[Faults, bool]] = {}
        self._misses: Counter[Hashable] = Counter()
        self._behaviours: dict[Hashable, set[Hashable]] = defaultdict(set)  # the sets of faults that led to each
        self.detours: set[Hashable] = set()
        placed = sites(baseline, baseline)
        self._chart.survey(placed.values())
        self._extend((), placed)

    @property
    def equivalent(self) -> int:
        return sum(len(alike) - 1 for alike in self._behaviours.values())

    def take(self, number: int) -> list[Callable[[], GuidedSchedule]]:
        """The best that are left, which may be run at once. None when there is no more to try."""
        for lead, had_riders in self._unsettled.values():
            if had_riders:
                self._urgent.append(lead)
            else:
                self._misses[names(lead[:-1]), lead[-1].site.place] += 1
        self._unsettled = {}
        courses: list[Callable[[], GuidedSchedule]] = []
        taken = []
        while self._urgent and len(courses) < number:
            courses.append(self._course(self._urgent.pop(0)))
        while self._waiting and len(courses) < number:
            _, lot, earlier, site = heapq.heappop(self._waiting)
            is_lost = self._misses[names(earlier), site.place] >= _MOST_MISSES
            if is_lost or not (best := self._chart.lead(earlier, site, Random(lot))):
                continue
            worth, lead = best[0] * _CARRIED ** (len(earlier) - site.depth), (*earlier, best[1])
            entry = -worth, lot, earlier, site
            if self._waiting and -worth > self._waiting[0][0]:  # the others can only have fallen since
                heapq.heappush(self._waiting, entry)
            else:
                taken.append(entry)
                self._chart.note(lead)
                courses.append(self._course(lead, self._most_faults - len(lead), worth * _RIDER))
        for entry in taken:  # one trial at a time, since the call may turn out to be beyond reach
            heapq.heappush(self._waiting, entry)
        return courses

    def _course(self, lead: Faults, riders: int = 0, bar: float = 0) -> Callable[[], GuidedSchedule]:
        self._unsettled[names(lead)] = lead, riders > 0
        return partial(GuidedSchedule, self._chart, self._seed, lead, riders, bar, self._random.random())

    def learn(self, case: Case, history: History, failed: bool) -> None:
        """What came of a schedule. One that failed, or went astray, is not built on."""
        placed = sites(history, self._chart.baseline)
        met = mishaps(case, history, placed)
        self.detours.update(site.place for site in placed.values() if site.opener)
        astray = len(met) < len(case) or history.trouble or any(call.source is Source.MISS for call in history.calls)
        for lead in list(self._unsettled):
            if lead == names(met) or (lead < names(met) and not (failed or astray)):
                del self._unsettled[lead]
        if astray or not met:
            return
        self._chart.survey(placed.values())
        self._chart.learn(met, history, failed)
        if failed:
            return
        if (tries := _outage_of_one(case, history)) and self._is_new((met[-1].site.place, tries)):
            self._urgent.append(
                (*met[:-1], InjectedFault(met[-1].site, Candidate(replace(met[-1].move.spec, times=tries))))
            )
        ways: dict[int, Faults] = {0: ()}  # by step: a fault, after those that opened the way to it
        for index, one in enumerate(met):
            ways[one.site.call.step] = way = (*ways.get(one.site.opener, ()), one)
            for earlier in (way, met[: index + 1]):
                if len(earlier) < self._most_faults:
                    self._extend(earlier, placed)

    def _extend(self, earlier: Faults, placed: dict[int, CallSite]) -> None:
        """Only calls after the last fault, so that no set of faults is met twice in another order."""
        behaviour = tuple((one.detour, one.move.symptom) for one in earlier)
        self._behaviours[behaviour].add(names(earlier))
        steps = {0, *(one.site.call.step for one in earlier)}
        lasting, last = {one.move.spec.name for one in earlier if not one.move.passes}, max(steps)
        alike = defaultdict(list)
        for step, site in placed.items():
            if step > last and site.opener in steps and site.call.fault not in lasting:
                alike[site.kind, site.opener].append(site)
        for site in itertools.chain.from_iterable(map(first_middle_last, alike.values())):
            if self._is_new((behaviour, site.place)):
                heapq.heappush(self._waiting, (-math.inf, self._random.random(), earlier, site))

    def _is_new(self, thing: Hashable) -> bool:
        is_new = thing not in self._queued
        self._queued.add(thing)
        return is_new
