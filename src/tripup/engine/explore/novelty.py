"""What a fault on a call would show for the first time, given the faults before it in its trial. Pure.

A bug that takes several faults is taken to be a trait of the last one, in a setting that the earlier ones made. Each
pairing counts once, and a broad one, such as any failure of this call, is worth more than a narrow one.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tripup.core.calls import History
from tripup.engine.explore.candidates import LIED_TO, Candidate
from tripup.engine.explore.paths import CallSite
from tripup.faults.plan.spec import Case

_DEEPER = 0.75  # for each fault that it takes to reach a place
_AGAIN = 0.6  # for each try of one call: it is the same code that makes them
_WRITE = 1.5  # that is where harm is done
_UNNOTICED = 0.1  # an agent that cannot tell takes no new path
_NEW_COURSE = 3  # an agent that did not just try again is in a state that is seldom tested

Setting = dict[Hashable, float]


@dataclass(frozen=True, eq=False)
class InjectedFault:
    """A fault on a call, and the kinds of call that the agent made because of it."""

    site: CallSite
    move: Candidate
    opened: tuple[str, ...] = ()

    @cached_property
    def plight(self) -> str:
        return self.move.predicament(self.site.call)

    @property
    def name(self) -> Hashable:
        return self.site.place, self.move.label

    @property
    def predicament(self) -> Hashable:
        return self.site.place, self.plight

    @property
    def detour(self) -> Hashable:
        return self.site.place, self.site.call.committed, self.opened

    @property
    def was_retried(self) -> bool:
        return self.opened == (self.site.kind,)


def mishaps(case: Case, history: History, placed: dict[int, CallSite]) -> tuple[InjectedFault, ...]:
    found = []
    for spec, record in zip(case, history.faults, strict=True):
        if site := placed.get(record.step or 0):
            # It is by way of its model that an agent tries a tool again.
            caused = (one for one in placed.values() if one.opener == record.step)
            opened = (one.kind for one in caused if site.call.request or not one.call.request)
            found.append(InjectedFault(site, Candidate.of(spec), tuple(dict.fromkeys(opened))))
    return tuple(found)


def setting(earlier: Sequence[InjectedFault], opener: int = 0) -> Setting:
    """What these faults may have left behind in the agent, and how likely each thing is to matter.

    On a detour, what matters most is how the call at the step `opener` failed: handlers branch on that.
    """
    found: Setting = {}
    for one in earlier:
        state = 1 if one.was_retried else _NEW_COURSE if one.site.call.failed else _UNNOTICED
        found[one.detour] = 0.5 * state
        found[one.site.place, one.move.symptom] = 1 if one.site.call.step == opener else 0.15 * state
        found[one.move.symptom] = 0.3
    for first, second in itertools.combinations(earlier, 2):
        found[first.detour, second.detour] = 0.1
    return found


def _fading(site: CallSite) -> float:
    return _DEEPER**site.depth * _AGAIN**site.tries


def _firsts(one: InjectedFault) -> Iterator[tuple[Hashable, float]]:
    """A kind of call that has never failed comes before one more way to get to a kind that has."""
    site = one.site
    for where, weight in [(site.place, 3 * _fading(site)), *([] if site.tries else [(site.kind, 6)])]:
        yield (where, one.plight), weight
        yield (where, one.move.symptom), weight / 3
        yield (where, one.move.label, None), weight / 25


def _traits(one: InjectedFault) -> Iterator[tuple[Hashable, float]]:
    yield one.predicament, _fading(one.site)
    yield (one.site.place, one.move.symptom), 0.3 * _fading(one.site)


def _stake(one: InjectedFault) -> float:
    return (_WRITE if one.site.call.write else 1) * (_UNNOTICED if one.plight == LIED_TO else 1)


class Novelty:
    def __init__(self) -> None:
        self._firsts: set[Hashable] = set()
        self._settings: dict[Hashable, set[Hashable]] = defaultdict(set)  # those in which each trait has been tried

    def alone(self, one: InjectedFault) -> float:
        return _stake(one) * sum(value for first, value in _firsts(one) if first not in self._firsts)

    def after(self, before: Setting, one: InjectedFault) -> float:
        pairs = ((value, self._settings[trait]) for trait, value in _traits(one))
        return _stake(one) * sum(value * before[part] for value, met in pairs for part in before if part not in met)

    def note(self, before: Setting, one: InjectedFault) -> None:
        self._firsts.update(first for first, _ in _firsts(one))
        for trait, _ in _traits(one):
            self._settings[trait].update(before)
