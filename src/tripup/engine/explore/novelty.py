"""Scores what a fault on a call would show for the first time, given the faults before it. It does no I/O.

A bug that takes several faults is modelled as a trait of the last one, in a context that the earlier ones made. Each
pair of a trait and a part of a context counts once. A broad trait, such as any failure of this call, scores more than a
narrow one.

`paths.py` defines a call's place, kind and detour, and `candidates.py` a fault's condition, symptom and label.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tripup.core.calls import History
from tripup.engine.explore.candidates import DECEIVED, Candidate
from tripup.engine.explore.paths import CallSite
from tripup.faults.plan.spec import Case

# Factors on a score.
_PER_DEPTH = 0.75  # for each fault that it takes to reach a place
_PER_RETRY = 0.6  # for each try of one call: it is the same code that makes them
_WRITE = 1.5  # that is where harm is done
_UNNOTICED = 0.1  # an agent that cannot tell takes no new path
_NOT_RETRIED = 3  # an agent that did not just try again is in a state that is seldom tested

# The weights of the parts of a context.
_DETOUR = 0.5
_SYMPTOM_OF_OPENER = 1
_SYMPTOM_AT_PLACE = 0.15
_SYMPTOM_ANYWHERE = 0.3
_PAIR_OF_DETOURS = 0.1

# The scores of a fault by itself. A kind of call that has never failed comes before one more path to a kind that has.
_NEW_AT_PLACE = 3
_NEW_FOR_KIND = 6
_SYMPTOM_DIVISOR = 3
_LABEL_DIVISOR = 25

_SYMPTOM_TRAIT = 0.3  # its weight beside the broader trait, which is the condition

FaultContext = dict[Hashable, float]  # what earlier faults may have left behind in the agent, each with a weight


@dataclass(frozen=True, eq=False)
class InjectedFault:
    """A fault on one call of a trial."""

    site: CallSite
    candidate: Candidate
    caused: tuple[str, ...] = ()  # the kinds of call that the agent made because of it

    @property
    def key(self) -> Hashable:
        """What identifies this fault on this call from one trial to another."""
        return self.site.place, self.candidate.label

    @cached_property
    def condition(self) -> str:
        """What the fault leaves the agent with, such as "failed" or "garbled"."""
        return self.candidate.condition(self.site.call)

    @property
    def condition_at_place(self) -> Hashable:
        """The call's place, and the condition that the fault leaves the agent in there."""
        return self.site.place, self.condition

    @property
    def detour(self) -> Hashable:
        """What identifies the detour that the fault opened."""
        return self.site.place, self.site.call.committed, self.caused

    @property
    def was_retried(self) -> bool:
        """Whether all that the agent did about it was to make the same kind of call again."""
        return self.caused == (self.site.kind,)


def injected_faults(case: Case, history: History, sites: dict[int, CallSite]) -> tuple[InjectedFault, ...]:
    """Returns the faults of a case that fired in this trial, each on the call that it first hit."""
    faults = []
    for spec, record in zip(case, history.faults, strict=True):
        site = sites.get(record.step or 0)
        if site is None:
            continue
        detour = [other for other in sites.values() if other.opener == record.step]
        # An agent goes through its model to try a tool again, so those model calls are no new path.
        caused = [other.kind for other in detour if site.call.request or not other.call.request]
        faults.append(InjectedFault(site, Candidate.of(spec), tuple(dict.fromkeys(caused))))
    return tuple(faults)


def context_of(earlier: Sequence[InjectedFault], opener: int = 0) -> FaultContext:
    """Returns what these faults may have left behind in the agent, and how likely each thing is to matter.

    On a detour, what matters most is how the call at the step `opener` failed: handlers branch on that.
    """
    context: FaultContext = {}
    for fault in earlier:
        weight = _weight_of_reaction(fault)
        symptom = fault.candidate.symptom
        context[fault.detour] = _DETOUR * weight
        if fault.site.call.step == opener:
            context[fault.site.place, symptom] = _SYMPTOM_OF_OPENER
        else:
            context[fault.site.place, symptom] = _SYMPTOM_AT_PLACE * weight
        context[symptom] = _SYMPTOM_ANYWHERE
    for first, second in itertools.combinations(earlier, 2):
        context[first.detour, second.detour] = _PAIR_OF_DETOURS
    return context


class Novelty:
    """Remembers what trials have covered, and scores a fault by what it would add."""

    def __init__(self) -> None:
        self._covered: set[Hashable] = set()
        self._contexts: dict[Hashable, set[Hashable]] = defaultdict(set)  # by trait: the parts that it has been run in

    def alone(self, fault: InjectedFault) -> float:
        """Returns the score of what is new about the fault by itself."""
        return _importance(fault) * sum(score for feature, score in _features(fault) if feature not in self._covered)

    def after(self, context: FaultContext, fault: InjectedFault) -> float:
        """Returns the score of what is new about the fault in this context."""
        scores: list[float] = []
        for trait, weight in _traits(fault):
            covered = self._contexts[trait]
            scores += [weight * context[part] for part in context if part not in covered]
        return _importance(fault) * sum(scores)

    def note(self, context: FaultContext, fault: InjectedFault) -> None:
        """Marks the fault as covered, by itself and in this context."""
        self._covered.update(feature for feature, _ in _features(fault))
        for trait, _ in _traits(fault):
            self._contexts[trait].update(context)


def _weight_of_reaction(fault: InjectedFault) -> float:
    """Returns how likely it is, by what the agent did about a fault, that it was left in an untested state."""
    if fault.was_retried:
        return 1
    if fault.site.call.failed:
        return _NOT_RETRIED
    return _UNNOTICED


def _discount(site: CallSite) -> float:
    """Returns the factor by which a call counts for less, for being deep in a detour or a retry."""
    return _PER_DEPTH**site.depth * _PER_RETRY**site.tries


def _features(fault: InjectedFault) -> Iterator[tuple[Hashable, float]]:
    """Yields each thing that the fault covers by itself, and the score for covering it first."""
    site = fault.site
    scopes = [(site.place, _NEW_AT_PLACE * _discount(site))]
    if not site.tries:
        scopes.append((site.kind, _NEW_FOR_KIND))
    for scope, score in scopes:
        yield (scope, fault.condition), score
        yield (scope, fault.candidate.symptom), score / _SYMPTOM_DIVISOR
        yield (scope, fault.candidate.label, None), score / _LABEL_DIVISOR


def _traits(fault: InjectedFault) -> Iterator[tuple[Hashable, float]]:
    """Yields each thing about the fault that is paired with the parts of a context, and its weight."""
    yield fault.condition_at_place, _discount(fault.site)
    yield (fault.site.place, fault.candidate.symptom), _SYMPTOM_TRAIT * _discount(fault.site)


def _importance(fault: InjectedFault) -> float:
    """Returns the factor on all of a fault's scores: more on a write, and less if the agent cannot notice it."""
    importance = _WRITE if fault.site.call.write else 1
    if fault.condition == DECEIVED:
        importance *= _UNNOTICED
    return importance
