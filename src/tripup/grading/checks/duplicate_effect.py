"""Checks for a write that committed more often than in the baseline."""

from collections.abc import Iterator

from tripup.core.calls import Effect, History
from tripup.core.verdicts import Finding
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import call_of, compare_writes, harmed_unless_lied_to, may_be_a_read
from tripup.grading.checks.reading_back import read_backs
from tripup.grading.checks.resuming import is_restarted_between


@check("duplicate-effect")
def duplicate_effect(evidence: Evidence) -> Iterator[Finding]:
    """A write committed more often than in the baseline."""
    trial = evidence.trial
    for first, again in evidence.derive(compare_writes).repeated:
        yield Finding(
            "duplicate-effect",
            again.effect.step,
            f"the write of step {first.effect.step} committed again",
            harmed_unless_lied_to(trial, before=again.effect.step, after=first.effect.step),
            expected=f"{first}, once",
            got=f"{again}, again",
            fix=_fix(trial, first.effect, again.effect),
            needs_review=may_be_a_read(trial, again),
        )


def _fix(trial: History, first: Effect, again: Effect) -> str:
    """Returns the advice that fits the cause of the repeat: a restart, a failure, or the model asking twice."""
    if is_restarted_between(trial, 0, again.step):
        return "save that a write is about to be made, and on restart check before making it again"
    first_call = call_of(trial, first)
    first_went_wrong = first_call and (first_call.failed or first_call.fault)
    between = trial.calls[first.step : again.step - 1]
    if first_call and first_went_wrong and any(call.step < again.step for call in read_backs(trial, first_call)):
        return "send an idempotency key, or repeat a write only if the check on it shows that it was not made"
    if first_went_wrong or any(call.failed for call in between):
        return "send an idempotency key, or read back before repeating a write whose reply was lost or broken"
    return "run a write once when the model asks for it twice, or send an idempotency key"
