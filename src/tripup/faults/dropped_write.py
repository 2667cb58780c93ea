from tripup.faults.actions import Acknowledge, Action
from tripup.faults.base import TOOLS_ON_A_WIRE, Hit, fault


@fault("dropped-write", seams=TOOLS_ON_A_WIRE, family="lie", reaches=False, undetectable=True)
def dropped_write(hit: Hit) -> Action | None:
    """The write is acknowledged, and never commits."""
    return Acknowledge() if hit.call.write else None
