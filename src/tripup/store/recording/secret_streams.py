"""Hides the secrets in a streamed reply, which may split one over many frames."""

import base64
import re
from collections import defaultdict

from tripup.core.neutral import RawResponse
from tripup.protocols import event_stream
from tripup.store.recording.secret_forms import Finder

# A JSON field that holds text, or the data of a server-sent event that is not JSON.
_FIELD = re.compile(rb'"(\w++)": ?"((?:[^"\\]++|\\.)*+)"')
_PLAIN_DATA = re.compile(rb"(data): ?+(?![{\[])([^\r\n]*+)")
_WRAPPED = re.compile(rb'(?<=^\{"bytes":")[A-Za-z0-9+/]+={0,2}(?=")')  # Bedrock's form of another API's event


def hide_stream(response: RawResponse, finder: Finder) -> bytes:
    """Returns the body of a stream without the finder's values. Every frame stays, and stays valid."""
    body = response.body
    if not (response.header("content-type") or "").startswith(event_stream.CONTENT_TYPE):
        return _hide_in_frames([body], finder)[0]
    frames = list(event_stream.parse(body))
    contents = [_unwrapped(payload) for _, payload in frames]
    hidden = _hide_in_frames(contents, finder)
    if hidden == contents:
        return finder.hide(body)  # for a last frame that was cut short
    return b"".join(
        event_stream.frame(headers, _rewrapped(payload, content))
        for (headers, payload), content in zip(frames, hidden, strict=True)
    )


def _unwrapped(payload: bytes) -> bytes:
    found = _WRAPPED.search(payload.replace(b" ", b""))
    if not found or len(found[0]) % 4:
        return payload
    return base64.b64decode(found[0])


def _rewrapped(payload: bytes, content: bytes) -> bytes:
    if _unwrapped(payload) is payload:
        return content
    return b'{"bytes":"%s"}' % base64.b64encode(content)


def _hide_in_frames(frames: list[bytes], finder: Finder) -> list[bytes]:
    for pattern in (_FIELD, _PLAIN_DATA):
        frames = _hide_in_fields(frames, pattern, finder)
    return [finder.hide(frame) for frame in frames]


def _hide_in_fields(frames: list[bytes], pattern: re.Pattern[bytes], finder: Finder) -> list[bytes]:
    """Joins the texts of the fields of each name, as a client would, and hides the values in what they make."""
    texts: dict[bytes, list[bytes]] = defaultdict(list)
    for frame in frames:
        for name, text in pattern.findall(frame):
            texts[name].append(text)
    hidden = {name: finder.hide_across(pieces) for name, pieces in texts.items()}
    if hidden == texts:
        return frames
    remaining = {name: iter(pieces) for name, pieces in hidden.items()}

    def rewritten(found: re.Match[bytes]) -> bytes:
        source = found.string
        return source[found.start() : found.start(2)] + next(remaining[found[1]]) + source[found.end(2) : found.end()]

    return [pattern.sub(rewritten, frame) for frame in frames]
