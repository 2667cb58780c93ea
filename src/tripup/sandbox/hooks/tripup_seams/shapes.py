"""Turns a Python value into JSON and a shape, from which it can be built again.

A recording is a file that people share, so it holds no pickle: only classes that are already loaded are ever built.
"""

import base64
import dataclasses
import enum
import sys
from typing import Any

Shape = Any  # None for plain JSON; else a list that begins with its kind
_WRITTEN_AS_TEXT = {"decimal.Decimal", "uuid.UUID", "pathlib.PosixPath", "pathlib._local.PosixPath"}
_DATES_AND_TIMES = {"datetime.datetime", "datetime.date", "datetime.time"}
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class UnrecordableError(Exception):
    """A value cannot be turned into JSON and back. Its argument is the name of the value's type."""


def name_of(kind: type) -> list[str]:
    """Returns the module and the qualified name of a class."""
    return [kind.__module__, kind.__qualname__]


def loaded(name: list[str]) -> Any:
    """Returns the class that `name_of` gave this name, or None if it is not loaded. Nothing is imported."""
    found: Any = sys.modules.get(name[0])
    for part in name[1].split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else None


def serialize(value: Any) -> tuple[Any, Shape]:
    """Returns the value as JSON data, and its shape. Raises UnrecordableError if it could not be built again."""
    kind = type(value)
    name = name_of(kind)
    if kind is float and value - value != 0:  # NaN or an infinity, which JSON cannot hold
        return str(value), ["float"]
    if value is None or kind in (str, int, float, bool):
        return value, None
    if kind in _SEQUENCES.values():
        items = sorted(value, key=repr) if kind in (set, frozenset) else value
        parts = [serialize(item) for item in items]
        return [data for data, _ in parts], _sequence_shape(kind, [shape for _, shape in parts])
    if isinstance(value, dict):
        key_types = {type(key) for key in value}
        if key_types in (set(), {str}, {int}):
            data, fields = _fields(value)
            if key_types == {int}:
                return data, ["numbered", fields]
            if fields:
                return data, ["dict", fields]
            return data, None
    if kind is bytes:
        return base64.b64encode(value).decode(), ["bytes"]
    if ".".join(name) in _DATES_AND_TIMES:
        return value.isoformat(), ["text", name]
    if ".".join(name) in _WRITTEN_AS_TEXT:
        return str(value), ["text", name]
    if loaded(name) is kind:
        if isinstance(value, enum.Enum):
            return serialize(value.value)[0], ["enum", name]
        if hasattr(kind, "model_validate_json"):
            return value.model_dump(mode="json", by_alias=True), ["model", name]
        if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
            names = getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]
            data, fields = _fields({field: getattr(value, field) for field in names})
            return data, ["record", fields, name]
    raise UnrecordableError(kind.__qualname__)


def _sequence_shape(kind: type, item_shapes: list[Shape]) -> Shape:
    """Returns the shape of a sequence. Where all its items have the same shape, that is given once."""
    if all(shape == item_shapes[0] for shape in item_shapes):
        item_shapes = item_shapes[:1]
    if kind is list and not any(item_shapes):
        return None
    return [kind.__name__, item_shapes]


def _fields(values: dict[Any, Any]) -> tuple[dict[str, Any], dict[str, Shape]]:
    """Returns the data of each value, and the shapes of those that are not plain JSON."""
    parts = {str(key): serialize(child) for key, child in values.items()}
    data = {key: child for key, (child, _) in parts.items()}
    shapes = {key: shape for key, (_, shape) in parts.items() if shape}
    return data, shapes


def build(data: Any, shape: Shape) -> Any:
    """Builds a value from its data and its shape.

    Data that a fault has made unfit for the shape is returned as it is.
    """
    if not shape:
        return data
    try:
        return _build(data, shape)
    except (ValueError, TypeError, AttributeError, ArithmeticError):
        return data


def _build(data: Any, shape: Shape) -> Any:
    form = shape[0]
    if form in _SEQUENCES and isinstance(data, list):
        shapes = shape[1] or [None]
        return _SEQUENCES[form](build(item, shapes[min(at, len(shapes) - 1)]) for at, item in enumerate(data))
    if form in ("dict", "numbered", "record"):
        fields = {key: build(child, shape[1].get(key)) for key, child in data.items()}
        if form == "record":
            return _record(loaded(shape[2]), fields)
        if form == "numbered":
            return {int(key): child for key, child in fields.items()}
        return fields
    if form == "float":
        return float(data)
    if form == "bytes":
        return base64.b64decode(data, validate=True)
    if form == "text":
        name = ".".join(shape[1])
        if name in _DATES_AND_TIMES:
            return loaded(shape[1]).fromisoformat(data)
        if name in _WRITTEN_AS_TEXT:
            return loaded(shape[1])(str(data))
    if form == "enum":
        kind = loaded(shape[1])
        if issubclass(kind, enum.Enum):
            return kind(data)
    if form == "model":
        import json

        return loaded(shape[1]).model_validate_json(json.dumps(data))
    return data


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    """Builds a named tuple, or a dataclass without running its `__init__`. For any other class, returns the fields."""
    if issubclass(kind, tuple):
        return kind(**fields)
    if not dataclasses.is_dataclass(kind):
        return fields
    record = object.__new__(kind)  # type: ignore[arg-type]
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record
