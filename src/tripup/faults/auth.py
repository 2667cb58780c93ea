"""The `auth` fault: the call's credentials are refused."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, INTERCEPTED_TOOLS, MODEL, Hit, fault


@fault(
    "auth",
    seams=MODEL | INTERCEPTED_TOOLS,
    family="permanent",
    reaches=False,
    times=FOREVER,
    seen=["https://github.com/anthropics/claude-code/issues/95262"],
)
def auth(hit: Hit) -> Action:
    """The key or token is refused."""
    return Refuse(Problem.AUTH)
