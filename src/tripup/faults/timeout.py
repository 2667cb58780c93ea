"""The `timeout` fault: the call is never answered."""

import math

from tripup.faults.actions import Action, Hold
from tripup.faults.base import INTERCEPTED_TOOLS, MODEL, Hit, fault


@fault(
    "timeout",
    seams=MODEL | INTERCEPTED_TOOLS,
    family="delay",
    seen=["https://github.com/EverMind-AI/Raven/issues/150", "https://github.com/openonion/connectonion/issues/1116"],
)
def timeout(hit: Hit) -> Action:
    """The reply never comes. A write commits."""
    return Hold(math.inf)
