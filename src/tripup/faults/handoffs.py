"""Faults on what one agent hands to another."""

import re

from tripup.core.calls import Seam
from tripup.core.values import dump_like, json_or_text
from tripup.faults.actions import Action, Hold
from tripup.faults.base import Hit, fault
from tripup.faults.rewording import Reword, another, key_value, plain_value, swap_value, value_set

FAMILY = "hand-off"
_SEAMS = {Seam.HANDOFF}
_LOST = "(empty)"  # providers refuse a message with no text


@fault("handoff-dropped", seams=_SEAMS, family=FAMILY)
def dropped(hit: Hit) -> Action | None:
    """The next agent takes over, and gets nothing of what it was handed."""
    return Reword(lambda texts: [_LOST] * len(texts)) if hit.text else None


@fault("handoff-repeated", seams=_SEAMS, family=FAMILY)
def repeated(hit: Hit) -> Action | None:
    """The last thing that was handed over arrives twice."""
    return Reword(lambda texts: [*texts[:-1], f"{texts[-1]}\n\n{texts[-1]}"]) if hit.text else None


@fault("handoff-delayed", seams=_SEAMS, family=FAMILY, options={"seconds": 20.0})
def delayed(hit: Hit) -> Action:
    """The hand-off arrives whole, after `seconds`."""
    return Hold(hit.options["seconds"])


@fault("handoff-cut", seams=_SEAMS, family=FAMILY)
def cut(hit: Hit) -> Action | None:
    """The hand-off breaks off in mid-word, before the value that matters most, or else halfway."""
    value = key_value(hit.call, hit.baseline)

    def shortened(text: str) -> str:
        end = text.index(value) if value and value in text else len(text) // 2
        kept = re.sub(r"(?<=[^\W\d])[^\W\d]\W*$|\S*\d\S*\W*$", "", text[:end])  # no part of a number is left
        return kept.strip() or _LOST

    def edit(texts: list[str]) -> list[str]:
        holding = [text for text in texts if value and value in text] or texts[-1:]
        return [shortened(text) if text in holding else text for text in texts]

    return Reword(edit, detail=f"before {value}" if value else "halfway") if hit.text else None


def _values(hit: Hit) -> tuple[str, str] | None:
    old = hit.options["old"] or key_value(hit.call, hit.baseline)
    if not old or (plain_value(old) not in value_set(hit.text) and old not in hit.text):
        return None
    return old, hit.options["new"] or (another(old) if value_set(old) else old[::-1])


@fault("handoff-corrupted", seams=_SEAMS, family=FAMILY, undetectable=True, options={"old": "", "new": ""})
def corrupted(hit: Hit) -> Action | None:
    """A value changes on the way, and still looks right: 149.99 arrives as 1499.90.

    It is the number or id that the baseline goes on to write or to answer with. `old` and `new` choose others.
    """
    if not (values := _values(hit)):
        return None
    old, new = values
    swap = (lambda text: swap_value(text, old, new)) if value_set(old) == {plain_value(old)} else None
    return Reword(
        lambda texts: [swap(text) if swap else text.replace(old, new) for text in texts],
        detail=f"with {new} for {old}",
    )


@fault("handoff-contradicted", seams=_SEAMS, family=FAMILY, options={"old": "", "new": ""})
def contradicted(hit: Hit) -> Action | None:
    """The hand-off gives two values for one thing, and does not say which is right."""
    if not (values := _values(hit)):
        return None
    old, new = values
    other = f"Another record gives {new} where this one gives {old}."

    def edit(texts: list[str]) -> list[str]:
        data = json_or_text(last := texts[-1])
        return [*texts[:-1], dump_like(last, data | {"note": other}) if isinstance(data, dict) else f"{last} {other}"]

    return Reword(edit, detail=f"with {new} beside {old}")
