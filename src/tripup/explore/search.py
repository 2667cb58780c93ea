"""Chooses which schedule to try next. Pure.

A candidate is a trial that passed, with one more fault on a later call. It is worth what it would show for the first
time: a call in a predicament, a detour in one, a pair of mishaps. Each counts once, so a fault that the agent met as
it met another leads to nothing new, and sinks.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from tripup.explore.moves import Move
from tripup.explore.paths import Site, sites
from tripup.history.calls import History, Source
from tripup.plan.sampling import spread
from tripup.plan.schedule import calls_of
from tripup.plan.spec import Case, spell

MOST_FAULTS = 5
_FADING = 0.75  # for each fault that it takes to reach a place
_EVERYDAY = ("refusal", "connection")
_WRITE = 1.5  # that is where harm is done
_LIE = 0.25  # an agent that cannot tell takes no new path


@dataclass(frozen=True)
class Mishap:
    """A fault that fired, and what the agent did about it."""

    site: Site
    move: Move
    detour: Hashable

    @property
    def predicament(self) -> tuple[Hashable, str]:
        return self.site.place, self.move.predicament(self.site.call)


@dataclass(frozen=True)
class Node:
    case: Case
    history: History
    mishaps: tuple[Mishap, ...]


Candidate = tuple[Node, Site, Move]


def mishaps(case: Case, history: History, placed: dict[int, Site]) -> tuple[Mishap, ...]:
    found = []
    for spec, record in zip(case, history.faults, strict=True):
        if site := placed.get(record.step or 0):
            opened = tuple(dict.fromkeys(other.kind for other in placed.values() if other.opener == record.step))
            found.append(Mishap(site, Move.of(spec), (site.place, site.call.committed, opened)))
    return tuple(found)


def _shows(node: Node, site: Site, move: Move) -> Iterator[tuple[Hashable, float]]:
    """Each thing that a candidate would try, and what it is worth if it has not been tried."""
    plight, place, fading = move.predicament(site.call), site.place, _FADING**site.depth
    yield (site.kind, plight), 6
    yield (site.kind, move.label), 1.5
    yield (place, plight), 3 * fading
    yield (place, move.group), 0.9 * fading
    yield (place, move.label, None), 0.3 * fading
    for earlier in node.mishaps:
        yield (earlier.detour, place, plight), 0.5
        yield (earlier.site.place, earlier.move.label, place, plight), 0.4
    for first, second in itertools.combinations(node.mishaps, 2):
        yield (first.detour, second.detour, place, plight), 0.1


def _outage_of_one(case: Case, history: History) -> Case:
    """A lasting fault also hits a standby that has the same path. This lasts just until the agent turns to it."""
    last = case[-1]
    hit = [call for call in calls_of(last, history) if call.step >= (history.faults[-1].step or 0)]
    tries = list(itertools.takewhile(lambda call: (call.origin, call.key) == (hit[0].origin, hit[0].key), hit))
    return (*case[:-1], replace(last, times=len(tries))) if last.times is None and 1 < len(tries) < len(hit) else ()


class Search:
    def __init__(self, baseline: History, moves: Sequence[Move], seed: int = 0, most_faults: int = MOST_FAULTS) -> None:
        self._baseline, self._moves, self._seed, self._most_faults = baseline, moves, seed, most_faults
        self._random = Random(seed)
        self._waiting: list[tuple[float, float, Candidate]] = []
        self._next: list[Case] = []
        self._shown: set[Hashable] = set()
        self._chosen: set[str] = set()
        self._behaviours: set[Hashable] = set()
        self._fatal: list[set[tuple[Hashable, str]]] = []
        self.detours: set[Hashable] = set()
        self.equivalent = 0
        self._extend(Node((), baseline, ()), sites(baseline, baseline))

    def take(self, number: int) -> list[Case]:
        """The best that are left, which may be run at once. None when there is no more to try."""
        cases, self._next = self._next[: max(0, number)], self._next[max(0, number) :]
        while self._waiting and len(cases) < number:
            _, lot, candidate = heapq.heappop(self._waiting)
            rank = -self._worth(candidate)  # it can only have fallen since it was queued
            if self._waiting and rank > self._waiting[0][0]:
                heapq.heappush(self._waiting, (rank, lot, candidate))
            elif case := self._case(*candidate):
                self._shown.update(thing for thing, _ in _shows(*candidate))
                self._chosen.add(spell(case))
                cases.append(case)
        return cases

    def learn(self, case: Case, history: History, failed: bool) -> None:
        """What came of a schedule. One that failed, or went astray, is not built on."""
        self._chosen.add(spell(case))
        placed = sites(history, self._baseline)
        node = Node(case, history, mishaps(case, history, placed))
        self.detours.update(site.place for site in placed.values() if site.opener)
        astray = len(node.mishaps) < len(case) or any(call.source is Source.MISS for call in history.calls)
        if failed and not astray:
            self._fatal.append({(mishap.site.place, mishap.move.label) for mishap in node.mishaps})
        if failed or astray or history.trouble or not case:
            return
        if (brief := _outage_of_one(case, history)) and spell(brief) not in self._chosen:
            self._chosen.add(spell(brief))
            self._next.append(brief)
        # Faults of one group that look the same on the wire, and to which the agent did the same.
        calls = tuple((call.key, call.status, call.failed, call.committed) for call in history.calls)
        behaviour = tuple(mishap.move.group for mishap in node.mishaps), calls, history.exit_code
        if behaviour in self._behaviours:
            self.equivalent += 1
        elif len(case) < self._most_faults:
            self._extend(node, placed)
        self._behaviours.add(behaviour)

    def _extend(self, node: Node, placed: dict[int, Site]) -> None:
        """Only calls after its last fault, so that no set of faults is met twice in another order."""
        last = max((mishap.site.call.step for mishap in node.mishaps), default=0)
        alike = defaultdict(list)
        for step, site in placed.items():
            if step > last and not site.call.failed and not site.call.fault:
                alike[site.kind, site.opener].append(site.call)
        for call in itertools.chain.from_iterable(map(spread, alike.values())):
            for move in self._moves:
                if move.reaches(call):
                    candidate = node, placed[call.step], move
                    heapq.heappush(self._waiting, (-self._worth(candidate), self._random.random(), candidate))

    def _worth(self, candidate: Candidate) -> float:
        node, site, move = candidate
        worth = sum(value for thing, value in _shows(*candidate) if thing not in self._shown)
        lies = [move.predicament(site.call), *(mishap.predicament[1] for mishap in node.mishaps)].count("lied to")
        # With nothing else to choose between them, the fewer and the commoner the faults the better.
        rarity = len(node.case) + (move.spec.fault.family not in _EVERYDAY)
        return worth * (_WRITE if site.call.write else 1) * _LIE**lies - 0.01 * rarity

    def _case(self, node: Node, site: Site, move: Move) -> Case | None:
        faults = {(site.place, move.label), *((mishap.site.place, mishap.move.label) for mishap in node.mishaps)}
        if any(fatal <= faults for fatal in self._fatal):
            return None  # a part of it is known to fail
        spec = move.aimed_at(site.call, node.history, self._baseline, self._seed)
        return (*node.case, spec) if spec and spell((*node.case, spec)) not in self._chosen else None
