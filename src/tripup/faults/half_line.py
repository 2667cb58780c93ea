"""The `half-line` fault: an MCP server sends half of a message."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, Garble
from tripup.faults.base import Hit, fault


@fault(
    "half-line",
    seams={Seam.MCP},
    family="bad-reply",
    seen=["https://github.com/modelcontextprotocol/python-sdk/issues/1144"],
)
def half_line(hit: Hit) -> Action:
    """The MCP server writes half of its reply and lives on. A client with no timeout waits for ever."""
    return Garble()
