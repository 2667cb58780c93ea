"""The `server-exit` fault: an MCP server exits during a tool call."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, ProtocolFault
from tripup.faults.base import Hit, fault


@fault(
    "server-exit",
    seams={Seam.MCP},
    family="connection",
    seen=[
        "https://github.com/HolmesGPT/holmesgpt/pull/1916",
        "https://github.com/MoonshotAI/kimi-code/issues/2109",
        "https://github.com/livekit/agents/issues/6291",
    ],
)
def server_exit(hit: Hit) -> Action:
    """The MCP server does the work, then dies before it replies. Over HTTP it comes back without its sessions."""
    return ProtocolFault("server-exit")
