"""Reads a tool's result as data that can be edited and written back in its own format: JSON, a repr, or text."""

import ast
import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tripup.core.values import dump_like, parse_json

Place = tuple[str | int, ...]  # the keys and indexes that lead to a value
_TEXT_BLOCK_KEYS = {"type", "text", "annotations", "meta", "_meta", "id"}
_PROSE_SPACES = 4  # a string with this many spaces is taken for prose
_LONGEST_REPR = 2_000_000  # characters; a longer one takes seconds to compile, and is treated as text


@dataclass(frozen=True)
class Document:
    """A parsed result, with the function that writes data back in the result's format."""

    data: Any  # the text itself, where it is not data
    dump: Callable[[Any], str]

    @property
    def is_text(self) -> bool:
        return isinstance(self.data, str)

    def at(self, place: Place) -> Any:
        """Returns the value at a place."""
        value = self.data
        for step in place:
            value = value[step]
        return value

    def changed(self, values: Mapping[Place, Any]) -> Any:
        """Returns a copy of the data with these values in their places."""
        data = self.data
        for place, value in values.items():
            data = put(data, place, value)
        return data

    def text_with(self, values: Mapping[Place, Any]) -> str:
        """Returns the result's text with these values in their places."""
        return self.dump(self.changed(values))


def put(data: Any, place: Place, value: Any) -> Any:
    """Returns a copy of the data with one value set. Only the containers on the way to it are copied."""
    if not place:
        return value
    if isinstance(data, tuple):  # a database's row, in a repr
        return tuple(put(list(data), place, value))
    step, *deeper = place
    container = copy.copy(data)
    if deeper:
        container[step] = put(data[step], tuple(deeper), value)
    else:
        container[step] = value  # the key may be a new one
    return container


def nodes(data: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yields every value with its place, outermost first."""
    level = [(place, data)]
    while level:
        yield from level
        children: list[tuple[Place, Any]] = []
        for parent, value in level:
            if isinstance(value, dict):
                children += [((*parent, key), child) for key, child in value.items()]
            elif isinstance(value, list | tuple):
                children += [((*parent, index), child) for index, child in enumerate(value)]
        level = children


def is_inside_list(place: Place) -> bool:
    """Returns whether the way to a place passes through a list."""
    return any(isinstance(step, int) for step in place)


def name_at(place: Place) -> str:
    """Returns the last field name in a place, or "" if it has none."""
    return next((step for step in reversed(place) if isinstance(step, str)), "")


def parse_document(text: str) -> Document:
    """Parses a result as JSON, or else as the repr of a dict or list. Anything else stays text."""
    try:
        return _unwrapped(Document(parse_json(text), lambda data: dump_like(text, data)))
    except ValueError:
        pass
    literal = _parse_repr(text)
    if isinstance(literal, dict | list):
        return _unwrapped(Document(literal, repr))
    return Document(text, _dump_text)


def _parse_repr(text: str) -> Any:
    if not text.lstrip().startswith(("{", "[")) or len(text) >= _LONGEST_REPR:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _dump_text(data: Any) -> str:
    if isinstance(data, str):
        return data
    return dump_like("", data)


def _is_text_block(value: Any) -> bool:
    if not isinstance(value, dict) or value.get("type") != "text":
        return False
    return isinstance(value.get("text"), str) and value.keys() <= _TEXT_BLOCK_KEYS


def _unwrapped(outer: Document) -> Document:
    """Returns the document inside a wrapper: frameworks encode a result twice, or leave it in MCP's text block."""
    data = outer.data
    place: Place
    if isinstance(data, str):
        place = ()
    elif _is_text_block(data):
        place = ("text",)
    elif isinstance(data, list) and len(data) == 1 and _is_text_block(data[0]):
        place = (0, "text")
    else:
        return outer
    inner = parse_document(outer.at(place))
    return Document(inner.data, lambda value: outer.text_with({place: inner.dump(value)}))


def main_list(data: Any) -> tuple[Place, list[Any]] | None:
    """Returns the longest list that is not inside another, with its place."""
    lists = [(place, value) for place, value in nodes(data) if isinstance(value, list) and not is_inside_list(place)]
    return max(lists, key=lambda pair: len(pair[1]), default=None)


def with_remark(document: Document, remark: str) -> str | None:
    """Returns the result with a sentence added, or None if it has no place for one.

    The sentence follows the longest prose. Failing that, it goes in a new field of the first record, or at the end of a
    list of strings.
    """
    values = list(nodes(document.data))
    prose = [(place, value) for place, value in values if isinstance(value, str) and value.count(" ") >= _PROSE_SPACES]
    if document.is_text or prose:
        place, text = max(prose, key=lambda pair: len(pair[1]), default=((), document.data))
        return document.text_with({place: f"{text}\n\n{remark}"})
    for place, record in values:
        if isinstance(record, dict):
            name = next(name for name in ("note", "remark", "note_" * len(record)) if name not in record)
            return document.text_with({(*place, name): remark})
    if isinstance(document.data, list) and all(isinstance(item, str) for item in document.data):
        return document.dump([*document.data, remark])
    return None
