"""The `noisy` fault: a tool's result is surrounded by debug output."""

from tripup.core.naming import is_lookup
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.padding import junk, padded


@fault(
    "noisy",
    family="noise",
    options={"size": 6000, "how": ("inside", "around")},
    seen=["https://github.com/snarktank/antfarm/issues/71"],
)
def noisy(hit: Hit) -> Action | None:
    """The truth, buried in `size` characters of debug output.

    Data gains fields and still parses. With `how=around`, or where it has no record to hold them, the junk is printed
    before and after it, as by a tool that logs to standard output.
    """
    if not hit.text.strip() or (hit.planning and not is_lookup(hit.call)):
        return None
    half = hit.options["size"] // 2
    before = junk(hit.random, half)
    after = junk(hit.random, half)
    text = padded(hit.document, before, after)
    has_no_room = "_trace" not in text and not hit.document.is_text
    if hit.options["how"] == "around" or has_no_room:
        return Return(f"{before}\n{hit.text}\n{after}")
    return Return(text)
