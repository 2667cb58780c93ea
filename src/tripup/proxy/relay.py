"""Carries one HTTP request from the agent: reads it, sends it upstream, and sends a reply back."""

import contextlib
import math
import re
import socket
import struct
import time
import zlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from email.utils import formatdate
from functools import lru_cache, partial
from typing import NamedTuple

import aiohttp
import zstandard
from aiohttp import web
from msgspec.structs import replace
from multidict import CIMultiDict

from tripup.core.limits import MAX_BODY, MIB
from tripup.core.neutral import RawResponse
from tripup.faults.actions import Ending
from tripup.protocols import sigv4
from tripup.proxy.bodies import with_links_moved
from tripup.proxy.exchange import NO_REPLY, UNSENT, Delivery
from tripup.proxy.upstream import Counted, Upstream
from tripup.sandbox.process.interfaces import Clock
from tripup.store.recording.secrets import Secrets

HOP_BY_HOP = frozenset({
    "connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer", "transfer-encoding",
    "upgrade", "host", "expect", "content-length",
})  # fmt: skip
_STREAM_TYPES = ("text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream", "application/jsonl")
_READABLE_ENCODINGS = ("gzip", "deflate", "identity")
_ADDRESS_HEADERS = frozenset({"location", "content-location", "operation-location", "link"})
_ZLIB_WINDOWS = (zlib.MAX_WBITS | 32, -zlib.MAX_WBITS)  # with a gzip or zlib header, and with none
_PING_EVERY = 15.0  # seconds

Headers = CIMultiDict[str] | Iterable[tuple[str, str]]
BodyReader = Callable[[aiohttp.ClientResponse, Headers], Awaitable[bytes]]


class TooLarge(Exception):
    """A request or a reply is over the limit on a body's size."""

    def __str__(self) -> str:
        return f"a body is larger than tripup's limit of {MAX_BODY // MIB} MiB"


SEND_ERRORS = (aiohttp.ClientError, OSError, TimeoutError, TooLarge, ValueError)  # of a request sent upstream


def no_reply_after(error: Exception) -> RawResponse:
    """Returns the response that stands for one of `SEND_ERRORS`."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return UNSENT
    return NO_REPLY


def comma_separated(header: str) -> list[str]:
    """Returns the items of a header that holds a list."""
    return [word.strip() for word in header.split(",") if word.strip()]


async def read_limited(
    stream: aiohttp.StreamReader, length: int | None, each: Callable[[bytes], Awaitable[None]] | None = None
) -> bytes:
    """Reads a body to its end, and hands each chunk to `each`. Raises `TooLarge` past the limit."""
    if (length or 0) > MAX_BODY:
        raise TooLarge
    chunks = []
    size = 0
    while chunk := await stream.readany():
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_BODY:
            raise TooLarge
        if each:
            await each(chunk)
        if stream.at_eof():
            break
    return b"".join(chunks)


def _from_latin_1(value: str) -> str:
    """Mends Latin-1 in a header. It arrives as surrogates, which can be neither stored nor sent on."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) & 0xFF), value)


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """Returns the headers that a proxy passes on."""
    kept = CIMultiDict(headers)
    for name in HOP_BY_HOP.intersection(map(str.lower, headers)):
        del kept[name]
    if "".join(kept.values()).isascii():
        return kept
    return CIMultiDict((name, _from_latin_1(value)) for name, value in kept.items())


@lru_cache(maxsize=64)
def _only_readable(encodings: str) -> str:
    """Returns an Accept-Encoding header without the encodings that tripup cannot read."""
    offered = comma_separated(encodings)
    readable = [word for word in offered if word.startswith(_READABLE_ENCODINGS)]
    if readable == offered:
        return encodings
    return ", ".join(readable) or "identity"


