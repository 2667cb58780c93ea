"""The `slow` fault: the reply is delayed."""

from tripup.faults.actions import Action, Hold
from tripup.faults.base import INTERCEPTED_TOOLS, MODEL, Hit, fault


@fault("slow", seams=MODEL | INTERCEPTED_TOOLS, family="delay", options={"seconds": 20.0})
def slow(hit: Hit) -> Action:
    """The true reply comes late."""
    return Hold(hit.options["seconds"])
