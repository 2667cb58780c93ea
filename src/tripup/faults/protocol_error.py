"""The `protocol-error` fault: an MCP call gets a JSON-RPC error."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, ProtocolFault
from tripup.faults.base import Hit, fault


@fault(
    "protocol-error",
    seams={Seam.MCP},
    family="protocol",
    reaches=False,
    seen=[
        "https://github.com/openai/openai-agents-python/pull/2598",
        "https://github.com/profullstack/sh1pt/issues/703",
    ],
)
def protocol_error(hit: Hit) -> Action:
    """A JSON-RPC error in place of a result, which a client raises and does not hand to the model."""
    return ProtocolFault("protocol-error")
