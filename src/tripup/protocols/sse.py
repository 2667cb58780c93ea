"""Server-sent events: a tolerant parser and a frame writer."""

import re
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")
_FRAME_END = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")


class Event(NamedTuple):
    data: str
    name: str = ""
    id: str | None = None


def frame(data: str, name: str = "", id: str | None = None) -> bytes:
    head = (f"event: {name}\n" if name else "") + ("" if id is None else f"id: {id}\n")
    return (head + "".join(f"data: {line}\n" for line in _LINE_END.split(data)) + "\n").encode()


def split(stream: bytes) -> tuple[list[bytes], bytes]:
    """The whole frames, byte for byte, and the unfinished rest."""
    frames, start = [], 0
    for end in _FRAME_END.finditer(stream):
        frames.append(stream[start : end.end()])
        start = end.end()
    return frames, stream[start:]


def parse(stream: bytes) -> list[Event]:
    """The events of a stream. Comments and an unfinished last frame are dropped, as clients drop them."""
    events: list[Event] = []
    data: list[str] = []
    name, event_id = "", None
    for line in _LINE_END.split(stream.decode("utf-8-sig", "replace"))[:-1]:
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            if data:
                events.append(Event("\n".join(data), name, event_id))
            data, name, event_id = [], "", None
        elif field == "data":
            data.append(value)
        elif field == "event":
            name = value
        elif field == "id":
            event_id = value
    return events
