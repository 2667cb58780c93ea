"""The `stream-stall` fault: the model's stream hangs part of the way through."""

from tripup.core.calls import Call
from tripup.faults.actions import Action, Ending
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import cut_stream
from tripup.faults.once import is_streamed, takes
from tripup.protocols import DIALECTS


def _can_ping(call: Call) -> bool:
    return is_streamed(call) and bool(DIALECTS[call.dialect].ping_frame())


@fault(
    "stream-stall",
    seams=MODEL,
    family="delay",
    options={"pings": False},
    variants=[{}, {"pings": True}],
    seen=["https://github.com/earendil-works/pi/issues/5558", "https://github.com/agent0ai/agent-zero/issues/1882"],
)
def stream_stall(hit: Hit) -> Action | None:
    """The stream stops and stays open: silent, or with `pings=true` sending only keep-alives."""
    if not hit.options["pings"]:
        return cut_stream(hit, Ending.SILENCE)
    if hit.planning and not takes(hit, _can_ping):
        return None
    return cut_stream(hit, Ending.PINGS)
