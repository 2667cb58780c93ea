"""The `tool-withdrawn` fault: a WebMCP page removes a tool during its call."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, ProtocolFault
from tripup.faults.base import Hit, fault


@fault("tool-withdrawn", seams={Seam.MCP}, family="protocol")
def tool_withdrawn(hit: Hit) -> Action | None:
    """A WebMCP page does the work, and withdraws the tool before it answers."""
    if hit.call.dialect != "webmcp":
        return None
    return ProtocolFault("tool-withdrawn")
