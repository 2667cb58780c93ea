"""Crosses the baseline's calls with the faults that can fire on them."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

from msgspec.structs import replace

from tripup.core.calls import Call, History, Seam
from tripup.core.registry import explain
from tripup.core.targets import general
from tripup.core.text import count
from tripup.core.values import canonical
from tripup.errors import TripupError, did_you_mean
from tripup.faults.actions import Action
from tripup.faults.base import FAULTS, Hit
from tripup.faults.plan.sampling import Aimed, kind_of, spread, thinned
from tripup.faults.plan.schedule import calls_of, describe
from tripup.faults.plan.spec import Case, FaultSpec

_SHORT_ENOUGH = 250  # trials; a longer sweep is thinned
_COMMON_SEAMS = {Seam.MODEL, Seam.HTTP, Seam.FUNCTION, Seam.PROCESS}


@dataclass(frozen=True)
class PlanEntry:
    id: str
    case: Case
    where: str


@dataclass
class Plan:
    entries: list[PlanEntry] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


class Planner:
    def __init__(
        self, scenario: str, baseline: History, seed: int = 0, exhaustive: bool = False, resumable: bool = False
    ) -> None:
        """`resumable`: the agent is meant to carry on after a kill. One that starts over is sure to write twice."""
        self._scenario, self._baseline, self._seed, self._exhaustive = scenario, baseline, seed, exhaustive
        self._resumable = resumable
        self._identity: dict[int, str] = {}
        seen: Counter[tuple[Seam, str]] = Counter()
        for call in baseline.calls:
            seen[call.seam, kind_of(call)] += 1
            self._identity[call.step] = f"{kind_of(call)} #{seen[call.seam, kind_of(call)]}"
        self._passed_over = 0

    def sweep(self) -> Plan:
        found: list[Aimed] = []
        unplanned: dict[str, list[str]] = defaultdict(list)
        # An agent with no MCP server or hand-off need not hear of the faults that only those have.
        foreign = set(Seam) - _COMMON_SEAMS - {call.seam for call in self._baseline.calls}
        for fault in sorted(FAULTS.values(), key=lambda fault: fault.name):
            specs = [
                FaultSpec(fault.name, times=times, options=dict(options))
                for times in fault.sweep
                for options in fault.variants
            ]
            if not specs:
                unplanned["run only when named with --fault"].append(fault.name)
            elif Seam.PROCESS in fault.seams and not self._resumable:
                unplanned["planned only for an agent with a `resume` command in tripup.toml"].append(fault.name)
            elif aimed := [aimed for spec in specs for aimed in self._choose(spec, planning=True)]:
                found += aimed
            elif not fault.seams <= foreign:
                unplanned["no call for these faults to hit"].append(fault.name)
        kept = found if self._exhaustive or len(found) <= _SHORT_ENOUGH else thinned(found)
        notes = self._sampling_note()
        if skipped := len(found) - len(kept):
            notes.append(f"{count(skipped, 'trial')} where tools take turns at a fault; --exhaustive runs them")
        notes += [f"{why}: {', '.join(names)}" for why, names in sorted(unplanned.items())]
        return Plan([self.entry([aimed]) for aimed in kept], notes)

    def named(self, cases: Sequence[Case]) -> Plan:
        """Just these faults, in this order. One that can hit nothing still gets a trial, unless it is optional."""
        unfit = [case for case in cases if any(spec.optional and not any(self._choose(spec)) for spec in case)]
        self._passed_over = 0
        entries = [
            self.entry(combination)
            for case in cases
            if case not in unfit
            for combination in itertools.product(*(list(self._choose(spec)) or [self._astray(spec)] for spec in case))
        ]
        names = ", ".join(dict.fromkeys(" + ".join(spec.name for spec in case) for case in unfit))
        return Plan(entries, self._sampling_note() + [f"no call for these faults to hit: {names}"] * bool(unfit))

    def entry(self, faults: Sequence[Aimed]) -> PlanEntry:
        identity = [[aimed.spec.name, aimed.spec.times, aimed.spec.options, aimed.hits] for aimed in faults]
        digest = hashlib.sha256(canonical([self._scenario, identity]).encode()).hexdigest()
        return PlanEntry(digest[:12], tuple(aimed.spec for aimed in faults), "; ".join(aimed.where for aimed in faults))

    def _sampling_note(self) -> list[str]:
        skipped, self._passed_over = self._passed_over, 0
        note = f"{count(skipped, 'trial')} on calls between the first, middle and last; --exhaustive runs them"
        return [note] if skipped else []

    def _targets(self, spec: FaultSpec) -> list[str]:
        if spec.on is not None:
            return [spec.on]
        if Seam.PROCESS in spec.fault.seams:
            return ["agent"]
        calls = [call for call in calls_of(spec, self._baseline) if not call.carried_by]
        return list(dict.fromkeys(general(call.target) for call in calls))

    def _choose(self, unaimed: FaultSpec, planning: bool = False) -> Iterator[Aimed]:
        for target in self._targets(unaimed):
            spec = replace(unaimed, on=target)
            calls = calls_of(spec, self._baseline)
            numbers = {call.step: number for number, call in enumerate(calls, 1)}
            if spec.at is None:
                chosen = self._sample(spec, calls, planning)
            else:
                number = spec.call_number(len(calls))
                chosen = [(call, self._try(spec, call, planning)) for call in calls[number - 1 : number]]
                if unaimed.on is None:
                    chosen = [(call, action) for call, action in chosen if action is not None]
            for call, action in chosen:
                number = numbers[call.step]
                where = describe(spec, number, len(calls), action)
                yield Aimed(replace(spec, at=number), self._identity[call.step], where, call, action)

    def _sample(self, spec: FaultSpec, calls: list[Call], planning: bool) -> list[tuple[Call, Action | None]]:
        actions = {call.step: None if call.failed else self._try(spec, call, planning) for call in calls}
        kinds: dict[str, list[Call]] = defaultdict(list)
        for call in calls:
            if actions[call.step] is not None:
                kinds[kind_of(call)].append(call)
        chosen = [call for alike in kinds.values() for call in (alike if self._exhaustive else spread(alike))]
        self._passed_over += sum(map(len, kinds.values())) - len(chosen)
        return [(call, actions[call.step]) for call in sorted(chosen, key=lambda call: call.step)]

    def _try(self, spec: FaultSpec, call: Call, planning: bool) -> Action | None:
        if planning and call.changed and not spec.fault.reaches:
            return None  # the tool has run by the time that its result is seen, so its change cannot be refused
        if not spec.fault.reaches:  # as in a trial, where it acts before there is a reply
            call = replace(call, result=None, reply=None)
        try:
            return spec.fault.apply(Hit(call, spec.settings, Random(self._seed), self._baseline, planning))
        except TripupError:
            raise
        except Exception as error:
            raise TripupError(f'the fault "{spec.name}" failed on {call.target}: {explain(error)}') from error

    def _astray(self, spec: FaultSpec) -> Aimed:
        """Aimed at a call that the baseline did not make. A retry or a fallback may yet make it."""
        spec = replace(spec, on=next(iter(self._targets(spec)), None))
        total = len(calls_of(spec, self._baseline))
        number = spec.call_number(total)
        hits = f"{spec.on or '*'} {spec.agent or ''} #{number}"
        agents = sorted({call.agent for call in self._baseline.calls if call.agent})
        if spec.agent is not None and spec.agent not in agents:
            raise TripupError(
                f'{spec}: no call of the baseline is by "{spec.agent}". {did_you_mean(spec.agent, agents)}'
            )
        return Aimed(replace(spec, at=number), hits, describe(spec, number, total, None))
