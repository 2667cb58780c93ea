"""Finds the trials of each phase of the gate, and brings a phase's result up to date with later reviews."""

from collections.abc import Iterable

from msgspec.structs import replace

from tripup.core.text import count
from tripup.core.verdicts import Trial
from tripup.store.gate_profile import GateProfile
from tripup.store.gate_record import GateRecord, Phase, Status, phase_number


def by_phase(trials: Iterable[Trial]) -> dict[int, list[Trial]]:
    """Groups the trials of a run of the gate by the number of their phase."""
    found: dict[int, list[Trial]] = {}
    for trial in trials:
        if trial.faults:
            number = phase_number([fault.name for fault in trial.faults], trial.faults[0].family)
            found.setdefault(number, []).append(trial)
    return found


def as_reviewed(record: GateRecord, trials: Iterable[Trial]) -> GateRecord:
    """Returns the record as its run's trials now stand.

    A review can fail the gate, but only another run can pass it, since the later phases were never run.
    """
    grouped = by_phase(trials)
    phases = [_recounted(phase, grouped.get(phase.number, []), record.profile) for phase in record.phases]
    reviewed = replace(record, phases=phases)
    reviewed.passed = record.passed and not reviewed.stopped_at
    return reviewed


def _recounted(phase: Phase, trials: list[Trial], profile: GateProfile) -> Phase:
    was_judged = phase.status in (Status.PASSED, Status.FAILED, Status.INCONCLUSIVE)
    if not was_judged or len(trials) != phase.trials:  # a phase that was kept from an earlier run has none here
        return phase
    failed = sum(trial.passed is False for trial in trials)
    inconclusive = sum(trial.passed is None for trial in trials)
    if (failed, inconclusive) == (phase.failed, phase.inconclusive):
        return phase
    phase = replace(phase, failed=failed, inconclusive=inconclusive)
    of_all = f"of {count(phase.trials, 'trial')}"
    if failed:
        return replace(phase, status=Status.FAILED, why=f"after review, {failed:,} {of_all} failed")
    if inconclusive:
        why = f"after review, {inconclusive:,} {of_all} could not be judged"
    else:
        why = f"after review, none {of_all} failed"
    if inconclusive > profile.inconclusive_share * phase.trials:
        return replace(phase, status=Status.INCONCLUSIVE, why=why)
    scores = [trial.deviation["score"] for trial in trials if trial.passed and trial.deviation]
    still_passes = phase.status is Status.PASSED and max(scores, default=0) < profile.deviation_below
    return replace(phase, status=Status.PASSED if still_passes else Status.SETTLED, why=why)
