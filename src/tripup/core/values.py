"""Reads and writes JSON, and picks out the values in a call's arguments that say what a write did."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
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
_EXACT_FLOAT_LIMIT = 2**53  # from here on, a float cannot hold every whole number
_PROSE_WORDS = 3  # a value of this many words is prose, unless its field names something


class TooDeep(ValueError):
    """The error for JSON that is nested more than MAX_JSON_DEPTH deep."""


def check_depth(value: Any) -> None:
    """Raises TooDeep if lists and objects are nested more than MAX_JSON_DEPTH deep."""
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = []
        for container in containers:
            if isinstance(container, dict):
                level.extend(container.values())
            else:
                level.extend(container)
    raise TooDeep


def _without_lone_surrogates(data: str | bytes) -> str | None:
    """Returns JSON text with each lone surrogate replaced, or None if it has none.

    JavaScript writes a lone surrogate where a string was cut inside an emoji.
    """
    if isinstance(data, bytes):
        if b"\\ud" not in data and b"\\uD" not in data:
            return None
        data = data.decode()
    elif "\\ud" not in data and "\\uD" not in data:
        return None
    mended = _SURROGATE.sub(lambda found: "\\ufffd" if found[1] else found[0], data)
    if mended == data:
        return None
    return mended


def _count_opening_brackets(data: str | bytes) -> int:
    if isinstance(data, str):
        return data.count("[") + data.count("{")
    return data.count(b"[") + data.count(b"{")


def parse_json(data: str | bytes) -> Any:
    """Parses JSON. Raises ValueError for what is not JSON, and its subclass TooDeep past MAX_JSON_DEPTH."""
    try:
        value = msgspec.json.decode(data)
    except RecursionError:
        raise TooDeep from None
    except msgspec.DecodeError as error:
        mended = _without_lone_surrogates(data)
        if mended is not None:
            return parse_json(mended)
        raise ValueError(str(error)) from None
    if _count_opening_brackets(data) > MAX_JSON_DEPTH:  # with fewer, it cannot be too deep
        check_depth(value)
    return value


def json_or_text(text: str) -> Any:
    """Returns the text parsed as JSON, or the text itself if that fails."""
    try:
        return parse_json(text)
    except ValueError:
        return text


def canonical(value: Any) -> str:
    """Returns a value as compact JSON with sorted keys."""
    return msgspec.json.encode(value, order="sorted").decode()


def dump_like(original: str, data: Any) -> str:
    """Returns `data` as JSON that is spaced like `original`, so that a change of value is the only difference."""
    indent = re.match(r"\s*[\[{]\r?\n( +)", original)
    width = len(indent[1]) if indent else None
    separators = None if '": ' in original else (",", ":")
    text = json.dumps(data, indent=width, separators=separators, ensure_ascii="\\u" in original)
    trailing_space = original[len(original.rstrip()) :]
    return text + trailing_space


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each scalar in a JSON value, after its dotted path."""
    children: Iterable[tuple[Any, Any]]
    if isinstance(value, dict):
        children = value.items()
    elif isinstance(value, list):
        children = enumerate(value)
    else:
        yield path, value
        return
    for key, child in children:
        child_path = f"{path}.{key}" if path else str(key)
        yield from leaves(child, child_path)


def field_name(path: str) -> str:
    """Returns the last part of a dotted path that is not an index: `tags` for `order.tags.0`."""
    return next((part for part in reversed(path.split(".")) if not part.isdigit()), "")


def idempotency_key_in(arguments: Any) -> str:
    """Returns the idempotency key among a call's top-level arguments. Empty if there is none."""
    for path, value in leaves(arguments):
        if value and "." not in path and IDEMPOTENCY_FIELD.search(field_name(path)):
            return str(value)
    return ""


def is_number(value: Any) -> bool:
    """Returns whether a value is an int or a float, and not a bool."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_prose_field(name: str) -> bool:
    """Returns whether a field's name says that it holds prose, as `note` and `reason` do."""
    return _PROSE_FIELD.search(name) is not None


def is_free_text(path: str, value: Any) -> bool:
    """Returns whether a value is prose, which a model may word differently each time."""
    if not isinstance(value, str):
        return False
    name = field_name(path)
    if is_prose_field(name):
        return True
    return len(value.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS and not _NAMING_FIELD.search(name)


def comparable(value: Any) -> Any:
    """Returns a value in a form for comparing: 14, 14.0 and "14.00" are equal, and the case of text is ignored."""
    if isinstance(value, str):
        if _NUMBER.fullmatch(value):
            return float(value)
        return value.strip().casefold()
    if is_number(value) and abs(value) < _EXACT_FLOAT_LIMIT:
        return float(value)
    return value


def significant_values(arguments: Any, volatile: Collection[str] = ()) -> dict[str, Any]:
    """Returns the values that say what a write did, by path: its numbers, ids, enums and recipients.

    `volatile` holds the paths to leave out, whose values differ from run to run.
    """
    candidates = list(leaves(without_envelope(arguments)))
    if "query" not in volatile:
        candidates += inline_values(arguments)
    values = {}
    for path, value in candidates:
        if value is None or path in volatile:
            continue
        if is_free_text(path, value) or IDEMPOTENCY_FIELD.search(field_name(path)):
            continue
        values[path] = comparable(value)
    return values
