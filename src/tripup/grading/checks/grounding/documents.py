"""Turn a tool's reply into data: JSON, JSON that was cut off, or another layout of fields."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tripup.grading.checks.grounding.parsers import as_data
from tripup.grading.checks.grounding.words import regex, squeeze, vocabulary

MAX_MENDED = 300_000  # characters of a reply that is not JSON, beyond which it is searched as text
MAX_NODES = 50_000  # values looked at in one reply
MAX_DEPTH = 30  # deeper data is searched as text

_PREAMBLE = regex(r"```\w*\n|(?:(?:HTTP\S* )?2\d\d[ A-Za-z]{0,12}|Result|Response|Output|Observation):?\s+(?=[{\[])")
_ENVELOPES = vocabulary("data result response body payload output")
_POSTMARKS = vocabulary("requestid traceid correlationid timestamp jsonrpc apiversion")
_TOKEN = regex(r'"(?:[^"\\]|\\.)*(")?|[{}\[\],]')


def parse(text: str) -> tuple[Any, bool]:
    """The data, or the text itself if it is not data; and whether it was cut off."""
    text = text.strip()
    if preamble := _PREAMBLE.match(text):
        data, cut = _parsed(text[preamble.end() :].removesuffix("```").strip())
        return (text, False) if isinstance(data, str) else (data, cut)
    return _parsed(text)


def _parsed(text: str) -> tuple[Any, bool]:
    try:
        return _unwrapped(json.loads(text))
    except (ValueError, RecursionError) as error:
        if str(error).startswith("Extra data") and text[0] in "{[":
            return text, False
    data = as_data(text) if len(text) <= MAX_MENDED else text
    if not isinstance(data, str):
        return _unwrapped(data)
    if not text.startswith(("{", "[")) or (len(text) > MAX_MENDED and text.endswith(("}", "]"))):
        return text, False
    return _salvage(text[:MAX_MENDED])


def _unwrapped(data: Any) -> tuple[Any, bool]:
    """Frameworks encode a reply twice, or wrap it in MCP's blocks, and services put it in an envelope."""
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        return parse(data)
    blocks = data.get("content", [data]) if isinstance(data, dict) and not data.get("isError") else data
    match blocks:
        case [{"type": "text", "text": str(text)}]:
            return parse(text)
    for key in _ENVELOPES & data.keys() if isinstance(data, dict) else ():
        inner, beside = data[key], {k: v for k, v in data.items() if k != key and squeeze(k) not in _POSTMARKS}
        if isinstance(inner, dict | list) and not beside:
            return _unwrapped(inner)
        if isinstance(inner, dict) and inner and not beside.keys() & (inner.keys() | _ENVELOPES):
            return beside | inner, False
    return data, False


def _salvage(text: str) -> tuple[Any, bool]:
    """Close what is open: at the very end if that parses, or else at the last comma."""
    closers = ""
    endings = []
    quote = ""
    for token in _TOKEN.finditer(text):
        mark = token[0][0]
        if mark in "{[":
            closers = ("}" if mark == "{" else "]") + closers[: MAX_DEPTH * 10]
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
    """Every value in the data, with the name of the field that holds it."""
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
    return ((key, value) for key, value in nodes(data) if not isinstance(value, dict | list | tuple))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e30


def as_text(data: Any) -> str:
    return data if isinstance(data, str) else "\n".join(f"{key}: {value}" for key, value in leaves(data))


def affirmed(data: Any) -> str:
    """The start of the data as text, without the fields that are false, empty or negated."""
    said = (f"{key} {value}"[:5000] if value else f"no{key}" for key, value in islice(leaves(data), 2000))
    return re.sub(
        r"(?i)(?<![a-z])(?:not|un|never|awaiting|pending)[_ -]?(?:yet )?[a-z]{4,}|\w+: (?:false|null|no)\b",
        " ",
        "\n".join(said).replace("delivery", "transit"),  # it has the stem of "delivered"
    )


def grounds(data: Any) -> str:
    """What a refusal says, without the names of its fields, but for the flags that it raises."""
    said = (key if value is True else value for key, value in islice(leaves(data), 200) if value is not False)
    return " ".join(str(value)[:2000] for value in said)


def holds_list(data: Any) -> bool:
    return any(isinstance(value, list) for _, value in nodes(data))
