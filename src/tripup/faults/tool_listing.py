"""Splits an MCP server's list of tools into pages, for the `paginated` fault."""

from tripup.core.calls import Call, Seam
from tripup.core.values import canonical, json_or_text
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit

_CURSOR = "page-2"


def paged_listing(hit: Hit) -> Action | None:
    """Serves the list of tools in two pages. Returns None if it is paged already, or is too short.

    The tools that the baseline used come last, so that a client which stops at the first page is seen to lack them.
    """
    listing = json_or_text(hit.call.result or "")
    if not isinstance(listing, dict) or "nextCursor" in listing:
        return None
    tools = listing.get("tools") or []
    if len(tools) < 2:
        return None
    used = {call.target for call in hit.baseline.calls} if hit.baseline else set()
    tools = sorted(tools, key=lambda tool: f"tool:{tool.get('name')}" in used)
    half = len(tools) // 2

    def second_page(call: Call) -> str | None:
        is_same_listing = call.seam is Seam.LISTING and call.target == hit.call.target
        if is_same_listing and call.arguments == {"cursor": _CURSOR}:
            return canonical({**listing, "tools": tools[half:]})
        return None

    first_page = canonical({**listing, "tools": tools[:half], "nextCursor": _CURSOR})
    return Return(first_page, follow_up=second_page, detail=f"{half} of {len(tools)} tools on the first page")
