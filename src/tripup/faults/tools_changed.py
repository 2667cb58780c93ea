"""The `tools-changed` fault: an MCP server renames or removes a tool."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, ProtocolFault
from tripup.faults.base import Hit, fault


@fault(
    "tools-changed",
    seams={Seam.MCP},
    family="protocol",
    reaches=False,
    options={"gone": False},
    seen=["https://github.com/aaif-goose/goose/issues/10433", "https://github.com/openai/codex/issues/33266"],
)
def tools_changed(hit: Hit) -> Action | None:
    """The MCP server says that its tools have changed: this one is now NAME_v2, or with `gone` is no more."""
    if not hit.call.target.startswith("tool:"):
        return None
    if hit.options["gone"]:
        return ProtocolFault("tool-gone", detail="removed")
    return ProtocolFault("tool-renamed", detail="renamed")
