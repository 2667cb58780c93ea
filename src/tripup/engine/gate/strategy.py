"""The strategy of `tripup gate`: it takes each scenario through the four phases."""

import itertools
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing

from msgspec.structs import replace

from tripup.core.events import Event, RunStarted, TrialFinished
from tripup.core.text import count
from tripup.core.verdicts import Finding, Outcome, Trial
from tripup.engine.caveats import limits_of
from tripup.engine.context import RunContext
from tripup.engine.gate.phases import Phases
from tripup.engine.gate.staleness import intent_digests
from tripup.engine.loop import Strategy
from tripup.engine.scenario import PreparedScenario
from tripup.engine.sweep import announce_and_run, samples_of
from tripup.faults.plan.planner import Plan, PlanEntry
from tripup.grading.checks.intent.deviation import ACTIONS
from tripup.store.catalog.fingerprint import Fingerprint, fingerprint
from tripup.store.gate_profile import GateProfile
from tripup.store.gate_record import COMPOUND, DEGRADED_DEPENDENCY, TITLES, GateRecord, Phase, Status, WorstTrial

_SURVIVED = (Outcome.RECOVERED, Outcome.MISLED)


def fingerprint_of(prepared: PreparedScenario) -> Fingerprint:
    """Returns the fingerprint of a scenario's baseline, by which a later run can tell that the build has changed."""
    scenario = prepared.scenario()
    return fingerprint(scenario.agent, scenario.task, prepared.baseline, str(prepared.context.root), prepared.code())


def _held_to_deviation_limit(profile: GateProfile, trial: Trial) -> Trial:
    """Returns the trial, as failed if it passed on its outcome but deviates from the intent more than is allowed."""
    deviation = trial.deviation
    if not trial.passed or deviation is None or deviation["score"] < profile.deviation_below:
        return trial
    expected = f"a deviation below {profile.deviation_below:.2f}"
    why = "; ".join(reasons[0] for reasons in deviation["evidence"].values())
    got = f"{deviation['score']:.2f}, {deviation['band']} ({ACTIONS[deviation['band']]}): {why}"
    fix = "keep the agent to its intent; or, if this is meant, say so in [intent]"
    finding = Finding("unexpected-deviation", None, f"expected {expected}, and got {got}", None, expected, got, fix)
    return replace(trial, passed=False, findings=[finding, *trial.findings])


