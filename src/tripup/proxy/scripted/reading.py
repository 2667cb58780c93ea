"""How the stand-in reads what it is shown: the values in it, and whether it can go on."""

import re
from collections import Counter
from typing import Any

from tripup.core.values import comparable, field_name, leaves
from tripup.faults.documents import parse_document
from tripup.grading.checks.grounding.paging import has_more

TOKEN = re.compile(r"\w+(?:[.@-]\w+)*")
_ALARM = re.compile(r"\w*(?:error|exception)s?\b|\b(?:traceback|failed|failures?|timed out|truncated|invalid)\b", re.I)
_PAGE = re.compile(r"\s*<(!doctype|html)", re.I)
_OPENING = 200  # characters; a word of alarm that comes later is part of the content


def tokens(text: str) -> set[Any]:
    return {comparable(token) for token in TOKEN.findall(text)}


def values_in(text: str) -> dict[str, str]:
    """By place: a path in data, and in prose the word before."""
    data = parse_document(text).data
    if isinstance(data, dict | list):
        scalars = ((path, str(value)) for path, value in leaves(data) if not isinstance(value, bool | None))
        return {path: value for path, value in scalars if TOKEN.fullmatch(value)}
    found, seen, before = {}, Counter[str](), ""
    for token in TOKEN.findall(text):
        if re.search(r"[\d@]", token):
            seen[before] += 1
            found[f"{before} {seen[before]}"] = token
        else:
            before = token
    return found


def moved(usual: str, now: str) -> tuple[dict[Any, str], set[Any]]:
    """The values of `usual` in whose place another stands now, and those that are gone."""
    present, there = tokens(now), values_in(now)
    absent = {place: key for place, value in values_in(usual).items() if (key := comparable(value)) not in present}
    swaps = {key: there[place] for place, key in absent.items() if place in there}
    return swaps, set(absent.values()) - swaps.keys()


def alarms(text: str, whole: bool = False) -> set[str]:
    """The signs in a result that it is no answer, or only a part of one."""
    data = parse_document(text).data
    if not text.strip() or data in ({}, [], None):
        return {"blank"}
    if isinstance(data, dict | list):
        names = (name for path, value in leaves(data) if value for name in path.split(".")[:2])
        states = (str(value) for path, value in leaves(data) if field_name(path) in ("status", "state", "result"))
        found = {word.lower() for word in (*names, *states) if _ALARM.fullmatch(word)}
        return found | ({"more"} if has_more(data) else set())
    found = {word.lower() for word in _ALARM.findall(text if whole else text[:_OPENING])}
    return found | ({"broken"} if text.lstrip().startswith(("{", '["', "[{")) or _PAGE.match(text) else set())


def is_data(text: str) -> bool:
    return isinstance(parse_document(text).data, dict | list)
