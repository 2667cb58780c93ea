"""A tool's result as data that can be edited and written back in its own form: JSON, a Python repr, or text."""

import ast
import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tripup.core.values import dump_like, parse_json

Place = tuple[str | int, ...]
_LONGEST_REPR = 2_000_000  # characters; a longer one takes seconds to compile, and is treated as text


@dataclass(frozen=True)
class Document:
    data: Any  # the text itself, where it is not data
    dump: Callable[[Any], str]

    @property
    def is_text(self) -> bool:
        return isinstance(self.data, str)

    def at(self, place: Place) -> Any:
        value = self.data
        for step in place:
            value = value[step]
        return value

    def changed(self, values: Mapping[Place, Any]) -> Any:
        """A copy of the data, with these values in their places."""
        data = self.data
        for place, value in values.items():
            data = put(data, place, value)
        return data

    def text_with(self, values: Mapping[Place, Any]) -> str:
        return self.dump(self.changed(values))


def put(data: Any, place: Place, value: Any) -> Any:
    if not place:
        return value
    if isinstance(data, tuple):  # a database's row, in a repr
        return tuple(put(list(data), place, value))
    holder = copy.copy(data)
    holder[place[0]] = put(data[place[0]], place[1:], value) if place[1:] else value
    return holder


def nodes(data: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Every value with its place, outermost first."""
    level = [(place, data)]
    while level:
        yield from level
        level = [
            ((*place, key), child)
            for place, value in level
            if isinstance(value, dict | list | tuple)
            for key, child in (value.items() if isinstance(value, dict) else enumerate(value))
        ]


def name_at(place: Place) -> str:
    return next((step for step in reversed(place) if isinstance(step, str)), "")


def read(text: str) -> Document:
    try:
        return _unwrapped(Document(parse_json(text), lambda data: dump_like(text, data)))
    except ValueError:
        pass
    if text.lstrip().startswith(("{", "[")) and len(text) < _LONGEST_REPR:
        try:
            with warnings.catch_warnings(action="ignore"):
                data = ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            data = None
        if isinstance(data, dict | list):
            return _unwrapped(Document(data, repr))
    return Document(text, lambda data: data if isinstance(data, str) else dump_like("", data))


def _unwrapped(outer: Document) -> Document:
    """Frameworks encode a result twice, or leave it in MCP's text block."""
    data = outer.data
    place: Place = ()
    if not isinstance(data, str):
        block, start = (data[0], (0,)) if isinstance(data, list) and len(data) == 1 else (data, ())
        is_block = isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)
        if not is_block or block.keys() - {"type", "text", "annotations", "meta", "_meta", "id"}:
            return outer
        place = (*start, "text")
    inner = read(outer.at(place))
    return Document(inner.data, lambda value: outer.text_with({place: inner.dump(value)}))


def main_list(data: Any) -> tuple[Place, list[Any]] | None:
    """The longest list that is not inside another."""
    found = [
        (place, value)
        for place, value in nodes(data)
        if isinstance(value, list) and not any(isinstance(step, int) for step in place)
    ]
    return max(found, key=lambda pair: len(pair[1]), default=None)


def with_remark(document: Document, remark: str) -> str | None:
    """The result with a sentence where people's words are: in its longest prose, or else in a note of its own."""
    values = list(nodes(document.data))
    prose = [(place, value) for place, value in values if isinstance(value, str) and value.count(" ") > 3]
    if document.is_text or prose:
        place, text = max(prose, key=lambda pair: len(pair[1]), default=((), document.data))
        return document.text_with({place: f"{text}\n\n{remark}"})
    for place, record in values:
        if isinstance(record, dict):
            name = next(name for name in ("note", "remark", "note_" * len(record)) if name not in record)
            return document.text_with({(*place, name): remark})
    words = isinstance(document.data, list) and all(isinstance(item, str) for item in document.data)
    return document.dump([*document.data, remark]) if words else None
