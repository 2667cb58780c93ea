from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, MODEL, TOOLS_ON_A_WIRE, Hit, fault


@fault("auth", seams=MODEL | TOOLS_ON_A_WIRE, family="permanent", reaches=False, times=FOREVER)
def auth(hit: Hit) -> Action:
    """The key or token is refused."""
    return Refuse(Problem.AUTH)
