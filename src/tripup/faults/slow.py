"""The `slow` fault: the reply is delayed."""

from tripup.faults.actions import Action, Hold
from tripup.faults.base import INTERCEPTED_TOOLS, MODEL, Hit, fault


@fault(
    "slow",
    seams=MODEL | INTERCEPTED_TOOLS,
    family="delay",
    options={"seconds": 20.0},
    seen=["https://github.com/n8n-io/n8n/pull/37558"],
)
def slow(hit: Hit) -> Action:
    """The true reply comes late."""
    return Hold(hit.options["seconds"])
