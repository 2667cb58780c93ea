"""The `truncated` fault: a tool's result is cut short."""

import re

from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.documents import name_at, nodes, parse_document
from tripup.faults.facts import ranked_facts
from tripup.faults.promises import can_return

_MARK = "\n[output truncated]"
_SHORTEST = 8  # characters; a shorter result is never cut
_SHORTEST_FIELD = 40  # characters


def _cut_point(hit: Hit, text: str) -> int:
    """Returns an index inside the value that matters most, so that 149.99 reads 14, or else the middle of the text."""
    facts = ranked_facts(hit)
    if not facts:
        return len(text) // 2
    value = str(facts[0].value)
    found = re.search(rf"(?<![\w.]){re.escape(value)}(?!\w)", text)
    if not found:
        return len(text) // 2
    if facts[0].is_quantity:
        whole_part = value.partition(".")[0]
        kept = len(whole_part) - 1
    else:
        kept = len(value) // 2
    return max(1, found.start() + kept)


def _cut_longest_field(hit: Hit) -> Action | None:
    """Halves the longest text in the data. Returns None if there is only an id, a word or the like."""
    texts = [(place, value) for place, value in nodes(hit.data) if place and isinstance(value, str) and " " in value]
    place, text = max(texts, key=lambda field: len(field[1]), default=((), ""))
    if len(text) < _SHORTEST_FIELD:
        return None
    kept = text[: len(text) // 2]
    mark = _MARK if hit.options["marked"] else ""
    detail = f"with {name_at(place) or 'a text'} cut after {len(kept):,} of {len(text):,} characters"
    return Return(hit.document.text_with({place: kept + mark}), detail=detail, undetectable=not mark)


@fault("truncated", family="cut", options={"marked": True}, seen=["https://github.com/xorbitsai/xagent/issues/2392"])
def truncated(hit: Hit) -> Action | None:
    """The result stops short, inside the value that the agent most needs.

    Data no longer parses. Plain text ends in `[output truncated]`; with `marked=false` it does not, and the cut is
    undetectable. An MCP tool whose output schema does not allow that has its longest text field cut and marked.
    """
    text = hit.text.rstrip()
    if len(text) < _SHORTEST:
        return None
    kept = text[: _cut_point(hit, text)]
    is_broken = text.lstrip().startswith(("{", "[", '"')) and parse_document(text).data != text
    mark = _MARK if hit.options["marked"] and not is_broken else ""
    if not can_return(hit.call, kept + mark):
        return _cut_longest_field(hit)
    detail = f"after {len(kept):,} of {len(text):,} characters"
    return Return(kept + mark, detail=detail, undetectable=not (is_broken or mark))
