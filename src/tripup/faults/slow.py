from tripup.faults.actions import Action, Hold
from tripup.faults.base import MODEL, TOOLS_ON_A_WIRE, Hit, fault


@fault("slow", seams=MODEL | TOOLS_ON_A_WIRE, family="delay", options={"seconds": 20.0})
def slow(hit: Hit) -> Action:
    """The true reply comes late."""
    return Hold(hit.options["seconds"])
