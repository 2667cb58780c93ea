"""The `reset` fault: the connection drops before the service gets the call."""

from tripup.faults.actions import Action, Disconnect
from tripup.faults.base import INTERCEPTED_TOOLS, MODEL, Hit, fault


@fault(
    "reset",
    seams=MODEL | INTERCEPTED_TOOLS,
    family="connection",
    reaches=False,
    seen=["https://github.com/jsboige/CoursIA/pull/1531"],
)
def reset(hit: Hit) -> Action:
    """The connection is reset before the call gets through."""
    return Disconnect()
