from tripup.core.calls import Seam
from tripup.faults.actions import Action, Upset
from tripup.faults.base import Hit, fault


@fault("page-navigates", seams={Seam.MCP}, family="protocol")
def page_navigates(hit: Hit) -> Action | None:
    """A WebMCP page does the work, then navigates away before it answers. Its tools go with it."""
    return Upset("page-navigates") if hit.call.dialect == "webmcp" else None
