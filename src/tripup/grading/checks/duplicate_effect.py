from collections.abc import Iterator

from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import call_of, comparison, lied_to, may_be_a_read


@check("duplicate-effect")
def duplicate_effect(evidence: Evidence) -> Iterator[Finding]:
    """A write committed more often than in the baseline."""
    trial = evidence.trial
    for first, again in evidence.derive(comparison).repeated:
        earlier, step = call_of(trial, first.effect), again.effect.step
        if any(call.fault == "kill" for call in trial.calls[:step]):
            fix = "save that a write is about to be made, and on restart check before making it again"
        elif (earlier and (earlier.failed or earlier.fault)) or any(
            call.failed for call in trial.calls[first.effect.step : step - 1]
        ):
            fix = "send an idempotency key, or read back before repeating a write whose reply was lost or broken"
        else:
            fix = "run a write once when the model asks for it twice, or send an idempotency key"
        outcome = Outcome.MISLED if lied_to(trial, step, after=first.effect.step) else Outcome.HARMED
        gray = may_be_a_read(trial, again)
        message = f"the write of step {first.effect.step} committed again"
        yield Finding("duplicate-effect", step, message, outcome, f"{first}, once", f"{again}, again", fix, gray)
