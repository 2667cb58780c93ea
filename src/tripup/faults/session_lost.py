"""The `session-lost` fault: an MCP server's HTTP session expires."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, ProtocolFault
from tripup.faults.base import Hit, fault


@fault(
    "session-lost",
    seams={Seam.MCP},
    family="connection",
    reaches=False,
    seen=[
        "https://github.com/punkpeye/mcp-remote/issues/106",
        "https://github.com/modelcontextprotocol/rust-sdk/issues/733",
    ],
)
def session_lost(hit: Hit) -> Action | None:
    """The MCP server has forgotten the HTTP session, and answers 404 until the client starts a new one."""
    if hit.call.dialect != "mcp-session":
        return None
    return ProtocolFault("session-lost")
