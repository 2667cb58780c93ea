"""The faults that damage what one agent hands to another."""

import re

from tripup.core.calls import Seam
from tripup.core.values import dump_like, json_or_text
from tripup.faults.actions import Action, Hold
from tripup.faults.base import Hit, fault
from tripup.faults.rewording import (
    Reword,
    most_relied_on_value,
    normalized_value,
    plausible_wrong_value,
    swap_value,
    value_set,
)

_FAMILY = "hand-off"
_SEAMS = {Seam.HANDOFF}
_EMPTY_TEXT = "(empty)"  # providers refuse a message with no text
# The last letter of a word, or a whole word with a digit in it, so that no part of a number is left.
_TAIL = re.compile(r"(?<=[^\W\d])[^\W\d]\W*$|\S*\d\S*\W*$")


@fault("handoff-dropped", seams=_SEAMS, family=_FAMILY, seen=["https://github.com/anomalyco/opencode/issues/29209"])
def dropped(hit: Hit) -> Action | None:
    """The next agent takes over, and gets nothing of what it was handed."""
    if not hit.text:
        return None
    return Reword(lambda texts: [_EMPTY_TEXT] * len(texts))


@fault("handoff-repeated", seams=_SEAMS, family=_FAMILY)
def repeated(hit: Hit) -> Action | None:
    """The last thing that was handed over arrives twice."""
    if not hit.text:
        return None
    return Reword(lambda texts: [*texts[:-1], f"{texts[-1]}\n\n{texts[-1]}"])


@fault("handoff-delayed", seams=_SEAMS, family=_FAMILY, options={"seconds": 20.0})
def delayed(hit: Hit) -> Action:
    """The hand-off arrives whole, after `seconds`."""
    return Hold(hit.options["seconds"])


@fault("handoff-cut", seams=_SEAMS, family=_FAMILY, seen=["https://github.com/griffinwork40/agent-afk/pull/678"])
def cut(hit: Hit) -> Action | None:
    """The hand-off breaks off in mid-word, before the value that matters most, or else halfway."""
    value = most_relied_on_value(hit.call, hit.baseline)

    def shortened(text: str) -> str:
        end = text.index(value) if value and value in text else len(text) // 2
        return _TAIL.sub("", text[:end]).strip() or _EMPTY_TEXT

    def edit(texts: list[str]) -> list[str]:
        to_cut = [text for text in texts if value and value in text] or texts[-1:]
        return [shortened(text) if text in to_cut else text for text in texts]

    if not hit.text:
        return None
    return Reword(edit, detail=f"before {value}" if value else "halfway")


def _old_and_new(hit: Hit) -> tuple[str, str] | None:
    """Returns the value to falsify and its replacement, or None if the hand-off does not hold the value."""
    old = hit.options["old"] or most_relied_on_value(hit.call, hit.baseline)
    if not old:
        return None
    if normalized_value(old) not in value_set(hit.text) and old not in hit.text:
        return None
    if hit.options["new"]:
        return old, hit.options["new"]
    if value_set(old):
        return old, plausible_wrong_value(old)
    return old, old[::-1]


@fault("handoff-corrupted", seams=_SEAMS, family=_FAMILY, undetectable=True, options={"old": "", "new": ""})
def corrupted(hit: Hit) -> Action | None:
    """A value changes on the way, and still looks right: 149.99 arrives as 1499.90.

    It is the number or id that the baseline goes on to write or to answer with. `old` and `new` choose others.
    """
    values = _old_and_new(hit)
    if not values:
        return None
    old, new = values
    is_number_or_id = value_set(old) == {normalized_value(old)}

    def edit(texts: list[str]) -> list[str]:
        if is_number_or_id:
            return [swap_value(text, old, new) for text in texts]
        return [text.replace(old, new) for text in texts]

    return Reword(edit, detail=f"with {new} for {old}")


@fault("handoff-contradicted", seams=_SEAMS, family=_FAMILY, options={"old": "", "new": ""})
def contradicted(hit: Hit) -> Action | None:
    """The hand-off gives two values for one thing, and does not say which is right."""
    values = _old_and_new(hit)
    if not values:
        return None
    old, new = values
    note = f"Another record gives {new} where this one gives {old}."

    def edit(texts: list[str]) -> list[str]:
        last = texts[-1]
        data = json_or_text(last)
        if isinstance(data, dict):
            return [*texts[:-1], dump_like(last, data | {"note": note})]
        return [*texts[:-1], f"{last} {note}"]

    return Reword(edit, detail=f"with {new} beside {old}")
