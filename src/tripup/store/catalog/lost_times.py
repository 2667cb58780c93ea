"""Reads records whose times are missing.

In release 0.1.0 the virtual clock could jump to infinity, which JSON holds as null.
"""

from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def decode(record: bytes, kind: type[T]) -> T:
    """Decodes a stored record. A time that is null reads as the last one known before it, or as 0."""
    try:
        return msgspec.json.decode(record, type=kind)
    except msgspec.ValidationError:
        fields = msgspec.json.decode(record)
        cost = _object_at(fields, "cost")
        cost["duration"] = cost.get("duration") or 0.0
        _fill_in_history(_object_at(fields, "history"))
        return msgspec.json.decode(msgspec.json.encode(fields), type=kind)


def _object_at(fields: Any, name: str) -> dict[str, Any]:
    if isinstance(fields, dict) and isinstance(fields.get(name), dict):
        found: dict[str, Any] = fields[name]
        return found
    return {}


def _fill_in_history(history: dict[str, Any]) -> None:
    calls = history.get("calls")
    if not isinstance(calls, list):
        calls = []
    times = [(call, name) for call in calls if isinstance(call, dict) for name in ("started", "ended")]
    last_known = 0.0
    for holder, name in [*times, (history, "duration")]:
        if holder.get(name, 0.0) is None:
            holder[name] = last_known
        last_known = holder.get(name, last_known)
