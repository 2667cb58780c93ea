"""Reads a TOML file as people save it, and words its mistakes with their place."""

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


def read_text(path: Path) -> str:
    """UTF-8, or what Windows saves instead."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TripupError(f"cannot read {path}: {error.strerror}.") from None
    encodings = ("utf-16",) if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else ("utf-8-sig", "cp1252")
    for encoding in encodings:
        try:
            return re.sub(r"\r\n?", "\n", data.decode(encoding)).removesuffix("\x1a")
        except UnicodeDecodeError:
            continue
    raise TripupError(f"{path} is not text. Save it as UTF-8.")


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1].strip() if number else ""
        hint = " Use straight quotes." if re.search("[“”‘’]", line) else ""
        hint = hint or (" It holds a no-break space." if "\xa0" in line else "")
        raise TripupError(f"{name} is not valid TOML: {error}.{hint}" + (f"\n  {line[:200]}" if line else "")) from None


def convert(table: Any, kind: type[T], name: str, text: str = "") -> T:
    """`text` is the file's, to find the line of a mistake."""
    table = _tidied(table, inspect.type_info(kind), name, "", text)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$")
        place = re.sub(r"\[(\d+)\]", lambda found: f" {int(found[1]) + 1}", path.strip("`.")).replace(".", ", ")
        if wrong := re.fullmatch(r"Expected `(.*)`, got `(.*)`", message):
            wanted = " or ".join(_TYPES[word] for word in wrong[1].split(" | ") if word in _TYPES)
            message = f"write {wanted or wrong[1]}, not {_TYPES.get(wrong[2], wrong[2])}"
        message = message.replace("Object missing required field", "it needs")
        raise TripupError(f"{', '.join(filter(None, [name, place]))}: {message}.") from None


def _tidied(value: Any, kind: inspect.Type, name: str, place: str, text: str) -> Any:
    """Refuses unknown keys. Takes `a-b` for `a_b`, and one item for a list of one, as in [agent] for [[agent]]."""
    if isinstance(kind, inspect.UnionType):
        tables = [option for option in kind.types if isinstance(option, inspect.StructType)]
        return _tidied(value, tables[0], name, place, text) if tables else value
    if isinstance(kind, inspect.ListType) and isinstance(value, list | dict | str):
        items = value if isinstance(value, list) else [value]
        return [_tidied(item, kind.item_type, name, f"{place} {number}", text) for number, item in enumerate(items, 1)]
    if isinstance(kind, inspect.LiteralType) and value not in kind.values:
        choices = " or ".join(f'"{choice}"' for choice in kind.values)
        raise TripupError(f"{name}{place}: write {choices}, not {value!r}.")
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return {key: _tidied(child, kind.value_type, name, f"{place}, {key}", text) for key, child in value.items()}
    if not isinstance(kind, inspect.StructType) or not isinstance(value, dict):
        return value
    fields = {field.encode_name: field.type for field in kind.fields}
    tidy = {}
    for key, child in value.items():
        if (known := key if key in fields else key.replace("-", "_")) not in fields:
            found = re.search(rf"""^[ \t]*(\[+[\w.]*?)?["']?\b{re.escape(key)}["']?\s*[=\].]""", text, re.MULTILINE)
            line = f", line {text.count(chr(10), 0, found.start()) + 1}" if found else ""
            raise TripupError(f'{name}{line}{place}: there is no key named "{key}". {did_you_mean(key, fields)}')
        tidy[known] = _tidied(child, fields[known], name, f"{place}, {key}", text)
    return tidy
