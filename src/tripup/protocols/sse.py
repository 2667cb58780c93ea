"""Server-sent events: a tolerant parser and a frame writer."""

import re
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")
_FRAME_END = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")


class Event(NamedTuple):
    """One server-sent event."""

    data: str
    name: str = ""
    id: str | None = None


def frame(data: str, name: str = "", id: str | None = None) -> bytes:
    """Writes one event, with the blank line that ends it."""
    lines = []
    if name:
        lines.append(f"event: {name}\n")
    if id is not None:
        lines.append(f"id: {id}\n")
    lines += [f"data: {line}\n" for line in _LINE_END.split(data)]
    return ("".join(lines) + "\n").encode()


def split(stream: bytes) -> tuple[list[bytes], bytes]:
    """Splits a stream into its whole frames, byte for byte, and the unfinished rest."""
    frames = []
    start = 0
    for end in _FRAME_END.finditer(stream):
        frames.append(stream[start : end.end()])
        start = end.end()
    return frames, stream[start:]


def parse(stream: bytes) -> list[Event]:
    """Returns the events of a stream. Comments and an unfinished last frame are dropped, as clients drop them."""
    events: list[Event] = []
    data: list[str] = []
    name = ""
    event_id = None
    for line in _LINE_END.split(stream.decode("utf-8-sig", "replace"))[:-1]:
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            if data:
                events.append(Event("\n".join(data), name, event_id))
            data = []
            name = ""
            event_id = None
        elif field == "data":
            data.append(value)
        elif field == "event":
            name = value
        elif field == "id":
            event_id = value
    return events
