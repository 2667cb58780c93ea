"""Chooses which faults to run next. It does no I/O.

The planned faults of a trial are some that the agent has survived, and one more on a later call. The plan with the best
score goes first. A trial that the agent survives can test several things, so each takes on extra faults as it goes.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from tripup.core.calls import History, Source
from tripup.engine.explore.candidates import Candidate
from tripup.engine.explore.guided_schedule import GuidedSchedule
from tripup.engine.explore.novelty import InjectedFault, injected_faults
from tripup.engine.explore.paths import CallSite, call_sites
from tripup.engine.explore.search_state import Faults, SearchState, keys_of
from tripup.faults.plan.sampling import first_middle_last
from tripup.faults.plan.schedule import calls_of
from tripup.faults.plan.spec import Case

MOST_FAULTS = 5
_EXTRA_FAULT_SHARE = 0.3  # of the planned faults' score, which an extra fault must about reach
_MOST_MISSES = 2  # trials that were aimed at a call alone, and did not hit it
_PER_NEEDLESS_FAULT = 0.7  # for each planned fault that is not needed to reach the call: it displaces an extra one

MakeSchedule = Callable[[], GuidedSchedule]


class _QueuedSite(NamedTuple):
    """A call that may get one more fault after some `earlier` ones. A heap holds these, the best first."""

    priority: float  # minus its score when that was last worked out
    draw: float  # breaks ties, and seeds the choice of its fault
    earlier: Faults
    site: CallSite


class _PendingPlan(NamedTuple):
    """Planned faults that no trial has yet shown to fire together."""

    faults: Faults
    had_extras: bool  # extra faults may have spoilt its trial, so it is run again without them


class Search:
    """A best-first search over sets of faults. `take` gives schedules to run, and `learn` is told how each went."""

    def __init__(
        self, baseline: History, candidates: Sequence[Candidate], seed: int = 0, most_faults: int = MOST_FAULTS
    ) -> None:
        self.detours: set[Hashable] = set()  # the places off the baseline's path that trials have reached
        self._state = SearchState(baseline, candidates)
        self._seed = seed
        self._most_faults = most_faults
        self._random = Random(seed)
        self._queue: list[_QueuedSite] = []
        self._ever_queued: set[Hashable] = set()
        self._urgent: list[Faults] = []  # plans that go before the queue, with no extra faults
        self._pending: dict[frozenset[Hashable], _PendingPlan] = {}
        self._misses: Counter[Hashable] = Counter()
        self._behaviours: dict[Hashable, set[Hashable]] = defaultdict(set)  # the sets of faults that led to each
        sites = call_sites(baseline, baseline)
        self._state.note_sites(sites.values())
        self._queue_later_sites((), sites)

    @property
    def equivalent(self) -> int:
        """How many sets of faults the agent reacted to just as it had to another set."""
        return sum(len(alike) - 1 for alike in self._behaviours.values())

    def take(self, number: int) -> list[MakeSchedule]:
        """Returns up to this many of the best schedules left, which may be run at once. Empty when none is left."""
        self._settle_pending()
        schedules: list[MakeSchedule] = []
        while self._urgent and len(schedules) < number:
            schedules.append(self._schedule(self._urgent.pop(0)))
        taken = []
        while self._queue and len(schedules) < number:
            _, draw, earlier, site = heapq.heappop(self._queue)
            if self._misses[keys_of(earlier), site.place] >= _MOST_MISSES:
                continue
            best = self._state.best_next_fault(earlier, site, Random(draw))
            if best is None:
                continue
            score = best.score * _PER_NEEDLESS_FAULT ** (len(earlier) - site.depth)
            rescored = _QueuedSite(-score, draw, earlier, site)
            # Scores only fall, so one that still beats the old scores of the others is the best.
            if self._queue and rescored.priority > self._queue[0].priority:
                heapq.heappush(self._queue, rescored)
                continue
            taken.append(rescored)
            planned = (*earlier, best.fault)
            self._state.note_chosen(planned)
            schedules.append(self._schedule(planned, self._most_faults - len(planned), score * _EXTRA_FAULT_SHARE))
        for queued in taken:  # a call gets one trial a batch, since it may turn out to be beyond reach
            heapq.heappush(self._queue, queued)
        return schedules

    def learn(self, case: Case, history: History, failed: bool) -> None:
        """Takes note of how a trial went. One that failed, or did not run as planned, is not built on."""
        sites = call_sites(history, self._state.baseline)
        fired = injected_faults(case, history, sites)
        self.detours.update(site.place for site in sites.values() if site.opener)
        has_unanswered_call = any(call.source is Source.MISS for call in history.calls)
        is_unreliable = len(fired) < len(case) or history.trouble or has_unanswered_call
        fired_keys = keys_of(fired)
        for planned in list(self._pending):
            if planned == fired_keys or (planned < fired_keys and not (failed or is_unreliable)):
                del self._pending[planned]
        if is_unreliable or not fired:
            return
        self._state.note_sites(sites.values())
        self._state.learn(fired, history, failed)
        if not failed:
            self._plan_shorter_outage(case, history, fired)
            self._build_on(fired, sites)

    def _settle_pending(self) -> None:
        """Plans again, or counts as a miss, each plan of the last batch whose faults did not all fire."""
        for planned, had_extras in self._pending.values():
            if had_extras:
                self._urgent.append(planned)
            else:
                self._misses[keys_of(planned[:-1]), planned[-1].site.place] += 1
        self._pending = {}

    def _schedule(self, planned: Faults, most_extras: int = 0, threshold: float = 0) -> MakeSchedule:
        self._pending[keys_of(planned)] = _PendingPlan(planned, had_extras=most_extras > 0)
        return partial(GuidedSchedule, self._state, self._seed, planned, most_extras, threshold, self._random.random())

    def _plan_shorter_outage(self, case: Case, history: History, fired: Faults) -> None:
        """Where the last fault lasted and also hit a standby, plans it again to end before the standby is called."""
        last = fired[-1]
        tries = _tries_before_standby(case, history)
        if tries and self._is_new((last.site.place, tries)):
            shorter = Candidate(replace(last.candidate.spec, times=tries))
            self._urgent.append((*fired[:-1], InjectedFault(last.site, shorter)))

    def _build_on(self, fired: Faults, sites: dict[int, CallSite]) -> None:
        """Queues the calls after each fault: once with only the faults needed to reach it, and once with them all."""
        chains: dict[int, Faults] = {0: ()}  # by step: a fault, after those that opened the detours that it is on
        for index, fault in enumerate(fired):
            chain = (*chains.get(fault.site.opener, ()), fault)
            chains[fault.site.call.step] = chain
            for earlier in (chain, fired[: index + 1]):
                if len(earlier) < self._most_faults:
                    self._queue_later_sites(earlier, sites)

    def _queue_later_sites(self, earlier: Faults, sites: dict[int, CallSite]) -> None:
        """Queues only the calls after the last fault, so that no set of faults comes up again in another order."""
        behaviour = tuple((fault.detour, fault.candidate.symptom) for fault in earlier)
        self._behaviours[behaviour].add(keys_of(earlier))
        openers = {0, *(fault.site.call.step for fault in earlier)}
        last_step = max(openers)
        lasting = {fault.candidate.spec.name for fault in earlier if not fault.candidate.is_transient}
        alike = defaultdict(list)
        for step, site in sites.items():
            if step > last_step and site.opener in openers and site.call.fault not in lasting:
                alike[site.kind, site.opener].append(site)
        for group in alike.values():
            for site in first_middle_last(group):
                if self._is_new((behaviour, site.place)):
                    heapq.heappush(self._queue, _QueuedSite(-math.inf, self._random.random(), earlier, site))

    def _is_new(self, key: Hashable) -> bool:
        """Returns whether this is the first time that it is asked about this key."""
        is_new = key not in self._ever_queued
        self._ever_queued.add(key)
        return is_new


def _tries_before_standby(case: Case, history: History) -> int:
    """Returns how often the agent tried a call under the case's last fault before it turned to a standby, or else 0.

    A lasting fault also hits a standby that has the same path.
    """
    first_step = history.faults[-1].step or 0
    hit = [call for call in calls_of(case[-1], history) if call.step >= first_step]
    tries = list(itertools.takewhile(lambda call: (call.origin, call.key) == (hit[0].origin, hit[0].key), hit))
    if case[-1].times is None and 1 < len(tries) < len(hit):
        return len(tries)
    return 0
