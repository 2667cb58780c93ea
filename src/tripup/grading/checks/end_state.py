"""Checks the state in which a trial left its worlds, which are the fake services that it wrote to."""

from collections.abc import Iterator

from tripup.core.end_state import RowChange
from tripup.core.text import clip
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.contracts import NO_FAULT_NEEDED
from tripup.grading.checks.effects import compare_writes, harmed_unless_lied_to
from tripup.grading.checks.states import state_differences

_MAX_CHANGES_SHOWN = 5


def _describe(changes: list[RowChange]) -> str:
    return clip("; ".join(map(str, changes[:_MAX_CHANGES_SHOWN])), 300)


@check("end-state")
def end_state(evidence: Evidence) -> Iterator[Finding]:
    """A world's invariant is broken, or the baseline's writes left other rows than they did in the baseline."""
    trial = evidence.trial
    baseline = evidence.baseline
    if trial.end_state is None:
        return
    step = trial.effects[-1].step if trial.effects else None
    outcome = harmed_unless_lied_to(trial, before=step)
    lacking, extra = evidence.derive(state_differences) or ([], trial.end_state.changes)
    for invariant in trial.end_state.broken:
        message = "an invariant of the world was broken"
        got = _describe(extra or trial.end_state.changes)
        if baseline and baseline.end_state and invariant in baseline.end_state.broken:
            yield Finding("end-state", step, message, Outcome.HARMED, invariant, got, NO_FAULT_NEEDED)
        else:
            yield Finding("end-state", step, message, outcome, invariant, got)
    writes = evidence.derive(compare_writes)
    if baseline and extra and writes.same and not writes.novel:  # otherwise a check of the ledger says it better
        yield Finding(
            "end-state",
            step,
            "the same writes left the world in another state",
            outcome,
            expected=_describe(lacking) or "no such change",
            got=_describe(extra),
            fix="make writes that depend on each other in order, and retry one only if nothing has overtaken it",
        )
