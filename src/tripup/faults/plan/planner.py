"""Plans trials by crossing the baseline's calls with the faults that can fire on them."""

import dataclasses
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

from msgspec.structs import replace

from tripup.core.calls import Call, History, Seam
from tripup.core.estimate import Estimate
from tripup.core.registry import explain
from tripup.core.targets import without_ids
from tripup.core.text import count
from tripup.core.values import canonical
from tripup.errors import TripupError, did_you_mean
from tripup.faults.actions import Action
from tripup.faults.base import FAULTS, Fault, Hit
from tripup.faults.plan.estimate import Estimator
from tripup.faults.plan.priority import Ranking
from tripup.faults.plan.sampling import AimedFault, first_middle_last, kind_of
from tripup.faults.plan.schedule import calls_of, describe
from tripup.faults.plan.spec import Case, FaultSpec

_NO_CALL = "the agent makes no call that these faults apply to"
_COMMON_SEAMS = {Seam.MODEL, Seam.HTTP, Seam.FUNCTION, Seam.PROCESS}


@dataclass(frozen=True)
class PlanEntry:
    """One trial of a plan."""

    id: str  # the same in every run, for the same scenario, faults and calls
    case: Case
    where: str  # the calls that it hits, in words for the report
    rank: int = 0  # the lowest run first
    first_step: int = 0  # of the baseline, that a fault hits
    estimate: Estimate = Estimate()  # noqa: RUF009  # if nothing is recorded for it yet


@dataclass
class Plan:
    """The trials to run, and notes for the user on what was left out."""

    entries: list[PlanEntry] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


