"""Builds and reads HTTP responses and request paths, in the ways that all dialects share."""

import math
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from tripup.core.neutral import RawResponse
from tripup.protocols import sse
from tripup.protocols.loose_json import Json, as_dicts, dumps, loads

CREATED = 1_700_000_000  # a reply must not depend on the clock
REQUEST_ID = "req_00000000000000000000000000000000"
_SHORTEST_DELTA = 8  # a couple of tokens
_MOST_DELTAS = 200  # so that a long text does not cost thousands of frames

Headers = tuple[tuple[str, str], ...]


def json_response(body: Json, status: int = 200, headers: Headers = ()) -> RawResponse:
    """Returns a response with a JSON body."""
    return RawResponse(status, (("content-type", "application/json"), *headers), (dumps(body).encode(),))


def stream_response(frames: Iterable[bytes], content_type: str = "text/event-stream; charset=utf-8") -> RawResponse:
    """Returns a 200 that streams these frames."""
    return RawResponse(
        200, (("content-type", content_type), ("cache-control", "no-cache")), tuple(frames), streamed=True
    )


def named_frame(event: Json) -> bytes:
    """Writes an object as a server-sent event that is named after its `type`."""
    return sse.frame(dumps(event), event["type"])


def deltas(text: str) -> list[str]:
    """Splits a text into the pieces in which it is streamed."""
    size = max(_SHORTEST_DELTA, math.ceil(len(text) / _MOST_DELTAS))
    return [text[start : start + size] for start in range(0, len(text), size)]


def retry_headers(seconds: float | None) -> Headers:
    """Returns the headers that say when to retry.

    Retry-After holds whole seconds, so a fraction also goes in the header that the SDKs prefer.
    """
    if seconds is None:
        return ()
    whole = ("retry-after", str(math.ceil(seconds)))
    if seconds == int(seconds):
        return (whole,)
    return whole, ("retry-after-ms", str(math.ceil(seconds * 1000)))


def events(body: bytes) -> list[Json]:
    """Returns the JSON objects in a stream of server-sent events."""
    return as_dicts([loads(event.data) for event in sse.parse(body)])


def route(path: str) -> str:
    """Returns a path without its query and any trailing slash."""
    return path.partition("?")[0].rstrip("/")


def model_in(path: str, pattern: re.Pattern[str]) -> str:
    """Returns the model that a path names in the pattern's first group, or "" if the pattern does not match."""
    found = pattern.search(route(path))
    if not found:
        return ""
    return unquote(found[1])


def with_model_in(path: str, pattern: re.Pattern[str], model: str) -> str:
    """Returns the path with another model in the pattern's first group, or unchanged if that does not match."""
    found = pattern.search(route(path))
    if not found:
        return path
    return path[: found.start(1)] + quote(model, safe="@") + path[found.end(1) :]
