from tripup.core.calls import Seam
from tripup.faults.actions import Action, ProtocolFault
from tripup.faults.base import Hit, fault


@fault("tool-withdrawn", seams={Seam.MCP}, family="protocol")
def tool_withdrawn(hit: Hit) -> Action | None:
    """A WebMCP page does the work, and withdraws the tool before it answers."""
    return ProtocolFault("tool-withdrawn") if hit.call.dialect == "webmcp" else None
