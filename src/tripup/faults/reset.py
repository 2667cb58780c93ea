from tripup.faults.actions import Action, Disconnect
from tripup.faults.base import MODEL, TOOLS_ON_A_WIRE, Hit, fault


@fault("reset", seams=MODEL | TOOLS_ON_A_WIRE, family="connection", reaches=False)
def reset(hit: Hit) -> Action:
    """The connection is reset before the call gets through."""
    return Disconnect()
