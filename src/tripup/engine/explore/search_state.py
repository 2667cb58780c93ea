"""Keeps what trials have shown of an agent, and scores the faults that could go on a call. It does no I/O."""

from collections.abc import Hashable, Iterable, Sequence
from random import Random
from typing import NamedTuple

from tripup.core.calls import Call, History
from tripup.engine.explore.candidates import DECEIVED, Candidate
from tripup.engine.explore.novelty import InjectedFault, Novelty, context_of
from tripup.engine.explore.paths import CallSite

Faults = tuple[InjectedFault, ...]
_COMMON_FAMILIES = ("refusal", "connection")
_NEED_NO_REPLY = ("connection", "delay")  # families that apply whatever the true reply is
_FINAL_FAULT_WEIGHT = 0.2  # the state that an agent carries into a call matters little if it stops there
_TIE_BREAK_WEIGHT = 0.1
_MOST_JITTER = 1.2  # a factor on the score of an extra fault, or the trials of a batch would all choose alike
_USUAL_TRIES = 3  # of one call, before an agent gives up


class ScoredFault(NamedTuple):
    """A fault on a call, and how much a trial of it is expected to show."""

    score: float
    fault: InjectedFault


def keys_of(faults: Iterable[InjectedFault]) -> frozenset[Hashable]:
    """Returns what identifies a set of faults from one trial to another."""
    return frozenset(fault.key for fault in faults)


class SearchState:
    """What a search has learnt of an agent, from which it picks the best fault for a given call."""

    def __init__(self, baseline: History, candidates: Sequence[Candidate]) -> None:
        self.baseline = baseline
        self.retried_places: set[Hashable] = set()  # where the agent tried a failed call again, and went on
        self._candidates = candidates
        self._novelty = Novelty()
        self._applicable: dict[str, list[Candidate]] = {}  # by kind of call, once one has been seen to succeed
        self._chosen_sets: set[frozenset[Hashable]] = set()
        self._failing_sets: list[frozenset[Hashable]] = []
        self._harmful: set[Hashable] = set()  # kinds of call, each with a symptom that fails a trial by itself
        self._stopping_conditions: set[Hashable] = set()  # each with its place; the agent gave up in them

    def note_sites(self, sites: Iterable[CallSite]) -> None:
        """Works out which candidates apply to each kind of call that has succeeded for the first time."""
        for site in sites:
            if site.kind in self._applicable or site.call.fault or site.call.failed:
                continue
            self._applicable[site.kind] = [one for one in self._candidates if one.applies(site.call, self.baseline)]

    def note_chosen(self, faults: Faults) -> None:
        """Notes that these faults have been run together, or are about to be."""
        self._chosen_sets.add(keys_of(faults))
        for index, fault in enumerate(faults):
            self._novelty.note(context_of(faults[:index]), fault)

    def learn(self, fired: Faults, history: History, failed: bool) -> None:
        """Notes how the agent fared in a trial in which these faults fired."""
        baseline = self.baseline
        last = fired[-1]
        stopped = history.exit_code != baseline.exit_code or len(history.effects) < len(baseline.effects)
        if stopped:
            self._stopping_conditions.add(last.condition_at_place)
        if failed:
            self._failing_sets.append(keys_of(fired))
            if len(fired) == 1:
                self._harmful.add((last.site.kind, last.candidate.symptom))
            return
        self.note_chosen(fired)
        survived = fired[:-1] if stopped else fired
        for fault in survived:
            if fault.was_retried and fault.candidate.is_transient:
                self.retried_places.add(fault.site.place)

    def best_next_fault(self, earlier: Faults, site: CallSite, random: Random) -> ScoredFault | None:
        """Returns the best fault that has not yet been run on this call after the `earlier` ones."""
        context = context_of(earlier, site.opener)
        agent_has_fallback = not all(fault.was_retried for fault in earlier)
        choices = []
        for candidate in self._candidates_for(site):
            if site.tries and not candidate.is_transient:
                continue  # an outage that starts at a retry is the same as one that starts at the first try
            fault = InjectedFault(site, candidate)
            may_go_on = candidate.is_transient or agent_has_fallback
            ends_the_run = fault.condition_at_place in self._stopping_conditions or not may_go_on
            weight = _FINAL_FAULT_WEIGHT if ends_the_run else 1
            score = self._novelty.alone(fault) + self._novelty.after(context, fault) * weight
            # With nothing else to choose between them, the fewer and the commoner the faults the better.
            rarity = len(earlier) + (candidate.spec.fault.family not in _COMMON_FAMILIES) + random.random()
            choices.append(ScoredFault(score + _TIE_BREAK_WEIGHT / (1 + rarity), fault))
        return self._best(earlier, choices, excluded=self._chosen_sets)

    def best_extra_fault(
        self, earlier: Faults, site: CallSite, later: Sequence[InjectedFault], random: Random
    ) -> ScoredFault | None:
        """Returns the best fault for this call that should let the trial go on, to the `later` faults and beyond."""
        if site.tries + 1 >= _USUAL_TRIES:
            return None
        context = context_of(earlier, site.opener)
        choices = []
        for candidate in self._candidates_for(site):
            fault = InjectedFault(site, candidate, (site.kind,))
            stops_the_agent = fault.condition_at_place in self._stopping_conditions
            fails_the_trial = (site.kind, candidate.symptom) in self._harmful
            if stops_the_agent or fails_the_trial or not candidate.is_transient or fault.condition == DECEIVED:
                continue
            score = self._novelty.alone(fault) + self._novelty.after(context, fault)
            score += sum(self._novelty.after(context_of([fault]), other) for other in later)
            choices.append(ScoredFault(score * random.uniform(1, _MOST_JITTER), fault))
        return self._best(earlier, choices, excluded=set())

    def _best(
        self, earlier: Faults, choices: list[ScoredFault], excluded: set[frozenset[Hashable]]
    ) -> ScoredFault | None:
        """Returns the best choice that, with the `earlier` faults, is not excluded and holds no set known to fail."""
        for choice in sorted(choices, key=lambda choice: -choice.score):
            keys = keys_of((*earlier, choice.fault))
            if keys not in excluded and not any(failing <= keys for failing in self._failing_sets):
                return choice
        return None

    def _candidates_for(self, site: CallSite) -> list[Candidate]:
        if site.kind in self._applicable:
            return self._applicable[site.kind]
        return self._applicable_to_any_reply(site.call)

    def _applicable_to_any_reply(self, call: Call) -> list[Candidate]:
        applicable = []
        for candidate in self._candidates:
            fault = candidate.spec.fault
            needs_the_reply = fault.reaches and fault.family not in _NEED_NO_REPLY
            if not needs_the_reply and candidate.applies(call, self.baseline):
                applicable.append(candidate)
        return applicable
