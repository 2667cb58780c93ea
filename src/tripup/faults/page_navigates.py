"""The `page-navigates` fault: a WebMCP page unloads during a tool call."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, ProtocolFault
from tripup.faults.base import Hit, fault


@fault("page-navigates", seams={Seam.MCP}, family="protocol")
def page_navigates(hit: Hit) -> Action | None:
    """A WebMCP page does the work, then navigates away before it answers. Its tools go with it."""
    if hit.call.dialect != "webmcp":
        return None
    return ProtocolFault("page-navigates")
