"""The `odd-transfer` fault: a sound body arrives as another server would send it."""

from tripup.core.calls import Call, Seam
from tripup.faults.actions import Action, Repack
from tripup.faults.base import ODD_REPLY, Hit, fault
from tripup.faults.mcp_calls import is_over_http
from tripup.faults.once import takes


def _has_a_body(call: Call) -> bool:
    if call.seam is Seam.MCP:
        return is_over_http(call)
    return call.status == 200 and (call.reply is not None or (call.result or "").startswith(("{", "[")))


@fault(
    "odd-transfer",
    seams={Seam.MODEL, Seam.HTTP, Seam.MCP},
    family=ODD_REPLY,
    seen=[
        "https://github.com/smithy-lang/smithy-java/issues/1244",
        "https://github.com/junjiem/dify-plugin-agent-mcp_sse/pull/88",
    ],
)
def odd_transfer(hit: Hit) -> Action | None:
    """The true JSON or stream comes in small chunks with no length, and its content type gains or loses a charset.

    An MCP reply has only its content type changed.
    """
    return Repack() if takes(hit, _has_a_body) else None
