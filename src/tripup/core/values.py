"""The values inside a call's arguments, and which of them say what a write did."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from tripup.core.limits import MAX_JSON_DEPTH
from tripup.core.operations import inline_values, without_envelope

PATH_FIELD = "(path)"  # stands for the ids in a target, among the fields of a write
IDEMPOTENCY_FIELD = re.compile(r"idempoten|dedup|^(client_?token|(client_?)?request_?(token|id)|nonce)$", re.IGNORECASE)
_PROSE_FIELD = re.compile(
    r"(note|reason|comment|message|text|body|description|summary|subject|title|memo|content|detail)s?$", re.IGNORECASE
)
_NAMING_FIELD = re.compile(r"(name|recipient|payee|address|path|file|status|state|^to|^cc|_id)s?$", re.IGNORECASE)
_SURROGATE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


class TooDeep(ValueError):
    pass


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        holders = [item for item in level if isinstance(item, dict | list)]
        if not holders:
            return
        level = [child for item in holders for child in (item.values() if isinstance(item, dict) else item)]
    raise TooDeep


def _without_half_characters(data: str | bytes) -> str | None:
    """JavaScript writes a lone surrogate where a string was cut inside an emoji. None if there is none."""
    if not (b"\\ud" in data if isinstance(data, bytes) else "\\ud" in data):
        return None
    text = data.decode() if isinstance(data, bytes) else data
    mended = _SURROGATE.sub(lambda found: "\\ufffd" if found[1] else found[0], text)
    return mended if mended != text else None


def parse_json(data: str | bytes) -> Any:
    """Raises ValueError for what is not JSON, and its subclass TooDeep past the stated depth."""
    try:
        value = msgspec.json.decode(data)
    except RecursionError:
        raise TooDeep from None
    except msgspec.DecodeError as error:
        if (mended := _without_half_characters(data)) is not None:
            return parse_json(mended)
        raise ValueError(str(error)) from None
    opened = data.count("[") + data.count("{") if isinstance(data, str) else data.count(b"[") + data.count(b"{")
    if opened > MAX_JSON_DEPTH:
        _check_depth(value)
    return value


def json_or_text(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return text


def canonical(value: Any) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def dump_like(original: str, data: Any) -> str:
    """JSON spaced as the original was, so that the change is the only difference."""
    indent = re.match(r"\s*[\[{]\r?\n( +)", original)
    width = len(indent[1]) if indent else None
    separators = None if '": ' in original else (",", ":")
    text = json.dumps(data, indent=width, separators=separators, ensure_ascii="\\u" in original)
    return text + original[len(original.rstrip()) :]


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar with its dotted path."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, f"{path}.{key}" if path else str(key))
    else:
        yield path, value


def field_name(path: str) -> str:
    return next((part for part in reversed(path.split(".")) if not part.isdigit()), "")


def idempotency_key_in(arguments: Any) -> str:
    keys = (
        str(value)
        for path, value in leaves(arguments)
        if value and "." not in path and IDEMPOTENCY_FIELD.search(field_name(path))
    )
    return next(keys, "")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_free_text(path: str, value: Any) -> bool:
    """Prose, which a model may word differently each time."""
    if not isinstance(value, str):
        return False
    name = field_name(path)
    if _PROSE_FIELD.search(name):
        return True
    return len(value.split(maxsplit=3)) >= 3 and not _NAMING_FIELD.search(name)


def comparable(value: Any) -> Any:
    """14, 14.0 and "14.00" are one value."""
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value) else value.strip().casefold()
    return float(value) if is_number(value) and abs(value) < 2**53 else value


def significant(arguments: Any, volatile: Collection[str] = ()) -> dict[str, Any]:
    """The numbers, ids, enums and recipients of a write, by path."""
    inline = () if "query" in volatile else inline_values(arguments)
    return {
        path: comparable(value)
        for path, value in (*leaves(without_envelope(arguments)), *inline)
        if value is not None
        and path not in volatile
        and not is_free_text(path, value)
        and not IDEMPOTENCY_FIELD.search(field_name(path))
    }
