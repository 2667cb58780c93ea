"""The `server-error` fault: the call gets an internal server error."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, INTERCEPTED_TOOLS, MODEL, Hit, fault


@fault("server-error", seams=MODEL | INTERCEPTED_TOOLS, family="refusal", reaches=False, sweep=(1, FOREVER))
def server_error(hit: Hit) -> Action:
    """A 500. A write does not commit."""
    return Refuse(Problem.SERVER_ERROR)
