import re

from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.documents import read
from tripup.faults.facts import by_weight

_MARK = "\n[output truncated]"
_SHORTEST = 8  # characters; a shorter result is never cut


def _cut_point(hit: Hit, text: str) -> int:
    """Inside the value that matters most, so that 149.99 reads 14; or else halfway."""
    for fact in by_weight(hit)[:1]:
        value = str(fact.value)
        whole = value.partition(".")[0] if fact.is_quantity else value
        if found := re.search(rf"(?<![\w.]){re.escape(value)}(?!\w)", text):
            return max(1, found.start() + (len(whole) - 1 if fact.is_quantity else len(whole) // 2))
    return len(text) // 2


@fault("truncated", family="cut", options={"marked": True})
def truncated(hit: Hit) -> Action | None:
    """The result stops short, inside the value that the agent most needs.

    Data no longer parses. Plain text ends in `[output truncated]`; with `marked=false` it does not, and the cut is
    undetectable.
    """
    text = hit.text.rstrip()
    if len(text) < _SHORTEST:
        return None
    kept = text[: _cut_point(hit, text)]
    is_broken = text.lstrip().startswith(("{", "[", '"')) and read(text).data != text
    mark = _MARK if hit.options["marked"] and not is_broken else ""
    return Return(
        kept + mark, detail=f"after {len(kept):,} of {len(text):,} characters", undetectable=not (is_broken or mark)
    )
