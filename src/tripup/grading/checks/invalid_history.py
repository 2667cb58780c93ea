"""Checks for a conversation that a fault led the agent to spoil, so that the provider refuses it."""

from collections.abc import Iterator

from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check


@check("invalid-history")
def invalid_history(evidence: Evidence) -> Iterator[Finding]:
    """After a fault, the agent sent the model a conversation that providers refuse with a 400.

    It holds an empty message from the model, a result with no call, two results of one call, or two calls with one id.
    This is only a warning if the agent then mends the conversation.
    """
    model_calls = evidence.trial.model_calls
    refused = next((call for call in model_calls if call.invalid), None)
    if refused:
        outcome = Outcome.CRASHED if model_calls[-1].invalid else None
        fix = "keep a failed reply out of the conversation, and each tool call together with its result"
        yield Finding("invalid-history", refused.step, f"in its conversation, {refused.invalid}", outcome, fix=fix)
