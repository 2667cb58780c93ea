"""Reads the loosely typed values of an export: JSON inside strings, dotted keys, and times."""

import ast
import re
import warnings
from datetime import UTC, datetime
from typing import Any

from tripup.core.values import json_or_text
from tripup.protocols.loose_json import Json, as_text, dumps, loads

_STARTS_AS_DATA = re.compile(r"""\s*(?:\[\s*)*\{\s*\\*["']""")
_LONGEST_LITERAL = 2_000_000  # characters; Python's parser takes far more memory than JSON's
_MOST_ENCODINGS = 3
_MOST_KEY_PARTS = 20


def first(fields: Json, *keys: str) -> Any:
    """Returns the value of the first of these keys that holds something, or None."""
    for key in keys:
        value = fields.get(key)
        if value is not None and value != "":
            return value
    return None


def first_text(fields: Json, *keys: str) -> str:
    """Returns what `first` does, as text."""
    return as_text(first(fields, *keys))


def decoded(value: Any) -> Any:
    """Returns the data that a string holds as JSON, perhaps encoded again, or as Python prints it. Else the value."""
    for _ in range(_MOST_ENCODINGS):
        if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"')):
            break
        inner = json_or_text(value)
        if inner is value:
            return _python_literal(value) if looks_like_data(value) else value
        value = inner
    return value


def looks_like_data(text: str) -> bool:
    """Returns whether a text begins as an object does, or a list of objects."""
    return bool(_STARTS_AS_DATA.match(text))


def _python_literal(text: str) -> Any:
    if len(text) > _LONGEST_LITERAL:
        return text
    try:
        with warnings.catch_warnings(action="ignore"):  # of unknown escapes
            return loads(dumps(ast.literal_eval(text.strip()))) or text
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError):
        return text


def nested(fields: Json) -> Json:
    """Returns the object that dotted keys spell out: `{"a.b": 1}` is `{"a": {"b": 1}}`."""
    tree: Json = {}
    for key, value in fields.items():
        *path, last = key.split(".", _MOST_KEY_PARTS)
        branch = tree
        for name in path:
            inner = branch.get(name)
            branch[name] = dict(inner) if isinstance(inner, dict) else {}
            branch = branch[name]
        branch.setdefault(last, value)
    return tree


def numbered(value: Any) -> list[Any]:
    """Returns a list, or in order the values of an object whose keys are numbers."""
    value = decoded(value)
    if isinstance(value, dict):
        keys = [key for key in value if key.isdecimal()]
        return [value[key] for key in sorted(keys, key=lambda key: (len(key), key))]
    return value if isinstance(value, list) else []


def nanoseconds(value: Any) -> int | None:
    """Returns a time since 1970, which is given in ISO 8601 or as a number whose size shows its unit.

    It is 0 for no value, and None for one that is no time.
    """
    if isinstance(value, list) and len(value) == 2 and all(type(part) is int for part in value):
        return int(value[0] * 10**9 + value[1])
    if isinstance(value, str) and not isinstance(loads(value), int | float):
        try:
            moment = datetime.fromisoformat(value.strip('" ').removesuffix(" UTC"))
            return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 10**6) * 1000
        except (ValueError, OverflowError):
            return None
    number = loads(value) if isinstance(value, str) else value or 0
    if not isinstance(number, int | float) or not 0 <= number < 10**20:
        return None
    scale = next((10**power for power in (9, 6, 3) if number < 10 ** (20 - power)), 1)
    return int(number * scale)
