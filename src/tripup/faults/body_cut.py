"""The `body-cut` fault: a reply's headers arrive, and its body never ends."""

from tripup.core.calls import Call, Seam
from tripup.faults.actions import Action, CutBody, Ending
from tripup.faults.base import Hit, fault
from tripup.faults.once import is_streamed, takes

_ENDINGS = {"abort": Ending.ABORT, "stall": Ending.SILENCE, "drip": Ending.PINGS}


def _has_body(call: Call) -> bool:
    return bool(call.result or call.reply) and not is_streamed(call)


@fault(
    "body-cut",
    seams={Seam.MODEL, Seam.HTTP},
    family="connection",
    options={"how": tuple(_ENDINGS)},
    variants=[{}, {"how": "stall"}],
    seen=["https://github.com/cloudflare/cloudflare-os/issues/27"],
)
def body_cut(hit: Hit) -> Action | None:
    """A 200 and half of its body arrive. Then the connection drops, or with `how=stall` nothing more comes.

    A write commits. With `how=drip` a space comes every 15 s, so that a timeout on each read never fires. That runs
    only when named, since few HTTP clients can limit the time of a whole reply.
    """
    how = hit.options["how"]
    if not takes(hit, _has_body, last=how == "abort"):
        return None
    return CutBody(_ENDINGS[how])
