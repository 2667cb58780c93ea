"""Which trials belong to which phase."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest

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

_BY_FAMILY = {"lie": 2, "injection": 2, "noise": 2, "hand-off": 3}  # any other class degrades a dependency
_PAIRS, _PAIRS_EXHAUSTIVE = 24, 200


def phase_of(case: Case) -> int:
    phases = {_BY_FAMILY.get(spec.fault.family, 1) for spec in case}
    return phases.pop() if len(case) == 1 or all(spec.name == "patch" for spec in case) else 4


@dataclass
class Phases:
    planner: Planner
    baseline: History
    entries: dict[int, list[PlanEntry]] = field(default_factory=lambda: {1: [], 2: [], 3: [], 4: []})
    own: set[str] = field(default_factory=set)  # the ids of the cases that the user stated
    left_out: list[str] = field(default_factory=list)

    @classmethod
    def plan(cls, planner: Planner, baseline: History, intent: Intent, cases: list[Case]) -> "Phases":
        """The sweep, the config's faults and surprises, and the cases at the edges of its thresholds."""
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
        if number == 3:
            agents = agents_in(self.baseline)
            return f"no hand-off was seen between the {count(len(agents), 'agent')}" if agents else "there is one agent"
        if number == 4:
            return "no fault that the agent gets over can be followed by another"
        return "the agent reads nothing that could be poisoned" if number == 2 else "no fault applies to its calls"

    def compound(self, survived: Collection[str] | None, seed: int, exhaustive: bool) -> list[PlanEntry]:
        """Pairs: a fault that the agent got over, then another on a later call. Each class of fault takes its turn."""
        singles = [entry for number in (1, 2, 3) for entry in self.entries[number] if len(entry.case) == 1]
        calls = {entry.id: call for entry in singles if (call := self._call(entry))}

        def lot(*entries: PlanEntry) -> bytes:
            return hashlib.sha256(f"{seed} {[entry.id for entry in entries]}".encode()).digest()

        singles = sorted((entry for entry in singles if entry.id in calls), key=lot)
        firsts = [entry for entry in singles if entry.case[0].times == 1 and (survived is None or entry.id in survived)]

        def pairs() -> Iterator[Case]:
            for second in _taking_turns(singles):
                hit = calls[second.id]
                # After a lie the write differs from the recorded one, and a read-back of it could only be guessed.
                earlier = [
                    one
                    for one in firsts
                    if calls[one.id].step < hit.step and not (hit.write and phase_of(one.case) > 1)
                ]
                # A retry shifts the numbers of its target's calls, so the second fault is best aimed at another.
                apart = [first for first in earlier if _target(first) != _target(second)]
                if fitting := apart or ([] if second.case[0].fault.reaches else earlier):
                    yield min(fitting, key=lambda first: lot(first, second)).case + second.case

        cases = list(islice(pairs(), _PAIRS_EXHAUSTIVE if exhaustive else _PAIRS))
        return list({entry.id: entry for entry in (*self.planner.named(cases).entries, *self.entries[4])}.values())

    def _call(self, entry: PlanEntry) -> Call | None:
        spec = entry.case[0]
        calls = calls_of(spec, self.baseline)
        number = spec.call_number(len(calls))
        return calls[number - 1] if number <= len(calls) else None


def _target(entry: PlanEntry) -> str:
    return without_ids(entry.case[0].on or "")


def _taking_turns(entries: list[PlanEntry]) -> Iterator[PlanEntry]:
    families: dict[str, list[PlanEntry]] = {}
    for entry in entries:
        families.setdefault(entry.case[0].fault.family, []).append(entry)
    return (entry for turn in zip_longest(*families.values()) for entry in turn if entry)