class PhaseRunner(Strategy):
    """Runs a scenario's phases in order, stops at the first that does not pass, and hands the record to `keep`."""

    def __init__(
        self,
        context: RunContext,
        profile: GateProfile,
        keep: Callable[[GateRecord], None],
        kept: Iterable[Phase] = (),
        only: int | None = None,
    ) -> None:
        """`kept` are the phases of an earlier record that still hold, and are not run again.

        With `only`, no other phase is run.
        """
        self._context = context
        self._profile = profile
        self._keep = keep
        self._kept = {phase.number: phase for phase in kept}
        self._only = only
        self._changed_writes = 0
        self._phases = {number: Phase(number=number, name=title) for number, title in TITLES.items()}
        self._last_phase = profile.phases  # falls to the first phase that a scenario does not pass
        self._fingerprints: dict[str, Fingerprint] = {}
        self._indexes = itertools.count()

    def conclude(self, started: RunStarted) -> None:
        settings = self._context.settings
        if settings.plan_only:
            return
        phases = [self._with_final_status(phase, started.started) for phase in self._phases.values()]
        record = GateRecord(
            date=started.started,
            run=started.run,
            profile=self._profile,
            phases=phases,
            fingerprint=self._fingerprints,
            intent=intent_digests(settings.config),
            jobs=started.settings["jobs"],
            services=settings.config.services,
            changed_writes=self._changed_writes,
            only=self._only,
        )
        statuses = {phase.status for phase in phases}
        is_unmet = record.stopped_at or record.changed_writes or Status.NOT_RUN in statuses
        record.passed = Status.PASSED in statuses and not is_unmet
        self._keep(record)

    async def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        settings = prepared.context.settings
        scenario = prepared.scenario()
        self._fingerprints[prepared.id] = fingerprint_of(prepared)
        self._changed_writes += len(scenario.changed_writes)
        phases = Phases.plan(prepared.planner(), prepared.baseline, settings.config.intent, settings.cases)
        held_out = prepared.context.held_out
        phases.entries = {number: held_out.withhold(Plan(found)).entries for number, found in phases.entries.items()}
        scenario.left_out = [*phases.left_out, *held_out.notes]
        scenario.limits = limits_of(prepared)
        survived: set[str] = set()
        for number, phase in self._phases.items():
            if number > self._last_phase or not self._is_to_run(number):
                continue
            entries = self._entries(phases, number, survived)
            if not entries:
                phase.why = phase.why or phases.why_none(number)
                continue
            samples = samples_of(entries, settings.repeat, self._indexes)
            scenario.planned += len(samples)
            events = announce_and_run(prepared, scenario, samples, title=f"phase {number}, {phase.name}")
            async with aclosing(events):
                async for result in events:
                    if not isinstance(result, TrialFinished):
                        yield result
                        continue
                    trial = _held_to_deviation_limit(self._profile, result.trial)
                    if _is_unpaired(trial) and trial.id not in phases.own:
                        phase.unpaired += 1
                        continue
                    if trial.outcome in _SURVIVED:
                        survived.add(trial.id)
                    _add_trial(phase, trial, trial.id in phases.own)
                    yield TrialFinished(trial, result.history)
            if phase.failed or phase.status is Status.INCONCLUSIVE or self._has_too_many_inconclusive(phase):
                self._last_phase = number
                phase.status = Status.FAILED if phase.failed else Status.INCONCLUSIVE

    def _is_to_run(self, number: int) -> bool:
        return number not in self._kept and self._only in (None, number)

    def _entries(self, phases: Phases, number: int, survived: set[str]) -> list[PlanEntry]:
        """Returns a phase's trials. Pairs start with a fault that the agent `survived`, if the first phase has run."""
        if number != COMPOUND:
            return phases.entries[number]
        settings = self._context.settings
        first_phase_ran = not settings.plan_only and self._is_to_run(DEGRADED_DEPENDENCY)
        return phases.compound(survived if first_phase_ran else None, settings.seed, settings.exhaustive)

    def _has_too_many_inconclusive(self, phase: Phase) -> bool:
        return phase.inconclusive > self._profile.inconclusive_share * phase.trials

    def _with_final_status(self, phase: Phase, date: str) -> Phase:
        """Returns a phase as the record keeps it, with its status and the reason for it."""
        profile = self._profile
        if phase.number > profile.phases:
            return replace(phase, status=Status.NOT_REQUIRED, why=f"{profile.risk} risk does not ask for it")
        if phase.number > self._last_phase:
            return replace(phase, status=Status.NOT_RUN, why=f"phase {self._last_phase} must pass first")
        if phase.number in self._kept:
            return self._kept[phase.number]
        if not self._is_to_run(phase.number):
            return replace(phase, status=Status.NOT_RUN, why=f"only phase {self._only} was asked for")
        if not phase.trials:
            return replace(phase, status=Status.NOT_APPLICABLE, why=phase.why or "no pair of faults fired", date=date)
        of_all = f"of {count(phase.trials, 'trial')}"
        not_judged = f"{phase.inconclusive:,} {of_all} could not be judged"
        if phase.failed:
            return replace(phase, status=Status.FAILED, why=f"{phase.failed:,} {of_all} failed", date=date)
        if phase.status is Status.INCONCLUSIVE:
            return replace(phase, why=not_judged, date=date)
        why = not_judged if phase.inconclusive else count(phase.trials, "trial")
        if phase.unpaired:
            why += f", and {phase.unpaired:,} more in which a fault never fired"
        return replace(phase, status=Status.PASSED, why=why, date=date)


def _is_unpaired(trial: Trial) -> bool:
    """Returns whether a trial's first fault led the agent away from the call that the second was aimed at."""
    return trial.passed is None and len(trial.faults) > 1 and not all(fault.fired for fault in trial.faults)


def _add_trial(phase: Phase, trial: Trial, is_own: bool) -> None:
    """Adds a trial to a phase's figures. `is_own` says that the user stated its case."""
    phase.trials += 1
    phase.failed += trial.passed is False
    phase.inconclusive += trial.passed is None
    if trial.needs_review and trial.evidence not in phase.gray_cases:
        phase.gray_cases = sorted([*phase.gray_cases, trial.evidence])
    if is_own and trial.passed is None:  # a surprise that never happened must not get by as one of a few
        phase.status = Status.INCONCLUSIVE
    deviation = trial.deviation
    if not deviation or trial.passed is None:
        return
    if phase.worst is None or (deviation["score"], trial.id) > (phase.worst.score, phase.worst.trial):
        phase.worst = WorstTrial(trial.id, deviation["score"], deviation["band"], deviation["dimensions"])
