"""What the trials so far have shown of an agent, and so which fault is best on a given call. Pure."""

from collections.abc import Hashable, Iterable, Sequence
from random import Random

from tripup.core.calls import Call, History
from tripup.engine.explore.candidates import LIED_TO, Candidate
from tripup.engine.explore.novelty import InjectedFault, Novelty, setting
from tripup.engine.explore.paths import CallSite

Faults = tuple[InjectedFault, ...]
Choice = tuple[float, InjectedFault]
_EVERYDAY = ("refusal", "connection")
_NEED_NO_REPLY = ("connection", "delay")
_DEAD_END = 0.2  # what an agent carries into a call matters little if it stops there
_USUAL_TRIES = 3


def names(faults: Iterable[InjectedFault]) -> frozenset[Hashable]:
    return frozenset(one.name for one in faults)


class SearchState:
    def __init__(self, baseline: History, moves: Sequence[Candidate]) -> None:
        self.baseline, self._moves = baseline, moves
        self._novelty = Novelty()
        self._fitting: dict[str, list[Candidate]] = {}  # by kind of call, once one has been seen whole
        self._chosen: set[frozenset[Hashable]] = set()
        self._fatal: list[frozenset[Hashable]] = []
        self._harmful: set[Hashable] = set()  # kinds of call, each with a symptom that fails a trial by itself
        self._stops: set[Hashable] = set()  # predicaments in which the agent gave up
        self.retried: set[Hashable] = set()  # places at which it tried again, and went on

    def survey(self, sites: Iterable[CallSite]) -> None:
        for site in sites:
            if site.kind not in self._fitting and not (site.call.fault or site.call.failed):
                self._fitting[site.kind] = [move for move in self._moves if move.applies(site.call, self.baseline)]

    def note(self, faults: Faults) -> None:
        """These have been tried together, or are about to be."""
        self._chosen.add(names(faults))
        for index, one in enumerate(faults):
            self._novelty.note(setting(faults[:index]), one)

    def learn(self, met: Faults, history: History, failed: bool) -> None:
        baseline, last = self.baseline, met[-1]
        stopped = history.exit_code != baseline.exit_code or len(history.effects) < len(baseline.effects)
        if stopped:
            self._stops.add(last.predicament)
        if not failed:
            self.note(met)
            ridden_out = met[:-1] if stopped else met
            self.retried.update(one.site.place for one in ridden_out if one.was_retried and one.move.passes)
            return
        self._fatal.append(names(met))
        if len(met) == 1:
            self._harmful.add((last.site.kind, last.move.symptom))

    def lead(self, earlier: Faults, site: CallSite, random: Random) -> Choice | None:
        """The best fault that has not been tried here after these. An outage from a retry on is one from the start."""
        fitting = (InjectedFault(site, move) for move in self._moves_for(site) if move.passes or not site.tries)
        before, choices = setting(earlier, site.opener), []
        goes_on_without = not all(one.was_retried for one in earlier)
        for one in fitting:
            is_last = one.predicament in self._stops or not (one.move.passes or goes_on_without)
            worth = self._novelty.alone(one) + self._novelty.after(before, one) * (_DEAD_END if is_last else 1)
            # With nothing else to choose between them, the fewer and the commoner the faults the better.
            rarity = len(earlier) + (one.move.spec.fault.family not in _EVERYDAY) + random.random()
            choices.append((worth + 0.1 / (1 + rarity), one))
        return self._best(earlier, choices, self._chosen)

    def rider(self, earlier: Faults, site: CallSite, later: Sequence[InjectedFault], random: Random) -> Choice | None:
        """The best fault here that should let the trial go on, to the `later` ones and beyond."""
        before, choices = setting(earlier, site.opener), []
        for move in self._moves_for(site) if site.tries + 1 < _USUAL_TRIES else ():
            one = InjectedFault(site, move, (site.kind,))
            ends_it = one.predicament in self._stops or (site.kind, move.symptom) in self._harmful
            if move.passes and one.plight != LIED_TO and not ends_it:
                worth = self._novelty.alone(one) + self._novelty.after(before, one)
                worth += sum(self._novelty.after(setting([one]), other) for other in later)
                choices.append((worth * random.uniform(1, 1.2), one))  # or the trials of a batch would choose alike
        return self._best(earlier, choices, set())

    def _best(self, earlier: Faults, choices: list[Choice], taken: set[frozenset[Hashable]]) -> Choice | None:
        for choice in sorted(choices, key=lambda choice: -choice[0]):
            faults = names((*earlier, choice[1]))
            if faults not in taken and not any(fatal <= faults for fatal in self._fatal):
                return choice
        return None

    def _moves_for(self, site: CallSite) -> list[Candidate]:
        return self._fitting[site.kind] if site.kind in self._fitting else self._blindly(site.call)

    def _blindly(self, call: Call) -> list[Candidate]:
        """Those that fit whatever its reply would be."""
        sure = (move for move in self._moves if not move.spec.fault.reaches or move.spec.fault.family in _NEED_NO_REPLY)
        return [move for move in sure if move.applies(call, self.baseline)]
