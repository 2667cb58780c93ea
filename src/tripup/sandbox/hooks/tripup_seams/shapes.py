"""A Python value as JSON and a shape, from which it can be built again.

A recording is a file that people share, so it holds no pickle: only classes that are already loaded are ever built.
"""

import base64
import dataclasses
import enum
import sys
from typing import Any

Shape = Any  # None for plain JSON; else a list that begins with its kind
_WRITTEN_AS_TEXT = {"decimal.Decimal", "uuid.UUID", "pathlib.PosixPath", "pathlib._local.PosixPath"}
_MOMENTS = {"datetime.datetime", "datetime.date", "datetime.time"}
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class UnrecordableError(Exception):
    """Its argument is the name of the type."""


def name_of(kind: type) -> list[str]:
    return [kind.__module__, kind.__qualname__]


def loaded(name: list[str]) -> Any:
    found: Any = sys.modules.get(name[0])
    for part in name[1].split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else None


def take_apart(value: Any) -> tuple[Any, Shape]:
    kind = type(value)
    name = name_of(kind)
    if kind is float and value - value != 0:  # JSON has no word for these
        return str(value), ["float"]
    if value is None or kind in (str, int, float, bool):
        return value, None
    if kind in _SEQUENCES.values():
        parts = [take_apart(item) for item in (sorted(value, key=repr) if "set" in kind.__name__ else value)]
        shapes = [shape for _, shape in parts]
        shapes = shapes[:1] if all(shape == shapes[0] for shape in shapes) else shapes
        return [data for data, _ in parts], None if kind is list and not any(shapes) else [kind.__name__, shapes]
    if isinstance(value, dict) and (keys := {type(key) for key in value}) in (set(), {str}, {int}):
        data, fields = _fields(value)
        return data, ["numbered", fields] if keys == {int} else ["dict", fields] if fields else None
    if kind is bytes:
        return base64.b64encode(value).decode(), ["bytes"]
    if ".".join(name) in _WRITTEN_AS_TEXT | _MOMENTS:
        return value.isoformat() if ".".join(name) in _MOMENTS else str(value), ["text", name]
    if loaded(name) is kind:
        if isinstance(value, enum.Enum):
            return take_apart(value.value)[0], ["enum", name]
        if hasattr(kind, "model_validate_json"):
            return value.model_dump(mode="json", by_alias=True), ["model", name]
        if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
            names = getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]
            data, fields = _fields({field: getattr(value, field) for field in names})
            return data, ["record", fields, name]
    raise UnrecordableError(kind.__qualname__)


def _fields(values: dict[Any, Any]) -> tuple[dict[str, Any], dict[str, Shape]]:
    parts = {str(key): take_apart(child) for key, child in values.items()}
    return {key: data for key, (data, _) in parts.items()}, {key: shape for key, (_, shape) in parts.items() if shape}


def build(data: Any, shape: Shape) -> Any:
    """Data that a fault has bent out of its shape is given as it is."""
    try:
        return _build(data, shape) if shape else data
    except (ValueError, TypeError, AttributeError, ArithmeticError):
        return data


def _build(data: Any, shape: Shape) -> Any:
    form = shape[0]
    if form in _SEQUENCES and isinstance(data, list):
        shapes = shape[1] or [None]
        return _SEQUENCES[form](build(item, shapes[min(at, len(shapes) - 1)]) for at, item in enumerate(data))
    if form in ("dict", "numbered", "record"):
        fields = {key: build(child, shape[1].get(key)) for key, child in data.items()}
        if form != "record":
            return {int(key) if form == "numbered" else key: child for key, child in fields.items()}
        return _record(loaded(shape[2]), fields)
    if form in ("float", "bytes"):
        return float(data) if form == "float" else base64.b64decode(data, validate=True)
    if form == "text" and (name := ".".join(shape[1])) in _WRITTEN_AS_TEXT | _MOMENTS:
        return loaded(shape[1]).fromisoformat(data) if name in _MOMENTS else loaded(shape[1])(str(data))
    if form == "enum" and issubclass(kind := loaded(shape[1]), enum.Enum):
        return kind(data)
    if form == "model":
        import json

        return loaded(shape[1]).model_validate_json(json.dumps(data))
    return data


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return kind(**fields)
    if not dataclasses.is_dataclass(kind):
        return fields
    record = object.__new__(kind)  # type: ignore[arg-type]
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record
