"""The `endless-cursor` fault: an MCP server's list of tools never says that it has ended."""

from tripup.core.calls import Call, Seam
from tripup.core.values import canonical
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault


@fault(
    "endless-cursor",
    seams={Seam.LISTING},
    family="protocol",
    options={"cursor": ""},
    seen="https://github.com/modelcontextprotocol/csharp-sdk/issues/1072",
)
def endless_cursor(hit: Hit) -> Action | None:
    """An MCP server lists all its tools, and yet gives `cursor` as `nextCursor`, on that page and on every later one.

    The later pages are empty. A client that pages until the cursor is absent never stops.
    """
    listing = hit.data
    if not isinstance(listing, dict) or "tools" not in listing or listing.get("nextCursor") is not None:
        return None
    listings = [call for call in hit.known if call.seam is Seam.LISTING and call.target == hit.call.target]
    if hit.planning and any(call.step < hit.call.step and call.key == hit.call.key for call in listings):
        return None
    cursor = hit.options["cursor"]

    def later_page(call: Call) -> str | None:
        if call.seam is Seam.LISTING and call.target == hit.call.target and call.arguments == {"cursor": cursor}:
            return canonical({**listing, "tools": [], "nextCursor": cursor})
        return None

    return Return(canonical({**listing, "nextCursor": cursor}), follow_up=later_page)
