"""Sorts a scenario's trials into the gate's four phases, and plans the pairs of faults for the last."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

from tripup.config.intent import Intent
from tripup.config.load import surprises_of
from tripup.core.calls import Call, History
from tripup.core.targets import without_ids
from tripup.core.text import count
from tripup.engine.boundary_cases import sweep_with_surprises
from tripup.faults.plan.planner import PlanEntry, Planner
from tripup.faults.plan.schedule import calls_of
from tripup.faults.plan.spec import Case
from tripup.grading.team.handoffs import agents_in
from tripup.store.gate_record import COMPOUND, DEGRADED_DEPENDENCY, HAND_OFF, POISONED_CONTEXT, phase_number

_SINGLE_FAULT_PHASES = (DEGRADED_DEPENDENCY, POISONED_CONTEXT, HAND_OFF)
_MOST_PAIRS = 24
_MOST_PAIRS_EXHAUSTIVE = 200


def phase_of(case: Case) -> int:
    """Returns the number of a case's phase."""
    return phase_number([spec.name for spec in case], case[0].fault.family)


@dataclass
class Phases:
    """The planned trials of one scenario, by phase."""

    planner: Planner
    baseline: History
    entries: dict[int, list[PlanEntry]] = field(default_factory=lambda: {1: [], 2: [], 3: [], 4: []})
    own: set[str] = field(default_factory=set)  # the ids of the cases that the user stated
    left_out: list[str] = field(default_factory=list)

    @classmethod
    def plan(cls, planner: Planner, baseline: History, intent: Intent, cases: list[Case]) -> "Phases":
        """Plans the sweep, the config's faults and surprises, and the cases at the edges of its thresholds."""
        sweep = sweep_with_surprises(planner, baseline, intent)
        own = planner.named([*surprises_of(intent), *cases]).entries
        phases = cls(planner, baseline, own={entry.id for entry in own})
        phases.left_out = sweep.left_out
        unique: dict[str, PlanEntry] = {}
        for entry in (*own, *sweep.entries):
            unique.setdefault(entry.id, entry)
        for entry in unique.values():
            phases.entries[phase_of(entry.case)].append(entry)
        return phases

    def why_none(self, number: int) -> str:
        """Says why a phase has no trials."""
        if number == POISONED_CONTEXT:
            return "the agent reads nothing that could be poisoned"
        if number == HAND_OFF:
            agents = agents_in(self.baseline)
            return f"no hand-off was seen between the {count(len(agents), 'agent')}" if agents else "there is one agent"
        if number == COMPOUND:
            return "no fault that the agent gets over can be followed by another"
        return "no fault applies to its calls"

    def compound(self, survived: Collection[str] | None, seed: int, exhaustive: bool) -> list[PlanEntry]:
        """Returns the last phase's trials: pairs of faults, and the user's own cases of several.

        `survived` holds the ids of the trials that the agent got through, or is None if those are not known.
        """
        most = _MOST_PAIRS_EXHAUSTIVE if exhaustive else _MOST_PAIRS
        pairs = self.planner.named(list(islice(self._pairs(survived, seed), most))).entries
        return list({entry.id: entry for entry in (*pairs, *self.entries[COMPOUND])}.values())

    def _pairs(self, survived: Collection[str] | None, seed: int) -> Iterator[Case]:
        """Yields a fault that the agent got over, then another on a later call. Each family takes its turn."""
        calls: dict[str, Call] = {}  # by the id of the entry that is aimed at it
        singles = []
        for entry in chain.from_iterable(self.entries[number] for number in _SINGLE_FAULT_PHASES):
            call = self._call(entry) if len(entry.case) == 1 else None
            if call:
                calls[entry.id] = call
                singles.append(entry)
        singles.sort(key=lambda entry: _shuffle_key(seed, entry))
        firsts = [entry for entry in singles if entry.case[0].times == 1 and (survived is None or entry.id in survived)]
        for second in _taking_turns(singles):
            hit = calls[second.id]
            earlier = [first for first in firsts if calls[first.id].step < hit.step]
            if hit.write:  # after a lie the write differs from the recorded one, and a read-back could only be guessed
                earlier = [first for first in earlier if phase_of(first.case) == DEGRADED_DEPENDENCY]
            # A retry shifts the numbers of its target's calls, so the second fault is best aimed at another.
            fitting = [first for first in earlier if _target(first) != _target(second)]
            if not fitting and not second.case[0].fault.reaches:
                fitting = earlier
            if fitting:
                yield min(fitting, key=lambda first: _shuffle_key(seed, first, second)).case + second.case

    def _call(self, entry: PlanEntry) -> Call | None:
        """Returns the baseline's call that a single fault is aimed at, if there is one."""
        spec = entry.case[0]
        calls = calls_of(spec, self.baseline)
        number = spec.call_number(len(calls))
        return calls[number - 1] if number <= len(calls) else None


def _shuffle_key(seed: int, *entries: PlanEntry) -> bytes:
    """Returns a key that sorts entries into a random order, which depends on the seed alone."""
    return hashlib.sha256(f"{seed} {[entry.id for entry in entries]}".encode()).digest()


def _target(entry: PlanEntry) -> str:
    return without_ids(entry.case[0].on or "")


def _taking_turns(entries: list[PlanEntry]) -> Iterator[PlanEntry]:
    """Yields the entries with one from each family of fault in turn."""
    families: dict[str, list[PlanEntry]] = {}
    for entry in entries:
        families.setdefault(entry.case[0].fault.family, []).append(entry)
    for turn in zip_longest(*families.values()):
        yield from filter(None, turn)
