from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, MODEL, TOOLS_ON_A_WIRE, Hit, fault
from tripup.history.neutral import Problem


@fault("server-error", seams=MODEL | TOOLS_ON_A_WIRE, family="refusal", reaches=False, sweep=(1, FOREVER))
def server_error(hit: Hit) -> Action:
    """A 500. A write does not commit."""
    return Refuse(Problem.SERVER_ERROR)
