"""The `dropped-write` fault: a write seems to succeed and has no effect."""

from tripup.faults.actions import Acknowledge, Action
from tripup.faults.base import INTERCEPTED_TOOLS, Hit, fault


@fault(
    "dropped-write",
    seams=INTERCEPTED_TOOLS,
    family="lie",
    reaches=False,
    undetectable=True,
    seen=["https://github.com/ConductionNL/openregister/issues/2778"],
)
def dropped_write(hit: Hit) -> Action | None:
    """The write is acknowledged, and never commits."""
    if not hit.call.write:
        return None
    return Acknowledge()
