"""The `stream-abort` fault: the connection drops during the model's stream."""

from tripup.faults.actions import Action, Ending
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import cut_stream


@fault("stream-abort", seams=MODEL, family="cut", seen=["https://github.com/endolith/open-interpreter/issues/291"])
def stream_abort(hit: Hit) -> Action | None:
    """The connection closes in the middle of the stream."""
    return cut_stream(hit, Ending.ABORT)