def _decompress(raw: bytes, encoding: str) -> bytes | None:
    """Returns the body's content, or None for an encoding that tripup does not read."""
    if not raw or encoding in ("", "identity"):
        return raw
    if encoding == "zstd":
        return _from_zstd(raw)
    if encoding not in ("gzip", "x-gzip", "deflate"):
        return None
    for window in _ZLIB_WINDOWS:
        with contextlib.suppress(zlib.error):
            content = zlib.decompressobj(window).decompress(raw, MAX_BODY + 1)
            if len(content) > MAX_BODY:
                raise TooLarge
            return content
    return None


def _from_zstd(raw: bytes) -> bytes | None:
    reader = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True)
    content = bytearray()
    try:
        for piece in iter(partial(reader.read, MIB), b""):
            content += piece
            if len(content) > MAX_BODY:
                raise TooLarge
    except zstandard.ZstdError:
        return None
    return bytes(content)


def _with_retry_date(response: RawResponse, now: float) -> RawResponse:
    """Returns the response with the seconds of its Retry-After as an HTTP date."""
    moment = math.ceil(now + float(response.header("retry-after") or 0))
    others = (header for header in response.headers if header[0] != "retry-after")
    dates = (("date", formatdate(now, usegmt=True)), ("retry-after", formatdate(moment, usegmt=True)))
    return replace(response, headers=(*others, *dates))


class _Received(NamedTuple):
    """The service's reply, kept so that it can reach the agent byte for byte."""

    response: RawResponse  # as the session was given it
    headers: CIMultiDict[str]
    raw_body: bytes  # still compressed


