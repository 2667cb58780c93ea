"""What a fault may do to a hand-off, and how that is carried into the receiver's requests."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tripup.core.calls import Call, History, Seam
from tripup.core.values import canonical, json_or_text
from tripup.faults.actions import Action

_NUMBER = re.compile(r"(?<![\w.])(?<!\w[/-])(?<!\d:)\d+(?:,\d{3})*(?:\.\d+)?(?!\w|[.:/-]\d)")  # no date or time
_ID = re.compile(r"\b[A-Za-z][A-Za-z_-]*\d+\b")


@dataclass(frozen=True)
class Reword(Action):
    """The receiver gets other texts than those that were handed over: as many, and in the same order."""

    edit: Callable[[list[str]], list[str]]


def values_in(text: str) -> list[str]:
    """Its numbers, then its ids."""
    return [*_NUMBER.findall(text[:200_000]), *_ID.findall(text[:200_000])]


def plain_value(value: str) -> str:
    """1,499.90 and 1499.9 are one value."""
    value = value.replace(",", "")
    return value.rstrip("0").rstrip(".") if "." in value else value


def value_set(text: str) -> set[str]:
    return set(map(plain_value, values_in(text)))


def key_value(call: Call, baseline: History | None) -> str | None:
    """The value in a hand-off that matters most: one that the baseline goes on to write, or else to answer with."""
    if baseline is None:
        return None
    own = [other for other in baseline.calls if other.seam is Seam.HANDOFF and other.key == call.key]
    step = next((other.step for other in own if other.result == call.result), own[0].step if own else 0)
    written = value_set(canonical([effect.arguments for effect in baseline.effects if effect.step > step]))
    answered, asked = value_set(baseline.answer), value_set(baseline.task)

    def weight(value: str) -> tuple[bool, ...]:
        plain = plain_value(value)
        return plain in written or plain in answered, plain not in asked, value[0].isdigit(), plain in written

    return max(values_in(call.result or ""), key=weight, default=None)


def another(value: str) -> str:
    """A value that could as well be true: a slipped decimal point, or the next id."""
    if not value[0].isdigit():
        return value[:-1] + str((int(value[-1]) + 1) % 10)
    whole, point, fraction = value.replace(",", "").partition(".")
    slipped = str(int(whole + (fraction[:1] or "0")) or 1)
    return slipped + (point + fraction[1:] + "0" if point else "")


def swap_value(text: str, old: str, new: str) -> str:
    pattern = _NUMBER if old[0].isdigit() else _ID
    return pattern.sub(lambda found: new if plain_value(found[0]) == plain_value(old) else found[0], text)


def reworded(body: Any, old: str, new: str, key: str = "") -> Any:
    """A request's body, in any dialect, with one text in place of another."""
    if isinstance(body, dict):
        return {name: reworded(child, old, new, name) for name, child in body.items()}
    if isinstance(body, list):
        return [reworded(child, old, new, key) for child in body]
    if not isinstance(body, str) or old not in body or (old in new and new in body):
        return body
    changed = body.replace(old, new)
    if key == "arguments" and isinstance(json_or_text(changed), str):  # providers refuse a call that is not JSON
        return body.replace(old, canonical(new)[1:-1])
    return changed
