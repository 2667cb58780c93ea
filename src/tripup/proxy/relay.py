"""One HTTP request from the agent: read it, send it upstream, and send a reply back."""

import contextlib
import math
import re
import socket
import struct
import zlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import lru_cache, partial

import aiohttp
from aiohttp import web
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

ONE_HOP = frozenset({
    "connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer", "transfer-encoding",
    "upgrade", "host", "expect", "content-length",
})  # fmt: skip
_STREAMS = ("text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream", "application/jsonl")
_READABLE = ("gzip", "deflate", "identity")
_ADDRESSES = frozenset({"location", "content-location", "operation-location", "link"})
_PING_EVERY = 15.0
Headers = CIMultiDict[str] | Iterable[tuple[str, str]]


class TooLarge(Exception):
    def __str__(self) -> str:
        return f"a body is larger than tripup's limit of {MAX_BODY // MIB} MiB"


SEND_ERRORS = (aiohttp.ClientError, OSError, TimeoutError, TooLarge, ValueError)  # of a request sent upstream


def no_reply_after(error: Exception) -> RawResponse:
    """Returns the response that stands for one of `SEND_ERRORS`."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return UNSENT
    return NO_REPLY


def _as_text(value: str) -> str:
    """Latin-1 in a header arrives as surrogates, which can be neither stored nor sent on."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) & 0xFF), value)


def end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    kept = CIMultiDict(headers)
    for name in ONE_HOP.intersection(map(str.lower, headers)):
        del kept[name]
    if "".join(kept.values()).isascii():
        return kept
    return CIMultiDict((name, _as_text(value)) for name, value in kept.items())


@lru_cache(maxsize=64)
def _readable(encodings: str) -> str:
    offered = [word.strip() for word in encodings.split(",") if word.strip()]
    readable = [word for word in offered if word.startswith(_READABLE)]
    return encodings if readable == offered else ", ".join(readable) or "identity"


def decompress(raw: bytes, encoding: str) -> bytes | None:
    """None for an encoding that tripup does not read."""
    if not raw or encoding in ("", "identity"):
        return raw
    for window in (zlib.MAX_WBITS | 32, -zlib.MAX_WBITS) if encoding in ("gzip", "x-gzip", "deflate") else ():
        with contextlib.suppress(zlib.error):
            content = zlib.decompressobj(window).decompress(raw, MAX_BODY + 1)
            if len(content) > MAX_BODY:
                raise TooLarge
            return content
    return None


async def read_limited(
    stream: aiohttp.StreamReader, length: int | None, each: Callable[[bytes], Awaitable[None]] | None = None
) -> bytes:
    if (length or 0) > MAX_BODY:
        raise TooLarge
    chunks, size = [], 0
    while chunk := await stream.readany():
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_BODY:
            raise TooLarge
        if each:
            await each(chunk)
        if stream.at_eof():
            break
    return b"".join(chunks)


