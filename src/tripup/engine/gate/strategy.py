"""The strategy of `tripup gate`: it takes each scenario through the four phases."""

import itertools
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing

from msgspec.structs import replace

from tripup.core.events import Event, Planned, RunStarted, TrialFinished
from tripup.core.text import count
from tripup.core.verdicts import Finding, Outcome, Trial
from tripup.engine.caveats import limits_of
from tripup.engine.context import RunContext
from tripup.engine.gate.phases import Phases
from tripup.engine.gate.staleness import intent_digests
from tripup.engine.loop import Strategy
from tripup.engine.parallel import run_trials
from tripup.engine.scenario import PreparedScenario
from tripup.engine.sweep import planned
from tripup.engine.trial import Sample
from tripup.faults.plan.planner import Plan
from tripup.grading.checks.intent.deviation import ACTIONS
from tripup.store.catalog.fingerprint import Fingerprint, fingerprint
from tripup.store.gate_profile import GateProfile
from tripup.store.gate_record import TITLES, GateRecord, Phase, Status, WorstTrial

_CARRIED_ON = (Outcome.RECOVERED, Outcome.MISLED)


def fingerprint_of(prepared: PreparedScenario) -> Fingerprint:
    scenario = prepared.scenario()
    return fingerprint(scenario.agent, scenario.task, prepared.baseline, str(prepared.context.root))


def held_to(profile: GateProfile, trial: Trial) -> Trial:
    """A trial that passes on its outcome still fails the gate if it drifts too far."""
    drift = trial.deviation
    if not trial.passed or drift is None or drift["score"] < profile.deviation_below:
        return trial
    expected = f"a deviation below {profile.deviation_below:.2f}"
    why = "; ".join(reasons[0] for reasons in drift["evidence"].values())
    got = f"{drift['score']:.2f}, {drift['band']} ({ACTIONS[drift['band']]}): {why}"
    fix = "keep the agent to its intent; or, if this is meant, say so in [intent]"
    finding = Finding("unexpected-deviation", None, f"expected {expected}, and got {got}", None, expected, got, fix)
    return replace(trial, passed=False, findings=[finding, *trial.findings])


class PhaseRunner(Strategy):
    """Runs a scenario's phases in order, stops at the first that does not pass, and hands the record to `keep`."""

    def __init__(
        self, context: RunContext, profile: GateProfile, keep: Callable[[GateRecord], None], kept: Iterable[Phase] = ()
    ) -> None:
        """`kept` are the phases of an earlier record that still hold, and are not run again."""
        self._context, self._profile = context, profile
        self._keep = keep
        self._kept = {phase.number: phase for phase in kept}
        self._phases = {number: Phase(number=number, name=title) for number, title in TITLES.items()}
        self._last = profile.phases  # falls to the first phase that a scenario does not pass
        self._fingerprints: dict[str, Fingerprint] = {}
        self._indexes = itertools.count()

    def conclude(self, started: RunStarted) -> None:
        settings = self._context.settings
        if settings.plan_only:
            return
        phases = [self._settled(phase, started.started) for phase in self._phases.values()]
        record = GateRecord(
            date=started.started,
            run=started.run,
            profile=self._profile,
            phases=phases,
            fingerprint=self._fingerprints,
            intent=intent_digests(settings.config),
            jobs=started.settings["jobs"],
            services=settings.config.services,
        )
        record.passed = not record.stopped_at and any(phase.status is Status.PASSED for phase in phases)
        self._keep(record)

    async def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        settings, scenario = prepared.context.settings, prepared.scenario()
        self._fingerprints[prepared.id] = fingerprint_of(prepared)
        phases = Phases.plan(prepared.planner(), prepared.baseline, settings.config.intent, settings.cases)
        held_out = prepared.context.held_out
        phases.entries = {number: held_out.withhold(Plan(found)).entries for number, found in phases.entries.items()}
        scenario.left_out, scenario.limits = [*phases.left_out, *held_out.notes], limits_of(prepared)
        survived: set[str] = set()
        for number, phase in self._phases.items():
            if number > self._last or number in self._kept:
                continue
            known = None if settings.plan_only or 1 in self._kept else survived
            entries = (
                phases.compound(known, settings.seed, settings.exhaustive) if number == 4 else phases.entries[number]
            )
            if not entries:
                phase.why = phase.why or phases.why_none(number)
                continue
            samples = [Sample(entry, next(self._indexes), k) for entry in entries for k in range(settings.repeat)]
            scenario.planned += len(samples)
            yield Planned(scenario, planned(samples), title=f"phase {number}, {phase.name}")
            if settings.plan_only:
                continue
            async with aclosing(run_trials(prepared, samples)) as results:
                async for result in results:
                    trial = held_to(self._profile, result.trial)
                    if _is_no_pair(trial) and trial.id not in phases.own:
                        phase.unpaired += 1
                        continue
                    survived |= {trial.id} if trial.outcome in _CARRIED_ON else set()
                    _count(phase, trial, trial.id in phases.own)
                    yield TrialFinished(trial, result.history)
            if phase.failed or phase.status is Status.INCONCLUSIVE or self._is_unsure(phase):
                self._last = number
                phase.status = Status.FAILED if phase.failed else Status.INCONCLUSIVE

    def _is_unsure(self, phase: Phase) -> bool:
        return phase.inconclusive > self._profile.inconclusive_share * phase.trials

    def _settled(self, phase: Phase, date: str) -> Phase:
        profile = self._profile
        if phase.number > profile.phases:
            return replace(phase, status=Status.NOT_REQUIRED, why=f"{profile.risk} risk does not ask for it")
        if phase.number > self._last:
            return replace(phase, status=Status.NOT_RUN, why=f"phase {self._last} must pass first")
        if phase.number in self._kept:
            return self._kept[phase.number]
        if not phase.trials:
            return replace(phase, status=Status.NOT_APPLICABLE, why=phase.why or "no pair of faults fired", date=date)
        of = f"of {count(phase.trials, 'trial')}"
        unsure = f"{phase.inconclusive:,} {of} could not be judged"
        if phase.failed:
            return replace(phase, status=Status.FAILED, why=f"{phase.failed:,} {of} failed", date=date)
        if phase.status is Status.INCONCLUSIVE:
            return replace(phase, why=unsure, date=date)
        why = unsure if phase.inconclusive else count(phase.trials, "trial")
        why += f", and {phase.unpaired:,} more in which a fault never fired" if phase.unpaired else ""
        return replace(phase, status=Status.PASSED, why=why, date=date)


def _is_no_pair(trial: Trial) -> bool:
    """The first fault led the agent away from the call that the second was aimed at."""
    return trial.passed is None and len(trial.faults) > 1 and not all(fault.fired for fault in trial.faults)


def _count(phase: Phase, trial: Trial, is_own: bool) -> None:
    phase.trials += 1
    phase.failed += trial.passed is False
    phase.inconclusive += trial.passed is None
    if is_own and trial.passed is None:  # a surprise that never happened must not get by as one of a few
        phase.status = Status.INCONCLUSIVE
    drift, worst = trial.deviation, phase.worst
    if (
        drift
        and trial.passed is not None
        and (worst is None or (drift["score"], trial.id) > (worst.score, worst.trial))
    ):
        phase.worst = WorstTrial(trial.id, drift["score"], drift["band"], drift["dimensions"])
