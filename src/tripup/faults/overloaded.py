"""The `overloaded` fault: the provider refuses the call for lack of capacity."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import MODEL, Hit, fault


@fault(
    "overloaded",
    seams=MODEL,
    family="refusal",
    reaches=False,
    seen=["https://github.com/openclaw/openclaw/issues/70120"],
)
def overloaded(hit: Hit) -> Action:
    """The provider is too busy: a 503, or Anthropic's 529."""
    return Refuse(Problem.OVERLOADED)
