"""The action that edits a hand-off, and the helpers that find its values and change them in a request."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tripup.core.calls import Call, History, Seam
from tripup.core.values import canonical, json_or_text
from tripup.faults.actions import Action
from tripup.faults.reliance import steady_prose, steady_values

_NUMBER = re.compile(r"(?<![\w.])(?<!\w[/-])(?<!\d:)\d+(?:,\d{3})*(?:\.\d+)?(?!\w|[.:/-]\d)")  # no date or time
_ID = re.compile(r"\b[A-Za-z][A-Za-z_-]*\d+\b")
_MOST_CHARACTERS = 200_000  # searched in one text


@dataclass(frozen=True)
class Reword(Action):
    """Gives the receiver of a hand-off edited texts. `edit` returns as many as it gets, in the same order."""

    edit: Callable[[list[str]], list[str]]


def values_in(text: str) -> list[str]:
    """Returns the numbers in a text, then its ids."""
    start = text[:_MOST_CHARACTERS]
    return [*_NUMBER.findall(start), *_ID.findall(start)]


def normalized_value(value: str) -> str:
    """Returns the form in which values are compared, so that 1,499.90 and 1499.9 are equal."""
    value = value.replace(",", "")
    if "." in value:
        return value.rstrip("0").rstrip(".")
    return value


def value_set(text: str) -> set[str]:
    """Returns the numbers and ids in a text, normalized."""
    return set(map(normalized_value, values_in(text)))


def most_relied_on_value(call: Call, baseline: History | None) -> str | None:
    """Returns the value in a hand-off that matters most: one that the baseline goes on to write or to answer with."""
    if baseline is None:
        return None
    step = _step_in_baseline(call, baseline)
    values = values_in(call.result or "")
    if baseline.first_prose is not None:  # a model words the hand-off, so their order in it must not settle a tie
        values.sort(key=lambda value: (-len(normalized_value(value)), normalized_value(value)))
    later = [steady_values(baseline, effect.arguments) for effect in baseline.effects if effect.step > step]
    written = value_set(canonical(later))
    in_task = value_set(baseline.task)
    writes_decide = not (written - in_task).isdisjoint(map(normalized_value, values))
    answered = value_set(steady_prose(baseline, writes_decide))

    def rank(value: str) -> tuple[bool, ...]:
        normalized = normalized_value(value)
        is_used = normalized in written or normalized in answered
        return is_used, normalized not in in_task, value[0].isdigit(), normalized in written

    return max(values, key=rank, default=None)


def _step_in_baseline(call: Call, baseline: History) -> int:
    """Returns the step of the baseline's matching hand-off, preferring one with the same text, or 0 if it has none."""
    matching = [other for other in baseline.calls if other.seam is Seam.HANDOFF and other.key == call.key]
    for other in matching:
        if other.result == call.result:
            return other.step
    if not matching:
        return 0
    return matching[0].step


def plausible_wrong_value(value: str) -> str:
    """Returns a plausible wrong value: a number with its decimal point moved, or the next id."""
    if not value[0].isdigit():
        return value[:-1] + str((int(value[-1]) + 1) % 10)
    whole, point, fraction = value.replace(",", "").partition(".")
    slipped = str(int(whole + (fraction[:1] or "0")) or 1)
    if not point:
        return slipped
    return f"{slipped}.{fraction[1:]}0"


def swap_value(text: str, old: str, new: str) -> str:
    """Replaces a number or an id wherever it stands whole in a text, however it is formatted."""

    def swap(found: re.Match[str]) -> str:
        if normalized_value(found[0]) == normalized_value(old):
            return new
        return found[0]

    pattern = _NUMBER if old[0].isdigit() else _ID
    return pattern.sub(swap, text)


def reworded(body: Any, old: str, new: str, key: str = "") -> Any:
    """Returns a request's body, in any dialect, with one text in place of another."""
    if isinstance(body, dict):
        return {name: reworded(child, old, new, name) for name, child in body.items()}
    if isinstance(body, list):
        return [reworded(child, old, new, key) for child in body]
    if not isinstance(body, str) or old not in body:
        return body
    if old in new and new in body:  # it has been replaced already
        return body
    changed = body.replace(old, new)
    if key == "arguments" and isinstance(json_or_text(changed), str):  # providers refuse a call that is not JSON
        return body.replace(old, canonical(new)[1:-1])
    return changed
