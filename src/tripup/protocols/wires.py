"""HTTP replies, made and taken apart in the ways that all dialects share."""

import math
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from tripup.core.neutral import RawResponse
from tripup.protocols import sse
from tripup.protocols.loose import Json, as_dicts, dumps, loads

CREATED = 1_700_000_000  # a reply must not depend on the clock
REQUEST_ID = "req_00000000000000000000000000000000"
_SHORTEST_DELTA = 8  # a couple of tokens
_MOST_DELTAS = 200  # so that a long text does not cost thousands of frames

Headers = tuple[tuple[str, str], ...]


def plain(body: Json, status: int = 200, headers: Headers = ()) -> RawResponse:
    return RawResponse(status, (("content-type", "application/json"), *headers), (dumps(body).encode(),))


def streamed(frames: Iterable[bytes], content_type: str = "text/event-stream; charset=utf-8") -> RawResponse:
    return RawResponse(
        200, (("content-type", content_type), ("cache-control", "no-cache")), tuple(frames), streamed=True
    )


def named_frame(event: Json) -> bytes:
    return sse.frame(dumps(event), event["type"])


def deltas(text: str) -> list[str]:
    size = max(_SHORTEST_DELTA, math.ceil(len(text) / _MOST_DELTAS))
    return [text[start : start + size] for start in range(0, len(text), size)]


def retry_headers(seconds: float | None) -> Headers:
    """Retry-After holds whole seconds, so a fraction also goes in the header that the SDKs prefer."""
    if seconds is None:
        return ()
    whole = ("retry-after", str(math.ceil(seconds)))
    return (whole,) if seconds == int(seconds) else (whole, ("retry-after-ms", str(math.ceil(seconds * 1000))))


def events(body: bytes) -> list[Json]:
    """The JSON objects in a stream of server-sent events."""
    return as_dicts([loads(event.data) for event in sse.parse(body)])


def route(path: str) -> str:
    return path.partition("?")[0].rstrip("/")


def model_in(path: str, pattern: re.Pattern[str]) -> str:
    """The model that a path names, in the pattern's first group."""
    found = pattern.search(route(path))
    return unquote(found[1]) if found else ""


def with_model_in(path: str, pattern: re.Pattern[str], model: str) -> str:
    found = pattern.search(route(path))
    return path[: found.start(1)] + quote(model, safe="@") + path[found.end(1) :] if found else path
