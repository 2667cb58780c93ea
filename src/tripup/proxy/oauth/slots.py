"""Finds where a file holds a token, so that the same place can be read or written in another version of the file."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tripup.protocols.loose_json import loads

_BOM = "\ufeff"
_Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class JsonSlot:
    """A value of a JSON document."""

    keys: _Keys

    def read(self, text: str) -> str | None:
        """Returns the token, which is empty if there is none yet, or None if the document has no such place."""
        parent = self._parent(_document(text))
        if parent is None:
            return None
        return str(parent.get(self.keys[-1]) or "")

    def write(self, text: str, token: str) -> str:
        """Returns a text that `read` has accepted, with this token."""
        old = self.read(text)
        if old and old in text:
            return text.replace(old, token)
        document = _document(text)
        self._parent(document)[self.keys[-1]] = token
        return json.dumps(document, indent=2 if "\n" in text.strip() else None, ensure_ascii=False)

    def _parent(self, value: Any) -> Any:
        try:
            for key in self.keys[:-1]:
                value = value[key]
        except (LookupError, TypeError):
            return None
        return value if isinstance(value, dict) else None


@dataclass(frozen=True)
class LineSlot:
    """The value on the only line that begins with a name, as in a .env, INI, TOML or YAML file."""

    name: str  # empty if the file holds nothing but the token

    def read(self, text: str) -> str | None:
        """Returns the token, or None unless exactly one line has the name."""
        found = self._matches(text)
        return found[0][1] if len(found) == 1 else None

    def write(self, text: str, token: str) -> str:
        """Returns a text that `read` has accepted, with this token."""
        start, end = self._matches(text)[0].span(1)
        return text[:start] + token + text[end:]

    def _matches(self, text: str) -> list[re.Match[str]]:
        if not self.name:
            return list(re.finditer(rf"([^\s{_BOM}]+)", text))
        line = rf"""^{_BOM}?[ \t]*(?:export )?{re.escape(self.name)}[ \t]*[=:][ \t]*["']?([^\s"']*)"""
        return list(re.finditer(line, text, re.MULTILINE))


Slot = JsonSlot | LineSlot


def slot_of(text: str, token: str) -> Slot | None:
    """Returns the place at which a text holds a token as a value of its own, if it does."""
    document = _document(text)
    if isinstance(document, dict | list):
        return next((JsonSlot(keys) for keys, value in _fields(document, ()) if value == token), None)
    named = re.search(rf"""([\w.-]+)[ \t]*[=:][ \t]*["']?{re.escape(token)}""", text)
    slot = LineSlot(named[1] if named else "")
    return slot if slot.read(text) == token else None


def _document(text: str) -> Any:
    return loads(text.removeprefix(_BOM))


def _fields(value: Any, keys: _Keys) -> Iterator[tuple[_Keys, Any]]:
    """Yields each value that an object holds, at any depth, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield (*keys, key), child
            yield from _fields(child, (*keys, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _fields(child, (*keys, index))