class Planner:
    """Builds the plans of one scenario from its baseline."""

    def __init__(
        self,
        scenario: str,
        baseline: History,
        seed: int = 0,
        exhaustive: bool = False,
        resumable: bool = False,
        quick: bool = False,
        takes_signals: bool = False,
    ) -> None:
        """With both `quick` and `exhaustive`, the plan is the quick one, and the model is asked everything."""
        self._scenario = scenario
        self._baseline = baseline
        self._seed = seed
        self._quick = quick
        self._exhaustive = exhaustive and not quick
        self._estimator = Estimator(baseline, asks_everything=exhaustive)
        # Whether the agent is meant to carry on after a kill. One that starts over is sure to write twice.
        self._resumable = resumable
        self._takes_signals = takes_signals
        self._identity: dict[tuple[int, int], str] = {}  # by position: a name for the call that holds when steps shift
        seen: Counter[tuple[Seam, str]] = Counter()
        for call in baseline.every_call:
            kind = call.target if call.session else kind_of(call)
            seen[call.seam, kind] += 1
            self._identity[call.position] = f"{kind} #{seen[call.seam, kind]}"
        self._unsampled = 0  # trials that sampling has skipped since the last note about them

    def sweep(self) -> Plan:
        """Plans the sweep: each fault on as many of the calls that it applies to as the plan can afford."""
        found, unplanned = self._aim_every_fault()
        ranking = Ranking(found, self._baseline)
        kept = ranking.sweep
        if self._quick:
            kept = ranking.quick
        elif self._exhaustive:
            kept = ranking.everything
        notes = self._sampling_note()
        if self._quick:
            notes = _quick_notes(kept, ranking.sweep)
        elif len(kept) < len(found):
            skipped = count(len(found) - len(kept), "trial")
            notes.append(f"{skipped} that would repeat a fault on more tools or calls; --exhaustive runs them")
        notes += [f"{reason}: {', '.join(names)}" for reason, names in sorted(unplanned.items())]
        ranks = {aimed: rank for rank, aimed in enumerate(kept)}
        return Plan([self.entry([aimed], ranks[aimed]) for aimed in found if aimed in ranks], notes)

    def every_trial(self) -> list[PlanEntry]:
        """Returns each trial that a sweep chooses from."""
        found, _ = self._aim_every_fault()
        self._unsampled = 0
        return [self.entry([aimed]) for aimed in found]

    def _aim_every_fault(self) -> tuple[list[AimedFault], dict[str, list[str]]]:
        """Returns each fault aimed at a sample of its calls, and the names of the faults left out, by the reason."""
        found: list[AimedFault] = []
        unplanned: dict[str, list[str]] = defaultdict(list)
        # An agent with no MCP server or hand-off need not hear of the faults that only those have.
        unused_seams = set(Seam) - _COMMON_SEAMS - {call.seam for call in self._baseline.every_call}
        for fault in sorted(FAULTS.values(), key=lambda fault: fault.name):
            specs = _sweep_specs(fault)
            unsuited = self._why_unsuited(fault)
            if not specs:
                unplanned["run only when named with --fault"].append(fault.name)
            elif unsuited:
                unplanned[unsuited].append(fault.name)
            else:
                trials = [aimed for spec in specs for aimed in self._aim_in_turns(spec)]
                found += trials
                if not trials and not fault.seams <= unused_seams:
                    unplanned[_NO_CALL].append(fault.name)
        return found, unplanned

    def _why_unsuited(self, fault: Fault) -> str:
        """Returns why a sweep does not aim this fault at the agent's process, or "" if it may."""
        if fault.name == "interrupt":  # it needs no restart
            return "" if self._takes_signals else "planned only for a command, and not for a server or a function"
        if Seam.PROCESS in fault.seams and not self._resumable:
            return "planned only for an agent that is seen to keep a session, or has `resume` in tripup.toml"
        return ""

    def named(self, cases: Sequence[Case]) -> Plan:
        """Plans just these cases, in this order. A fault that can hit no call still gets a trial, unless optional."""
        dropped = [case for case in cases if any(self._is_optional_with_no_call(spec) for spec in case)]
        self._unsampled = 0  # that check sampled calls too, and they must not count twice
        entries: list[PlanEntry] = []
        for case in cases:
            if case not in dropped:
                choices = [list(self._aim(spec)) or [self._aim_past_baseline(spec)] for spec in case]
                entries += map(self.entry, itertools.product(*choices))
        notes = self._sampling_note()
        if dropped:
            names = dict.fromkeys(" + ".join(spec.name for spec in case) for case in dropped)
            notes.append(f"{_NO_CALL}: {', '.join(names)}")
        return Plan(entries, notes)

    def entry(self, faults: Sequence[AimedFault], rank: int = 0) -> PlanEntry:
        """Returns the trial in which these faults fire together."""
        identity = [[aimed.spec.name, aimed.spec.times, aimed.spec.options, aimed.hits] for aimed in faults]
        digest = hashlib.sha256(canonical([self._scenario, identity]).encode()).hexdigest()
        return PlanEntry(
            id=digest[:12],
            case=tuple(aimed.spec for aimed in faults),
            where="; ".join(aimed.where for aimed in faults),
            rank=rank,
            first_step=min((aimed.call.step for aimed in faults if aimed.call), default=0),
            estimate=self._estimator.of_trial(faults),
        )

    def _is_optional_with_no_call(self, spec: FaultSpec) -> bool:
        return spec.optional and not any(self._aim(spec))

    def _sampling_note(self) -> list[str]:
        """Returns a note on the trials that sampling skipped, if it skipped any, and resets their count."""
        skipped = self._unsampled
        self._unsampled = 0
        if not skipped:
            return []
        return [f"{count(skipped, 'trial')} on calls other than the first, middle and last; --exhaustive runs them"]

    def _targets(self, spec: FaultSpec) -> list[str]:
        """Returns the spec's own target, or else every target in the baseline that its fault can hit."""
        if spec.on is not None:
            return [spec.on]
        if Seam.PROCESS in spec.fault.seams:
            return ["agent"]
        calls = [call for call in calls_of(spec, self._baseline) if not call.carried_by]
        return list(dict.fromkeys(without_ids(call.target) for call in calls))

    def _aim(self, unaimed: FaultSpec, planning: bool = False) -> Iterator[AimedFault]:
        """Yields the spec once for each call of the baseline that it is to hit, with `on` and `at` filled in."""
        for target in self._targets(unaimed):
            spec = replace(unaimed, on=target)
            calls = calls_of(spec, self._baseline)
            numbers = {call.position: number for number, call in enumerate(calls, 1)}
            if spec.at is None:
                chosen = self._sample(spec, calls, planning)
            else:
                number = spec.call_number(len(calls))
                chosen = [(call, self._dry_run(spec, call, planning)) for call in calls[number - 1 : number]]
                if unaimed.on is None:
                    chosen = [(call, action) for call, action in chosen if action is not None]
            for call, action in chosen:
                number = numbers[call.position]
                where = describe(spec, number, len(calls), action)
                yield AimedFault(replace(spec, at=number), self._identity[call.position], where, call, action)

    def _aim_in_turns(self, spec: FaultSpec) -> Iterator[AimedFault]:
        """Aims a spec of the default sweep, and gives each call the next of the fault's `turns`."""
        for aimed, turn in zip(self._aim(spec, planning=True), itertools.cycle(spec.fault.turns)):
            yield dataclasses.replace(aimed, spec=replace(aimed.spec, options={**aimed.spec.options, **turn}))

    def _sample(self, spec: FaultSpec, calls: list[Call], planning: bool) -> list[tuple[Call, Action | None]]:
        """Returns the first, middle and last call of each kind that the fault applies to, each with its action."""
        actions: dict[tuple[int, int], Action] = {}
        by_kind: dict[str, list[Call]] = defaultdict(list)
        for call in calls:
            if call.failed or (planning and call.aside):
                continue
            action = self._dry_run(spec, call, planning)
            if action is not None:
                actions[call.position] = action
                by_kind[kind_of(call)].append(call)
        chosen: list[Call] = []
        for alike in by_kind.values():
            sample = alike if self._exhaustive else first_middle_last(alike)
            chosen += sample
            self._unsampled += len(alike) - len(sample)
        return [(call, actions[call.position]) for call in sorted(chosen, key=lambda call: call.position)]

    def _dry_run(self, spec: FaultSpec, call: Call, planning: bool) -> Action | None:
        """Returns what the fault would do to a call of the baseline, or None if it does not apply."""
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

    def _aim_past_baseline(self, spec: FaultSpec) -> AimedFault:
        """Aims a fault at a call that the baseline did not make. A retry or a fallback may yet make it."""
        spec = replace(spec, on=next(iter(self._targets(spec)), None))
        total = len(calls_of(spec, self._baseline))
        number = spec.call_number(total)
        hits = f"{spec.on or '*'} {spec.agent or ''} #{number}"
        agents = sorted({call.agent for call in self._baseline.calls if call.agent})
        if spec.agent is not None and spec.agent not in agents:
            raise TripupError(
                f'{spec}: no agent named "{spec.agent}" made a call in the baseline. {did_you_mean(spec.agent, agents)}'
            )
        return AimedFault(replace(spec, at=number), hits, describe(spec, number, total, None))


def _quick_notes(quick: list[AimedFault], sweep: list[AimedFault]) -> list[str]:
    """Returns notes on what a quick plan leaves to the default sweep."""
    if len(quick) == len(sweep):
        return []
    notes = [f"{count(len(sweep) - len(quick), 'trial')} of the default sweep, since this run is --quick"]
    faults = sorted({aimed.spec.name for aimed in sweep} - {aimed.spec.name for aimed in quick})
    if faults:
        notes.append(f"left to the default sweep, since another fault of their class is tried: {', '.join(faults)}")
    return notes


def _sweep_specs(fault: Fault) -> list[FaultSpec]:
    """Returns a spec for each combination of `times` and options that the default sweep tries."""
    combinations = itertools.product(fault.sweep, fault.variants)
    return [FaultSpec(fault.name, times=times, options=dict(options)) for times, options in combinations]
