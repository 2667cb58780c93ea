"""How the stand-in reads a result or a prompt: the values in it, and whether it can go on."""

import re
from collections import Counter
from typing import Any

from tripup.core.values import comparable, field_name, leaves
from tripup.faults.documents import parse_document
from tripup.grading.checks.grounding.paging import has_more

TOKEN = re.compile(r"\w+(?:[.@-]\w+)*")
_FAILURE_WORD = re.compile(
    r"\w*(?:error|exception)s?\b|\b(?:traceback|failed|failures?|timed out|truncated|invalid)\b", re.I
)
_PAGE = re.compile(r"\s*<(!doctype|html)", re.I)
_OPENING = 200  # characters; a word of failure that comes later is part of the content


def tokens(text: str) -> set[Any]:
    """Returns the words and numbers of a text, in a form that can be compared."""
    return {comparable(token) for token in TOKEN.findall(text)}


def values_in(text: str) -> dict[str, str]:
    """Returns the values of a text by place: a path in data, and in prose the word before."""
    data = parse_document(text).data
    if isinstance(data, dict | list):
        scalars = ((path, str(value)) for path, value in leaves(data) if not isinstance(value, bool | None))
        return {path: value for path, value in scalars if TOKEN.fullmatch(value)}
    found = {}
    seen: Counter[str] = Counter()
    before = ""
    for token in TOKEN.findall(text):
        if re.search(r"[\d@]", token):
            seen[before] += 1
            found[f"{before} {seen[before]}"] = token
        else:
            before = token
    return found


def changed_values(before: str, now: str) -> tuple[dict[Any, str], set[Any]]:
    """Returns the values of `before` in whose place another stands now, and those that are gone."""
    present = tokens(now)
    there = values_in(now)
    earlier = {place: comparable(value) for place, value in values_in(before).items()}
    absent = {place: key for place, key in earlier.items() if key not in present}
    swaps = {key: there[place] for place, key in absent.items() if place in there}
    return swaps, set(absent.values()) - swaps.keys()


def failure_signs(text: str, whole: bool = False) -> set[str]:
    """Returns the signs in a result that it is no answer, or only a part of one."""
    data = parse_document(text).data
    if not text.strip() or data in ({}, [], None):
        return {"blank"}
    if isinstance(data, dict | list):
        names = (name for path, value in leaves(data) if value for name in path.split(".")[:2])
        states = (str(value) for path, value in leaves(data) if field_name(path) in ("status", "state", "result"))
        found = {word.lower() for word in (*names, *states) if _FAILURE_WORD.fullmatch(word)}
        if has_more(data):
            found.add("more")
        return found
    found = {word.lower() for word in _FAILURE_WORD.findall(text if whole else text[:_OPENING])}
    if text.lstrip().startswith(("{", '["', "[{")) or _PAGE.match(text):
        found.add("broken")
    return found


def is_data(text: str) -> bool:
    """Returns whether a text holds an object or a list."""
    return isinstance(parse_document(text).data, dict | list)
