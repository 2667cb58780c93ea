"""Reading JSON that may have any shape. A value of the wrong type reads as an empty one."""

import json
import re
from typing import Any

import msgspec

from tripup.core.values import parse_json

Json = dict[str, Any]

_MEMBER_END = re.compile(r"\s*([,}]?)")
_KEY = re.compile(r'\s*"(?:[^"\\]|\\.)*"\s*:\s*')


def loads(text: bytes | str) -> Any:
    """None for what is not JSON, or is nested past the stated limit."""
    try:
        return parse_json(text)
    except ValueError:
        return None


def dumps(value: Any, *, sort: bool = False) -> str:
    try:
        return msgspec.json.encode(value, order="sorted" if sort else None).decode()
    except UnicodeEncodeError:  # half a surrogate pair is legal in JSON, as an escape
        return json.dumps(value, sort_keys=sort, separators=(",", ":"))


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_dicts(value: Any) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_str(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_int(value: Any) -> int:
    return value if type(value) is int else 0


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def present(**fields: Any) -> Json:
    """The fields that hold something."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def is_object(text: str) -> bool:
    return isinstance(loads(text), dict)


def complete_members(text: str) -> Json:
    """What a provider keeps of a JSON object that was cut or broken: the members before the damage."""
    if isinstance(whole := loads(text), dict):
        return whole
    kept, position = "{", text.find("{") + 1
    while key := _KEY.match(text, position):
        try:
            _, end = json.JSONDecoder().raw_decode(text, key.end())
        except (ValueError, RecursionError):
            break
        after = _MEMBER_END.match(text, end)
        if not after or (not after[1] and text[end - 1].isdigit()):  # 14 may be the start of 149.99
            break
        kept, position = text[:end], after.end()
    return as_dict(loads(kept + "}"))
