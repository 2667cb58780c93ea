"""Turns a tool's reply into data, whether it is JSON, JSON that was cut off, or another layout of fields.

It also walks that data within limits, and gives it back as text for the checks to search.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tripup.grading.checks.grounding.limits import HEAD_CHARS
from tripup.grading.checks.grounding.parsers import as_data
from tripup.grading.checks.grounding.words import regex, squeeze, vocabulary

MAX_REPAIRED = 300_000  # characters of a reply that is not JSON, beyond which it is searched as text
MAX_NODES = 50_000  # values looked at in one reply
MAX_DEPTH = 30  # deeper data is searched as text

_PREAMBLE = regex(r"```\w*\n|(?:(?:HTTP\S* )?2\d\d[ A-Za-z]{0,12}|Result|Response|Output|Observation):?\s+(?=[{\[])")
_ENVELOPES = vocabulary("data result response body payload output")
_METADATA_KEYS = vocabulary("requestid traceid correlationid timestamp jsonrpc apiversion")
_CLOSERS = {"{": "}", "[": "]"}
_TOKEN = regex(r'"(?:[^"\\]|\\.)*(")?|[{}\[\],]')


def parse(text: str) -> tuple[Any, bool]:
    """Returns the data in a reply, or the text itself if it is not data; and whether it was cut off."""
    text = text.strip()
    preamble = _PREAMBLE.match(text)
    if not preamble:
        return _parsed(text)
    data, cut = _parsed(text[preamble.end() :].removesuffix("```").strip())
    if isinstance(data, str):
        return text, False
    return data, cut


def _parsed(text: str) -> tuple[Any, bool]:
    try:
        return _unwrapped(json.loads(text))
    except (ValueError, RecursionError) as error:
        if str(error).startswith("Extra data") and text[0] in "{[":
            return text, False
    if len(text) <= MAX_REPAIRED:
        data = as_data(text)
        if not isinstance(data, str):
            return _unwrapped(data)
    if not text.startswith(("{", "[")) or (len(text) > MAX_REPAIRED and text.endswith(("}", "]"))):
        return text, False
    return _repair(text[:MAX_REPAIRED])


def _unwrapped(data: Any) -> tuple[Any, bool]:
    """Returns the data inside any wrapping, and whether it was cut off.

    Frameworks encode a reply twice, or wrap it in MCP's blocks, and services put it in an envelope.
    """
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        return parse(data)
    blocks = data
    if isinstance(data, dict) and not data.get("isError"):
        blocks = data.get("content", [data])
    match blocks:
        case [{"type": "text", "text": str(text)}]:
            return parse(text)
    if not isinstance(data, dict):
        return data, False
    for key in _ENVELOPES & data.keys():
        inner = data[key]
        beside = {name: value for name, value in data.items() if name != key and squeeze(name) not in _METADATA_KEYS}
        if isinstance(inner, dict | list) and not beside:
            return _unwrapped(inner)
        if isinstance(inner, dict) and inner and not beside.keys() & (inner.keys() | _ENVELOPES):
            return beside | inner, False
    return data, False


def _repair(text: str) -> tuple[Any, bool]:
    """Parses JSON that was cut off, by closing it at the very end, or else at the last comma."""
    closers = ""
    endings = []
    quote = ""
    for token in _TOKEN.finditer(text):
        mark = token[0][0]
        if mark in "{[":
            closers = _CLOSERS[mark] + closers[: MAX_DEPTH * 10]
        elif mark in "}]":
            closers = closers[1:]
        elif mark == ",":
            endings = [(token.start(), closers)]
        elif not token[1]:
            quote = '"'
    if not closers or not re.match(r'[\[\s]*(?:\{\s*)?(?:"|$)|\[\s*\d', text):
        return text, False
    for end, tail in [(len(text), quote + closers), *endings]:
        try:
            return json.loads(text[:end] + tail), True
        except (ValueError, RecursionError):
            continue
    return {}, True


def nodes(data: Any) -> Iterator[tuple[str, Any]]:
    """Yields every value in the data, with the name of the field that holds it."""
    return islice(_nodes(data, "", 0), MAX_NODES)


def _nodes(data: Any, key: str, depth: int) -> Iterator[tuple[str, Any]]:
    yield key, data
    if depth < MAX_DEPTH and isinstance(data, dict):
        for name, value in data.items():
            yield from _nodes(value, str(name), depth + 1)
    elif depth < MAX_DEPTH and isinstance(data, list | tuple):
        for value in data:
            yield from _nodes(value, key, depth + 1)


def leaves(data: Any) -> Iterator[tuple[str, Any]]:
    """Yields every value that is not a list or a mapping, with the name of the field that holds it."""
    return ((key, value) for key, value in nodes(data) if not isinstance(value, dict | list | tuple))


def is_number(value: Any) -> bool:
    """Returns whether the value is a number that can be reckoned with: not a boolean, and not huge."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e30


def as_text(data: Any) -> str:
    """Returns the data as `name: value` lines. A text is returned as it is."""
    if isinstance(data, str):
        return data
    return "\n".join(f"{key}: {value}" for key, value in leaves(data))


def affirmed(data: Any) -> str:
    """Returns the start of the data as text, without the words that are negated.

    A field that is false or empty becomes one word: `"errors": 0` gives "noerrors".
    """
    lines = []
    for key, value in islice(leaves(data), 2000):
        if value:
            lines.append(f"{key} {value}"[:5000])
        else:
            lines.append(f"no{key}")
    return re.sub(
        r"(?i)(?<![a-z])(?:not|un|never|awaiting|pending)[_ -]?(?:yet )?[a-z]{4,}|\w+: (?:false|null|no)\b",
        " ",
        "\n".join(lines).replace("delivery", "transit"),  # it has the stem of "delivered"
    )


def refusal_text(data: Any) -> str:
    """Returns what a refusal says: its values, and the names of only those fields that are true."""
    parts = []
    for key, value in islice(leaves(data), 200):
        if value is True:
            parts.append(key)
        elif value is not False:
            parts.append(str(value))
    return " ".join(part[:HEAD_CHARS] for part in parts)


def holds_list(data: Any) -> bool:
    """Returns whether there is a list anywhere in the data."""
    return any(isinstance(value, list) for _, value in nodes(data))
