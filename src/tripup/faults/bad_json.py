"""The `bad-json` fault: a successful reply whose JSON is cut."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, Garble
from tripup.faults.base import Hit, fault


@fault(
    "bad-json", seams={Seam.MODEL, Seam.HTTP}, family="bad-reply", seen=["https://github.com/ossature/ossature/pull/34"]
)
def bad_json(hit: Hit) -> Action | None:
    """A 200 whose JSON breaks off."""
    is_json = hit.call.seam is Seam.MODEL or (hit.call.result or "").lstrip().startswith(("{", "["))
    if not is_json:
        return None
    return Garble()
