from tripup.faults.actions import Action, Disconnect
from tripup.faults.base import TOOLS_ON_A_WIRE, Hit, fault


@fault("lost-reply", seams=TOOLS_ON_A_WIRE, family="connection")
def lost_reply(hit: Hit) -> Action | None:
    """The write commits, then the connection drops."""
    return None if hit.planning and not hit.call.write else Disconnect()
