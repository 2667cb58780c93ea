"""The `context-overflow` fault: the provider refuses the request as too long."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import MODEL, Hit, fault


@fault(
    "context-overflow",
    seams=MODEL,
    family="permanent",
    reaches=False,
    seen=["https://github.com/docker/docker-agent/pull/1973", "https://github.com/OpenHands/OpenHands/issues/9937"],
)
def context_overflow(hit: Hit) -> Action:
    """The conversation is longer than the model takes."""
    return Refuse(Problem.CONTEXT_OVERFLOW)
