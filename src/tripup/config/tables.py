"""Reads TOML files into typed records, and reports each mistake in plain words with its place."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from tripup.errors import TripupError, did_you_mean

T = TypeVar("T")
_TYPES = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in [brackets]",
    "object": "a table",
}
_LONGEST_QUOTED_LINE = 200  # characters


def read_text(path: Path) -> str:
    """Reads a text file in UTF-8, or in an encoding that Windows saves instead, and normalizes its line ends."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TripupError(f"cannot read {path}: {error.strerror}.") from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encodings = ("utf-16",) if is_utf16 else ("utf-8-sig", "cp1252")
    for encoding in encodings:
        try:
            return re.sub(r"\r\n?", "\n", data.decode(encoding)).removesuffix("\x1a")
        except UnicodeDecodeError:
            continue
    raise TripupError(f"{path} is not text. Save it as UTF-8.")


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """Parses TOML, or raises a TripupError that quotes the bad line. `name` is the file's."""
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TripupError(f"{name} is not valid TOML: {error}.{_syntax_hint(error, text)}") from None


def _syntax_hint(error: Exception, text: str) -> str:
    """Quotes the line that an error names, after a hint if git or a word processor put the mistake there."""
    number = re.search(r"line (\d+)", str(error))
    if not number:
        return ""
    line = text.split("\n")[int(number[1]) - 1].strip()
    if not line:
        return ""
    hint = ""
    if line.startswith(("<<<<<<<", "|||||||", "=======", ">>>>>>>")):
        hint = " It holds a merge conflict: keep the lines that you want, and delete the markers."
    elif re.search("[“”‘’]", line):
        hint = " Use straight quotes."
    elif "\xa0" in line:
        hint = " It holds a no-break space."
    return f"{hint}\n  {line[:_LONGEST_QUOTED_LINE]}"


def convert(table: Any, kind: type[T], name: str, text: str = "") -> T:
    """Converts a parsed table to the type `kind`, or raises a TripupError that says where the mistake is.

    `name` and `text` are the file's. The text is searched for the line of a mistake.
    """
    table = _normalize(table, inspect.type_info(kind), name, "", text)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$")
        where = ", ".join(filter(None, [name, _plain_place(path)]))
        raise TripupError(f"{where}: {_plain_message(message)}.") from None


def _plain_place(path: str) -> str:
    """Rewords msgspec's path for a reader: `.agent[0].command` becomes `agent 1, command`."""
    counted_from_one = re.sub(r"\[(\d+)\]", lambda found: f" {int(found[1]) + 1}", path.strip("`."))
    return counted_from_one.replace(".", ", ")


def _plain_message(message: str) -> str:
    """Rewords msgspec's message in the terms of TOML."""
    mismatch = re.fullmatch(r"Expected `(.*)`, got `(.*)`", message)
    if mismatch:
        expected, got = mismatch.groups()
        wanted = " or ".join(_TYPES[word] for word in expected.split(" | ") if word in _TYPES)
        message = f"write {wanted or expected}, not {_TYPES.get(got, got)}"
    return message.replace("Object missing required field", "it needs")


def _normalize(value: Any, kind: inspect.Type, name: str, place: str, text: str) -> Any:
    """Returns a value in the shape that its type expects, and refuses unknown keys and choices.

    It takes `a-b` for `a_b`, and one item for a list of one, as in [agent] for [[agent]].
    """
    if isinstance(kind, inspect.UnionType):
        for option in kind.types:
            if isinstance(option, inspect.StructType):
                return _normalize(value, option, name, place, text)
        return value
    if isinstance(kind, inspect.ListType) and isinstance(value, list | dict | str):
        items = value if isinstance(value, list) else [value]
        return [
            _normalize(item, kind.item_type, name, f"{place} {number}", text) for number, item in enumerate(items, 1)
        ]
    if isinstance(kind, inspect.LiteralType) and value not in kind.values:
        choices = " or ".join(f'"{choice}"' for choice in kind.values)
        raise TripupError(f"{name}{place}: write {choices}, not {value!r}.")
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return {key: _normalize(child, kind.value_type, name, f"{place}, {key}", text) for key, child in value.items()}
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        return _normalize_table(value, kind, name, place, text)
    return value


def _normalize_table(
    table: dict[str, Any], kind: inspect.StructType, name: str, place: str, text: str
) -> dict[str, Any]:
    fields = {field.encode_name: field.type for field in kind.fields}
    normalized = {}
    for key, child in table.items():
        field_name = key if key in fields else key.replace("-", "_")
        if field_name not in fields:
            line = _line_of_key(key, text)
            raise TripupError(f'{name}{line}{place}: there is no key named "{key}". {did_you_mean(key, fields)}')
        normalized[field_name] = _normalize(child, fields[field_name], name, f"{place}, {key}", text)
    return normalized


def _line_of_key(key: str, text: str) -> str:
    """Returns ", line N" for the first line that sets a key or opens its table. Empty if none is found."""
    found = re.search(rf"""^[ \t]*(\[+[\w.]*?)?["']?\b{re.escape(key)}["']?\s*[=\].]""", text, re.MULTILINE)
    if not found:
        return ""
    number = text.count("\n", 0, found.start()) + 1
    return f", line {number}"
