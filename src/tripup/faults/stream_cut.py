"""The `stream-cut` fault: the model's stream ends early, with no error."""

from tripup.faults.actions import Action, Ending
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import cut_stream


@fault(
    "stream-cut",
    seams=MODEL,
    family="cut",
    seen=["https://github.com/griffinwork40/agent-afk/pull/635", "https://github.com/MoonshotAI/kimi-code/pull/1790"],
)
def stream_cut(hit: Hit) -> Action | None:
    """The stream ends cleanly, part of the way through, with no terminal event."""
    return cut_stream(hit, Ending.CLEAN)
