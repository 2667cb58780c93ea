"""The `stream-error` fault: the model's stream ends in an error event."""

from tripup.faults.actions import Action, Ending
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import cut_stream


@fault("stream-error", seams=MODEL, family="cut")
def stream_error(hit: Hit) -> Action | None:
    """The stream starts with a 200, then carries an error event."""
    return cut_stream(hit, Ending.ERROR)
