"""The `lost-reply` fault: the connection drops after a write has committed."""

from tripup.faults.actions import Action, Disconnect
from tripup.faults.base import INTERCEPTED_TOOLS, Hit, fault


@fault(
    "lost-reply",
    seams=INTERCEPTED_TOOLS,
    family="connection",
    seen=[
        "https://github.com/digitalocean/netbox-ip-controller/pull/14",
        "https://github.com/MervinPraison/PraisonAI/issues/4621",
    ],
)
def lost_reply(hit: Hit) -> Action | None:
    """The write commits, then the connection drops."""
    if hit.planning and not hit.call.write:
        return None
    return Disconnect()
