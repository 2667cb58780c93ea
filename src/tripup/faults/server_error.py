from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, MODEL, TOOLS_ON_A_WIRE, Hit, fault


@fault("server-error", seams=MODEL | TOOLS_ON_A_WIRE, family="refusal", reaches=False, sweep=(1, FOREVER))
def server_error(hit: Hit) -> Action:
    """A 500. A write does not commit."""
    return Refuse(Problem.SERVER_ERROR)
