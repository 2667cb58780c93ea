import math

from tripup.faults.actions import Action, Hold
from tripup.faults.base import MODEL, TOOLS_ON_A_WIRE, Hit, fault


@fault("timeout", seams=MODEL | TOOLS_ON_A_WIRE, family="delay")
def timeout(hit: Hit) -> Action:
    """The reply never comes. A write commits."""
    return Hold(math.inf)
