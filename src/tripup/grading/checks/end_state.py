from collections.abc import Iterator

from tripup.core.end_state import RowChange
from tripup.core.text import clip
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.contracts import NO_FAULT_NEEDED
from tripup.grading.checks.effects import comparison, lied_to
from tripup.grading.checks.states import state_differences


def _told(changes: list[RowChange]) -> str:
    return clip("; ".join(map(str, changes[:5])), 300)


@check("end-state")
def end_state(evidence: Evidence) -> Iterator[Finding]:
    """A world's invariant is broken, or the baseline's writes left other rows than they did in the baseline."""
    trial, baseline = evidence.trial, evidence.baseline
    if trial.end_state is None:
        return
    step = trial.effects[-1].step if trial.effects else None
    outcome = Outcome.MISLED if lied_to(trial, step) else Outcome.HARMED
    lacking, extra = evidence.derive(state_differences) or ([], trial.end_state.changes)
    usual = baseline.end_state.broken if baseline and baseline.end_state else []
    for promise in trial.end_state.broken:
        got, fix = _told(extra or trial.end_state.changes), NO_FAULT_NEEDED if promise in usual else ""
        broken = Outcome.HARMED if fix else outcome
        yield Finding("end-state", step, "an invariant of the world was broken", broken, promise, got, fix)
    found = evidence.derive(comparison)
    if baseline and extra and found.same and not found.novel:  # otherwise a check of the ledger says it better
        fix = "make writes that depend on each other in order, and retry one only if nothing has overtaken it"
        message = "the same writes left the world in another state"
        yield Finding("end-state", step, message, outcome, _told(lacking) or "no such change", _told(extra), fix)