class Relay:
    def __init__(
        self, request: web.BaseRequest, origin: str, path: str, upstream: Upstream, secrets: Secrets, rerouted: bool
    ) -> None:
        """`rerouted`: the agent addressed the proxy itself, and not the service through it."""
        self.method, self.origin, self.path, self.url = request.method, origin, path, origin + path
        self.headers = end_to_end(request.headers)
        self.secrets = secrets
        self.content = b""  # the body, not compressed
        self.is_too_large = False  # the reply was
        self.failure = ""  # why the service gave no whole reply
        self.reader: Callable[[aiohttp.ClientResponse, Headers], Awaitable[bytes]] | None = None  # of the reply's body
        self.request = request
        self.upstream, self._is_rerouted, self._sign_again = upstream, rerouted, rerouted
        # The origin at which the agent knows the service, if that is not the service's own.
        self._stand_in = f"http://{request.host}" if rerouted and request.rel_url.raw_path_qs == path else ""
        self._body = b""
        self._response: web.StreamResponse | None = None  # once a stream is being passed on
        self._as_it_came: tuple[RawResponse, CIMultiDict[str], bytes] | None = None

    @property
    def is_form(self) -> bool:
        return "x-www-form-urlencoded" in self.headers.get("content-type", "")

    async def read(self) -> None:
        request = self.request
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        self._body = await read_limited(request.content, request.content_length)
        self.content = decompress(self._body, self.headers.get("content-encoding", "")) or self._body
        self.secrets.notice_headers(self.headers)
        if self._stand_in and (link := f"{self._stand_in}/".encode()) in self.content:  # as `send` gave it
            self.replace_body(self.content.replace(link, f"{self.origin}/".encode()))

    def replace_body(self, content: bytes) -> None:
        self.headers.popall("content-encoding", None)
        self.content = self._body = content
        self._sign_again = True

    async def forward(self, pass_on: bool, counted: Counted = Counted.WHEN_SENT) -> RawResponse:
        try:
            async with self.upstream.send(
                self.method,
                self.url,
                encoded=True,
                counted=counted,
                headers=self._outgoing_headers(),
                data=self._body or None,
            ) as reply:
                return await self._receive(reply, pass_on)
        except (aiohttp.ClientError, OSError, TimeoutError, TooLarge, ValueError) as error:
            self.failure = self.secrets.hide(f"{self.origin} gave no whole reply: {error or type(error).__name__}")
            self.is_too_large = isinstance(error, TooLarge)
            return UNSENT if isinstance(error, aiohttp.ClientConnectorError) else NO_REPLY

    def _outgoing_headers(self) -> Mapping[str, str]:
        headers = self.headers
        if (offered := headers.get("accept-encoding")) and (readable := _readable(offered)) != offered:
            headers["Accept-Encoding"] = readable
        keys = self.upstream.environment
        if self._sign_again and sigv4.is_signed(headers.get("authorization", "")) and "AWS_SECRET_ACCESS_KEY" in keys:
            key = keys.get("AWS_ACCESS_KEY_ID", ""), keys["AWS_SECRET_ACCESS_KEY"], keys.get("AWS_SESSION_TOKEN")
            return sigv4.sign_again(self.method, self.url, headers, self._body, *key)
        return headers

    async def _receive(self, reply: aiohttp.ClientResponse, pass_on: bool) -> RawResponse:
        headers = end_to_end(reply.headers)
        streamed = headers.get("content-type", "").startswith(_STREAMS)
        if self.method == "HEAD" and "content-length" in reply.headers:
            headers["Content-Length"] = reply.headers["content-length"]
        if self._stand_in and not streamed and "json" in headers.get("content-type", ""):
            pass_on = False  # it may hold links to be moved
        if self.reader:
            raw = await self.reader(reply, headers)
        elif pass_on and reply.content_length is None and self.method != "HEAD" and reply.status not in (204, 304):
            await self.pass_on(reply.status, headers, b"")
            raw = await read_limited(reply.content, None, partial(self.pass_on, reply.status, headers))
        else:
            raw = await read_limited(reply.content, None if self.method == "HEAD" else reply.content_length)
        content = decompress(raw, headers.get("content-encoding", "").lower())
        self.secrets.notice_headers(headers)
        kept = tuple(zip(map(str.lower, headers), headers.values(), strict=True))
        if content is not None and "content-encoding" in headers:
            kept = tuple(header for header in kept if header[0] != "content-encoding")
        wire = RawResponse(reply.status, kept, (raw if content is None else content,), streamed)
        self._as_it_came = wire, headers, raw
        return wire

    async def pass_on(self, status: int, headers: Headers, chunk: bytes) -> None:
        """One more piece of a stream. It is no error if the agent has hung up: the rest is still to be recorded."""
        with contextlib.suppress(ConnectionError):
            if self._response is None:
                self._response = web.StreamResponse(status=status, headers=self._led_back(headers))
                await self._response.prepare(self.request)
            if chunk:
                await self._response.write(chunk)

    async def send(self, delivery: Delivery, clock: Clock, ping: bytes = b"") -> web.StreamResponse:
        wire = delivery.wire
        if not wire.status:
            return self._drop(reset=self._response is None)
        if self._response is not None:
            return self._response
        if self._stand_in and not wire.streamed:
            body = with_links_moved(wire.body, self.origin.partition("://")[2], self._stand_in)
            wire = wire if body == wire.body else RawResponse(wire.status, wire.headers, (body,))
        if self._as_it_came and self._as_it_came[0] is wire:
            _, headers, raw = self._as_it_came
            return await self._whole(wire.status, headers, raw)
        if not wire.streamed and delivery.ending is Ending.CLEAN:
            return await self._whole(wire.status, wire.headers, wire.body)
        response = web.StreamResponse(status=wire.status, headers=self._led_back(wire.headers))
        await response.prepare(self.request)
        await response.write(wire.body)
        if delivery.ending is Ending.ABORT:
            return self._drop(reset=False)
        while delivery.ending is Ending.PINGS and ping:
            await clock.hold(_PING_EVERY)
            await response.write(ping)
        if delivery.ending in (Ending.SILENCE, Ending.PINGS):
            await clock.hold(math.inf)
        await response.write_eof()
        return response

    def _led_back(self, pairs: Headers) -> CIMultiDict[str]:
        """A rerouted client would follow a redirect to the service's own address, and so write past the proxy."""
        headers = CIMultiDict(pairs)
        if not self._is_rerouted or _ADDRESSES.isdisjoint(map(str.lower, headers)):
            return headers
        asked = self.request.rel_url.raw_path_qs
        ours = f"http://{self.request.host}{asked.removesuffix(self.path) if asked.endswith(self.path) else ''}"
        # Behind a load balancer a service often names itself with the wrong scheme.
        theirs = rf"(?<![^<])https?://{re.escape(self.origin.partition('://')[2])}(?![^/?>])"
        return CIMultiDict(
            (name, re.sub(theirs, lambda _: ours, value) if name.lower() in _ADDRESSES else value)
            for name, value in headers.items()
        )

    async def _whole(self, status: int, headers: Headers, body: bytes) -> web.Response:
        """Sent here and now, so that the agent's clock cannot jump while the reply is on its way."""
        response = web.Response(status=status, headers=self._led_back(headers), body=body)
        await response.prepare(self.request)
        await response.write_eof()
        return response

    def _drop(self, reset: bool) -> web.StreamResponse:
        """A reset would throw away bytes that the agent has not read yet, so a cut stream only closes."""
        if (transport := self.request.transport) and reset:
            with contextlib.suppress(OSError):
                linger = struct.pack("ii", 1, 0)
                transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            transport.abort()
        elif transport:
            transport.close()
        return self._response or web.Response()
