"""An MCP server's list of tools, in pages."""

from tripup.core.calls import Call, Seam
from tripup.core.values import canonical, json_or_text
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit

_CURSOR = "page-2"


def paged_listing(hit: Hit) -> Action | None:
    """The first page has the tools that the job can best do without, so that one who stops there shows."""
    listing = json_or_text(hit.call.result or "")
    if not isinstance(listing, dict) or "nextCursor" in listing or len(tools := listing.get("tools") or []) < 2:
        return None
    used = {call.target for call in hit.baseline.calls} if hit.baseline else set()
    tools = sorted(tools, key=lambda tool: f"tool:{tool.get('name')}" in used)
    half = len(tools) // 2

    def second_page(call: Call) -> str | None:
        is_asked = (
            call.seam is Seam.LISTING and call.target == hit.call.target and call.arguments == {"cursor": _CURSOR}
        )
        return canonical({**listing, "tools": tools[half:]}) if is_asked else None

    first_page = canonical({**listing, "tools": tools[:half], "nextCursor": _CURSOR})
    return Return(first_page, follow_up=second_page, detail=f"{half} of {len(tools)} tools on the first page")