class Relay:
    """One HTTP request from the agent, with the way to its service and the way back."""

    def __init__(
        self, request: web.BaseRequest, origin: str, path: str, upstream: Upstream, secrets: Secrets, rerouted: bool
    ) -> None:
        """`rerouted` says that the agent addressed the proxy itself, and not the service through it."""
        self.request = request
        self.method = request.method
        self.origin = origin
        self.path = path  # as the agent sent it, with the query
        self.url = origin + path
        self.headers = _end_to_end(request.headers)
        self.upstream = upstream
        self.secrets = secrets
        self.content = b""  # the body, not compressed
        self.is_too_large = False  # the reply was over the limit
        self.failure = ""  # why the service gave no whole reply
        self.reader: BodyReader | None = None  # reads the reply's body in the relay's place
        self.on_chunk: Callable[[bytes], None] = lambda chunk: None  # sees what is streamed to the agent
        self.at_provider = False  # it is bound for a model's provider
        self._is_rerouted = rerouted
        self._must_sign_again = rerouted
        self._local_origin = ""  # at which the agent knows the service, if that is not the service's own
        if rerouted and request.rel_url.raw_path_qs == path:
            self._local_origin = f"http://{request.host}"
        self._raw_body = b""
        self._stream: web.StreamResponse | None = None  # to the agent, once the reply has begun to stream
        self._received: _Received | None = None

    @property
    def bare_path(self) -> str:
        """The path without its query."""
        return self.path.partition("?")[0]

    @property
    def agent_port(self) -> int:
        """The port that the request comes from, or 0 once the agent has hung up."""
        transport = self.request.transport
        peer = transport.get_extra_info("peername") if transport else None
        return int(peer[1]) if peer else 0

    @property
    def is_form(self) -> bool:
        return "x-www-form-urlencoded" in self.headers.get("content-type", "")

    async def read(self) -> None:
        """Reads the request's body into `content`."""
        request = self.request
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        self._raw_body = await read_limited(request.content, request.content_length)
        self.content = _decompress(self._raw_body, self.headers.get("content-encoding", "").lower()) or self._raw_body
        self.secrets.notice_headers(self.headers)
        moved_link = f"{self._local_origin}/".encode()  # as `send` gave it to the agent
        if self._local_origin and moved_link in self.content:
            self.replace_body(self.content.replace(moved_link, f"{self.origin}/".encode()))

    def replace_body(self, content: bytes) -> None:
        """Sets the body that goes upstream."""
        self.headers.popall("content-encoding", None)
        self.content = self._raw_body = content
        self._must_sign_again = True

    def replace_path(self, path: str) -> None:
        """Sets the path that goes upstream. `path` stays the agent's own."""
        self.url = self.origin + path

    async def forward(self, may_stream: bool, counted: Counted = Counted.WHEN_SENT) -> RawResponse:
        """Sends the request upstream and returns the reply. If `may_stream`, the agent may get it as it arrives."""
        try:
            headers = self._outgoing_headers()
            async with self.upstream.send(
                self.method, self.url, encoded=True, counted=counted, headers=headers, data=self._raw_body or None
            ) as reply:
                return await self._receive(reply, may_stream)
        except SEND_ERRORS as error:
            return self.failed(error)

    def failed(self, error: Exception) -> RawResponse:
        """Notes why the service gave no whole reply, and returns the response that stands for that."""
        self.failure = self.secrets.hide(f"{self.origin} gave no whole reply: {error or type(error).__name__}")
        self.is_too_large = isinstance(error, TooLarge)
        return no_reply_after(error)

    def can_go_on_from(self, reply_id: str) -> bool:
        """Returns whether a request that goes this way may name an earlier live reply in place of repeating it."""
        return True

    def dated(self, delivery: Delivery, clock: Clock) -> RawResponse:
        """Returns a delivery's response, with its Retry-After as a date if it is to be one."""
        if delivery.retry_as_date:
            return _with_retry_date(delivery.response, time.time() + clock.skipped)
        return delivery.response

    async def send_early(self, response: RawResponse) -> None:
        """Sends the agent its whole reply while the call goes on. Its next request needs a new connection."""
        self._stream = web.Response(status=response.status, headers=response.headers, body=response.body)
        self._stream.force_close()
        with contextlib.suppress(ConnectionError):
            await self._stream.prepare(self.request)
            await self._stream.write_eof()

    async def stream_chunk(self, status: int, headers: Headers, chunk: bytes) -> None:
        """Sends the agent one more piece of a stream. It is no error if it has hung up: the rest is still recorded."""
        self.on_chunk(chunk)
        with contextlib.suppress(ConnectionError):
            if self._stream is None:
                self._stream = web.StreamResponse(status=status, headers=self._with_addresses_moved(headers))
                await self._stream.prepare(self.request)
            if chunk:
                await self._stream.write(chunk)

    async def send(self, delivery: Delivery, clock: Clock, ping: bytes = b"") -> web.StreamResponse:
        """Sends the agent its reply, unless that has already streamed. `ping` keeps a stalled stream alive."""
        response = self.dated(delivery, clock)
        if not response.status:
            return self._drop(reset=self._stream is None)
        if self._stream is not None:
            return self._stream
        if self._local_origin and not response.streamed:
            body = with_links_moved(response.body, self.origin.partition("://")[2], self._local_origin)
            if body != response.body:
                response = RawResponse(response.status, response.headers, (body,))
        if self._received and self._received.response is response:
            return await self._send_whole(response.status, self._received.headers, self._received.raw_body)
        if not (response.streamed or delivery.in_pieces) and delivery.ending is Ending.CLEAN:
            return await self._send_whole(response.status, response.headers, response.body)
        if not delivery.in_pieces:
            response = replace(response, chunks=(response.body,))
        return await self._send_stream(response, delivery.ending, clock, ping)

    def _outgoing_headers(self) -> Mapping[str, str]:
        headers = self.headers
        offered = headers.get("accept-encoding")
        if offered and _only_readable(offered) != offered:
            headers["Accept-Encoding"] = _only_readable(offered)
        keys = self.upstream.environment
        is_stale = self._must_sign_again and sigv4.is_signed(headers.get("authorization", ""))
        if is_stale and "AWS_SECRET_ACCESS_KEY" in keys:
            key = keys.get("AWS_ACCESS_KEY_ID", ""), keys["AWS_SECRET_ACCESS_KEY"], keys.get("AWS_SESSION_TOKEN")
            return sigv4.sign_again(self.method, self.url, headers, self._raw_body, *key)
        return headers

    async def _receive(self, reply: aiohttp.ClientResponse, may_stream: bool) -> RawResponse:
        headers = _end_to_end(reply.headers)
        content_type = headers.get("content-type", "")
        streamed = content_type.startswith(_STREAM_TYPES)
        if self.method == "HEAD" and "content-length" in reply.headers:
            headers["Content-Length"] = reply.headers["content-length"]
        if self._local_origin and not streamed and "json" in content_type:
            may_stream = False  # it may hold links to be moved
        raw = await self._read_reply(reply, headers, may_stream)

        content = _decompress(raw, headers.get("content-encoding", "").lower())
        self.secrets.notice_headers(headers)
        kept = tuple((name.lower(), value) for name, value in headers.items())
        if content is None:
            content = raw
        elif "content-encoding" in headers:
            kept = tuple(header for header in kept if header[0] != "content-encoding")
        response = RawResponse(reply.status, kept, (content,), streamed)
        self._received = _Received(response, headers, raw)
        return response

    async def _read_reply(self, reply: aiohttp.ClientResponse, headers: CIMultiDict[str], may_stream: bool) -> bytes:
        if self.reader:
            return await self.reader(reply, headers)
        if self.method == "HEAD":
            return await read_limited(reply.content, None)
        # A rate limit or a refusal is held back, since the call may be sent again.
        if may_stream and reply.content_length is None and reply.status not in (204, 304, 400, 429):
            await self.stream_chunk(reply.status, headers, b"")
            return await read_limited(reply.content, None, partial(self.stream_chunk, reply.status, headers))
        return await read_limited(reply.content, reply.content_length)

    def _with_addresses_moved(self, pairs: Headers) -> CIMultiDict[str]:
        """Points a redirect or a link at the proxy, since a rerouted client would follow it and write past it."""
        headers = CIMultiDict(pairs)
        if not self._is_rerouted or _ADDRESS_HEADERS.isdisjoint(map(str.lower, headers)):
            return headers
        local_base = f"http://{self.request.host}"
        local_path = self.request.rel_url.raw_path_qs
        if local_path.endswith(self.path):
            local_base += local_path.removesuffix(self.path)
        # Behind a load balancer a service often names itself with the wrong scheme.
        real_base = rf"(?<![^<])https?://{re.escape(self.origin.partition('://')[2])}(?![^/?>])"
        moved: CIMultiDict[str] = CIMultiDict()
        for name, value in headers.items():
            if name.lower() in _ADDRESS_HEADERS:
                value = re.sub(real_base, lambda _: local_base, value)
            moved.add(name, value)
        return moved

    async def _send_whole(self, status: int, headers: Headers, body: bytes) -> web.Response:
        """Sends a reply before returning it, so that the agent's clock cannot jump while it is on its way."""
        response = web.Response(status=status, headers=self._with_addresses_moved(headers), body=body)
        await response.prepare(self.request)
        await response.write_eof()
        return response

    async def _send_stream(
        self, response: RawResponse, ending: Ending, clock: Clock, ping: bytes
    ) -> web.StreamResponse:
        stream = web.StreamResponse(status=response.status, headers=self._with_addresses_moved(response.headers))
        await stream.prepare(self.request)
        for chunk in response.chunks:
            await stream.write(chunk)
        if ending is Ending.ABORT:
            return self._drop(reset=False)
        while ending is Ending.PINGS and ping:
            await clock.hold(_PING_EVERY)
            await stream.write(ping)
        if ending in (Ending.SILENCE, Ending.PINGS):
            await clock.hold(math.inf)
        await stream.write_eof()
        return stream

    def _drop(self, reset: bool) -> web.StreamResponse:
        """Ends the connection. A cut stream only closes, since a reset would throw away bytes not yet read."""
        transport = self.request.transport
        if transport and reset:
            with contextlib.suppress(OSError):
                linger = struct.pack("ii", 1, 0)
                transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            transport.abort()
        elif transport:
            transport.close()
        return self._stream or web.Response()
