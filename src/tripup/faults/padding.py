"""Makes junk to put round a true result. The junk states nothing that an answer could rest on, and no failure."""

from random import Random
from typing import Any

from tripup.faults.documents import Document, Place, nodes

_COMPONENTS = ("edge", "router", "cache", "pool", "shard", "codec", "tracer", "worker")
_EVENTS = ("span opened", "lease renewed", "heartbeat seen", "buffer flushed", "route chosen", "handshake reused")
_DISTINCT_LINES = 40  # after these the junk repeats


def _log_line(random: Random) -> str:
    component = random.choice(_COMPONENTS)
    event = random.choice(_EVENTS)
    trace = "".join(random.choices("abcdef", k=16))
    return f"DEBUG {component} {event} trace={trace}\n"


def junk(random: Random, size: int) -> str:
    """Returns about `size` characters of made-up debug log."""
    block = "".join(_log_line(random) for _ in range(_DISTINCT_LINES))
    return (block * (size // len(block) + 1))[:size].rstrip()


def padded(document: Document, before: str, after: str) -> str:
    """Returns the result with junk before and after its content.

    Data stays valid and keeps its shape: the junk goes into new fields of its first and last records. Data with no
    record is followed by as many spaces instead.
    """
    data = document.data
    if document.is_text:
        return document.dump("\n".join(filter(None, [before, data, after])))
    records = [place for place, value in nodes(data) if isinstance(value, dict)]
    if not records:
        return document.dump(data) + " " * len(before + after)
    first = records[0]
    outermost = [place for place in records if len(place) == len(first)]
    values: dict[Place, Any] = {}
    if before:
        values[first] = {"_debug": before, **document.at(first)}
    values[(*outermost[-1], "_trace")] = after
    return document.text_with(values)
