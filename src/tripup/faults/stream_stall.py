"""The `stream-stall` fault: the model's stream hangs part of the way through."""

from tripup.faults.actions import Action, Ending
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import cut_stream


@fault("stream-stall", seams=MODEL, family="delay", options={"pings": False})
def stream_stall(hit: Hit) -> Action | None:
    """The stream stops and stays open: silent, or with `pings=true` sending only keep-alives."""
    return cut_stream(hit, Ending.PINGS if hit.options["pings"] else Ending.SILENCE)
