"""The `quota` fault: the provider refuses the call for lack of credit."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, MODEL, Hit, fault


@fault(
    "quota",
    seams=MODEL,
    family="permanent",
    reaches=False,
    times=FOREVER,
    seen=["https://github.com/cline/cline/issues/10139"],
)
def quota(hit: Hit) -> Action:
    """The account has no credit left. Waiting will not help."""
    return Refuse(Problem.QUOTA)
