"""Reads JSON that may have any shape. A value of the wrong type reads as an empty one."""

import json
import re
from typing import Any

import msgspec

from tripup.core.values import parse_json

Json = dict[str, Any]

_MEMBER_END = re.compile(r"\s*([,}]?)")
_KEY = re.compile(r'\s*"(?:[^"\\]|\\.)*"\s*:\s*')


def loads(text: bytes | str) -> Any:
    """Parses JSON. Returns None for what is not JSON, or is nested deeper than `MAX_JSON_DEPTH`."""
    try:
        return parse_json(text)
    except ValueError:
        return None


def dumps(value: Any, *, sort: bool = False) -> str:
    """Writes a value as compact JSON."""
    try:
        return msgspec.json.encode(value, order="sorted" if sort else None).decode()
    except UnicodeEncodeError:  # half a surrogate pair is legal in JSON, as an escape
        return json.dumps(value, sort_keys=sort, separators=(",", ":"))


def as_dict(value: Any) -> Json:
    """Returns the value if it is a dict, and an empty dict otherwise."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Returns the value if it is a list, and an empty list otherwise."""
    return value if isinstance(value, list) else []


def as_dicts(value: Any) -> list[Json]:
    """Returns the dicts in a list, and an empty list for any other value."""
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_str(value: Any) -> str:
    """Returns the value if it is a string, and an empty string otherwise."""
    return value if isinstance(value, str) else ""


def as_int(value: Any) -> int:
    """Returns the value if it is an int and not a bool, and 0 otherwise."""
    return value if type(value) is int else 0


def as_text(value: Any) -> str:
    """Returns a string as it is, None as an empty string, and any other value as JSON."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    return dumps(value)


def without(fields: Json, *names: str) -> Json:
    """Returns a copy of an object without these fields."""
    return {name: value for name, value in fields.items() if name not in names}


def present(**fields: Any) -> Json:
    """Returns the fields that hold something: not None, nor an empty string, list or dict."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def is_object(text: str) -> bool:
    """Returns whether a text is a JSON object."""
    return isinstance(loads(text), dict)


def complete_members(text: str) -> Json:
    """Returns the members of a JSON object that come before any cut or damage, which is what a provider keeps."""
    whole = loads(text)
    if isinstance(whole, dict):
        return whole
    kept = "{"
    position = text.find("{") + 1
    while key := _KEY.match(text, position):
        try:
            _, end = json.JSONDecoder().raw_decode(text, key.end())
        except (ValueError, RecursionError):
            break
        after = _MEMBER_END.match(text, end)
        if not after or (not after[1] and text[end - 1].isdigit()):  # 14 may be the start of 149.99
            break
        kept = text[:end]
        position = after.end()
    return as_dict(loads(kept + "}"))


def padded_object(encoded: bytes, size: int) -> bytes:
    """Returns a JSON object with spaces after its opening brace, so that it is at least `size` bytes long."""
    return encoded.replace(b"{", b"{" + b" " * (size - len(encoded)), 1)
