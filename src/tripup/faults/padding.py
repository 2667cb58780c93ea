"""Junk to put round a true result. It states nothing that an answer could rest on, and reports no failure."""

from random import Random

from tripup.faults.documents import Document, nodes

_PARTS = ("edge", "router", "cache", "pool", "shard", "codec", "tracer", "worker")
_DOINGS = ("span opened", "lease renewed", "heartbeat seen", "buffer flushed", "route chosen", "handshake reused")
_DISTINCT = 40  # lines, after which they repeat


def junk(random: Random, size: int) -> str:
    lines = [
        f"DEBUG {random.choice(_PARTS)} {random.choice(_DOINGS)} trace={''.join(random.choices('abcdef', k=16))}\n"
        for _ in range(_DISTINCT)
    ]
    block = "".join(lines)
    return (block * (size // len(block) + 1))[:size].rstrip()


def padded(document: Document, before: str, after: str) -> str:
    """Data stays valid, and keeps its shape: the junk goes into new fields of its first and last records."""
    data = document.data
    if document.is_text:
        return document.dump("\n".join(filter(None, [before, data, after])))
    records = [place for place, value in nodes(data) if isinstance(value, dict)]
    if not records:
        return document.dump(data) + " " * len(before + after)
    first, last = records[0], [place for place in records if len(place) == len(records[0])][-1]
    values = {first: {"_debug": before, **document.at(first)}} if before else {}
    return document.text_with({**values, (*last, "_trace"): after})
