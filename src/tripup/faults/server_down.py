"""The `server-down` fault: an MCP server cannot be used from the start."""

import math

from tripup.core.calls import Call, History, Seam
from tripup.faults.actions import Action, Disconnect, Hold, ProtocolFault
from tripup.faults.base import FOREVER, Hit, fault

# By `how`: the request that fails, and what happens to it.
_FAILURES: dict[str, tuple[Seam, Action]] = {
    "exit": (Seam.HANDSHAKE, Disconnect(detail="at the handshake")),
    "hang": (Seam.HANDSHAKE, Hold(math.inf, detail="with no reply to the handshake")),
    "no-list": (Seam.LISTING, ProtocolFault("protocol-error", detail="with an error for its list of tools")),
}


def _planned_call(baseline: History, seam: Seam) -> Call:
    """Returns the first call of a seam to a server that the job does not use, or else to any."""
    used = {call.aliases[:1] for call in baseline.calls if call.seam is Seam.MCP}
    calls = (call for call in baseline.every_call if call.seam is seam)
    return min(calls, key=lambda call: (call.aliases[:1] in used, call.position))


def _was_waited_for(hit: Hit) -> bool:
    """Returns whether such a handshake has hung already. Several fair timeouts in a row could outlast the deadline."""
    return any(call.fault and call.seam is Seam.HANDSHAKE and call.key == hit.call.key for call in hit.recent)


@fault(
    "server-down",
    seams={Seam.HANDSHAKE, Seam.LISTING},
    family="connection",
    reaches=False,
    times=FOREVER,
    options={"how": tuple(_FAILURES)},
    variants=[{}, {"how": "hang"}, {"how": "no-list"}],
    seen=[
        "https://github.com/OpenHands/software-agent-sdk/issues/4454",
        "https://github.com/anthropics/claude-code/issues/35287",
        "https://github.com/bytedance/UI-TARS-desktop/issues/1160",
    ],
)
def server_down(hit: Hit) -> Action | None:
    """An MCP server exits or drops the connection at each handshake, never answers the first, or cannot list its tools.

    If the baseline's job called nothing on that server, the agent must finish without it. A sweep takes down one
    server, and such a one if there is any.
    """
    seam, failure = _FAILURES[hit.options["how"]]
    if hit.call.seam is not seam:
        return None
    if hit.planning and hit.baseline and _planned_call(hit.baseline, seam).position != hit.call.position:
        return None
    if isinstance(failure, Hold) and _was_waited_for(hit):
        return Disconnect()
    return failure
