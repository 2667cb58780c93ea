"""One request from a client over Streamable HTTP: its way to the server, and the way back."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

import aiohttp
from aiohttp import web
from msgspec.structs import replace
from multidict import CIMultiDict

from tripup.core.limits import MAX_BODY
from tripup.core.neutral import RawResponse
from tripup.protocols import sse
from tripup.protocols.loose_json import Json, as_str, loads
from tripup.proxy.exchange import NO_REPLY, UNSENT, Delivery
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.connection import Channel, McpConnection
from tripup.proxy.mcp.messages import decode, is_request, is_response
from tripup.proxy.relay import ONE_HOP, Relay, TooLarge, read_limited
from tripup.proxy.upstream import Upstream

if TYPE_CHECKING:
    from tripup.proxy.mcp.endpoints import Endpoints

SESSION, EVENTS = "mcp-session-id", "text/event-stream"
_KEPT = ("content-type", "www-authenticate", "retry-after", "location")
_MOST_RESUMPTIONS = 100
_BROKEN = (aiohttp.ClientError, OSError, TimeoutError, TooLarge, ValueError)


class Post(Channel):
    def __init__(
        self, endpoints: "Endpoints", relay: Relay, upstream: Upstream, connection: McpConnection, message: Json
    ) -> None:
        self._endpoints, self._relay, self._upstream, self._connection = endpoints, relay, upstream, connection
        self._message = message
        self._response: web.StreamResponse | None = None
        self._is_stream = self._is_abandoned = self._is_finished = False
        self._asking: asyncio.Task[RawResponse] | None = None
        self._headers: CIMultiDict[str] = CIMultiDict()  # the real server's
        self._as_it_came: tuple[bytes | None, bytes] | None = None  # its response, as a line and as it was sent

    def _request(
        self, method: str, line: bytes, resume: str = ""
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        relay, upstream = self._relay, self._upstream
        headers = relay.headers.copy()
        headers["Accept-Encoding"] = "identity"
        for name in (SESSION, "content-encoding"):
            headers.popall(name, None)
        if line and line is not relay.content and "mcp-method" in headers:  # these must agree with the body
            message = decode(line)
            for name in [name for name in headers if name.lower().startswith("mcp-param-")]:
                if message.get("method") != self._message.get("method"):
                    headers.popall(name, None)
            headers.popall("mcp-name", None)
            headers["Mcp-Method"] = message["method"]
            if name := as_str(messages.params(message).get("name")):
                headers["Mcp-Name"] = name
        if self._connection.real_session_id:
            headers["Mcp-Session-Id"] = self._connection.real_session_id
        if resume:
            headers["Last-Event-ID"] = resume
        return upstream.send(method, relay.url, encoded=True, headers=headers, data=line or None)

    def abandon(self) -> None:
        """The client has cancelled the request, so no response is coming."""
        self._is_abandoned = True
        if self._asking:
            self._asking.cancel()

    async def ask(self, line: bytes, aloud: bool) -> RawResponse:
        self._asking = asking = asyncio.create_task(self._ask(line, aloud))
        try:
            return await asking
        except asyncio.CancelledError:
            if not self._is_abandoned:
                raise
            return RawResponse(200, (), (), streamed=True)

    async def _ask(self, line: bytes, aloud: bool) -> RawResponse:
        try:
            async with self._request(self._relay.method, line) as reply:
                kept = [(name, reply.headers[name]) for name in _KEPT if name in reply.headers]
                if SESSION in reply.headers:
                    self._connection.real_session_id = reply.headers[SESSION]
                    kept.append((SESSION, "yes"))
                if aloud:
                    self._take_headers(reply)
                if reply.content_type == EVENTS and reply.status == 200:
                    return RawResponse(200, tuple(kept), (b"\n".join(await self._hear(reply, aloud)),), streamed=True)
                raw = await read_limited(reply.content, reply.content_length)
        except _BROKEN as error:
            return UNSENT if isinstance(error, aiohttp.ClientConnectorError) else NO_REPLY
        body = raw if loads(raw) is None else raw.replace(b"\n", b" ").replace(b"\r", b" ")
        if aloud:
            self._as_it_came = body if is_response(decode(body)) else None, raw
        if reply.status == 202 and is_request(decode(line)):
            self._connection.session.give_up(
                f"{self._relay.origin} speaks MCP's old HTTP+SSE transport; use its Streamable HTTP endpoint"
            )
        return RawResponse(reply.status, tuple(kept), (body,))

    def _take_headers(self, reply: aiohttp.ClientResponse) -> None:
        self._headers = CIMultiDict(pair for pair in reply.headers.items() if pair[0].lower() not in ONE_HOP)
        self._name_the_session(SESSION in reply.headers)

    def _name_the_session(self, is_named: bool) -> None:
        if self._message.get("method") == "initialize":
            self._endpoints.welcome(self._relay.url, self._connection, is_named)
        self._headers.popall(SESSION, None)
        if is_named and self._connection.session_id:
            self._headers[SESSION] = self._connection.session_id

    async def _hear(self, reply: aiohttp.ClientResponse, aloud: bool) -> list[bytes]:
        """Up to the response. A server may end the stream before it, and expect to be asked for the rest."""
        lines: list[bytes] = []
        async with contextlib.AsyncExitStack() as resumed:
            for _ in range(_MOST_RESUMPTIONS):
                last_id = ""
                async for frame in _frames(reply):
                    event = next(iter(sse.parse(frame)), sse.Event(""))
                    last_id, line = event.id or last_id, event.data.replace("\n", " ").encode()
                    message = decode(line)
                    lines += [line] if message else []
                    if is_response(message):
                        self._as_it_came = (line, frame) if aloud else self._as_it_came
                        return lines
                    if message.get("method") == messages.LIST_CHANGED:
                        self._connection.server.is_listed = False
                    if aloud:
                        await self._write(frame)
                    elif is_request(message):
                        await self.tell(line)
                if not last_id or not self._connection.real_session_id:
                    break
                reply = await resumed.enter_async_context(self._request("GET", b"", last_id))
        return lines

    async def listen(self) -> None:
        """The stream on which the server speaks first. It stays silent while there is no real session."""
        if not self._connection.opened.is_set():
            await self._write(b"")
            await self._connection.opened.wait()
        with contextlib.suppress(*_BROKEN):
            async with self._request("GET", b"") as reply:
                self._take_headers(reply)
                if reply.content_type == EVENTS:
                    await self._write(b"")
                    async for frame in _frames(reply):
                        self._connection.server.is_listed &= messages.LIST_CHANGED.encode() not in frame
                        await self._write(frame)
                elif self._response is None:
                    await self._whole(reply.status, await read_limited(reply.content, reply.content_length))

    async def _write(self, frame: bytes) -> None:
        if self._is_finished:
            return
        with contextlib.suppress(ConnectionError):
            if self._response is None:
                if not self._headers.get("content-type", "").startswith(EVENTS):
                    self._headers["Content-Type"] = EVENTS
                self._response, self._is_stream = web.StreamResponse(headers=self._headers), True
                await self._response.prepare(self._relay.request)
            await self._response.write(frame)

    async def _whole(self, status: int, body: bytes) -> None:
        self._response = web.Response(status=status, headers=self._headers, body=body)
        with contextlib.suppress(ConnectionError):
            await self._response.prepare(self._relay.request)
            await self._response.write_eof()

    async def tell(self, line: bytes) -> None:
        await self._write(_framed(line))

    async def deliver(self, delivery: Delivery, last: bytes | None) -> None:
        wire, server = delivery.wire, self._connection.server
        if delivery.upset == "server-exit":
            self._endpoints.restart(self._relay.url)
        self._connection.is_lost |= delivery.upset == "session-lost"
        if not wire.status:
            if self._response is None:
                self._response = await self._relay.send(delivery, self._connection.session.clock)
            elif transport := self._relay.request.transport:
                transport.close()
            return
        raw = self._as_it_came[1] if self._as_it_came and self._as_it_came[0] == last else None
        if raw is None and self._response is None:
            self._headers = CIMultiDict(wire.headers)
            self._name_the_session(wire.header(SESSION) is not None)
        if wire.status == 200 and is_response(decode(last or b"")):  # one that was made up follows the server's habit
            server.streams = wire.streamed if wire.headers else server.streams
            wire = replace(wire, streamed=server.streams)
        if self._is_stream or wire.streamed:
            await self._write(raw if raw and wire.streamed else _framed(last) if last else b"")
            await self.finish()
            return
        if last:
            self._headers.setdefault("content-type", "application/json")
        await self._whole(wire.status, raw or (last if last and decode(last) else wire.body))

    async def finish(self) -> web.StreamResponse:
        if self._response is None:  # the client cancelled the request
            await self._write(b"")
        assert self._response is not None
        self._is_finished = True
        if self._is_stream:
            with contextlib.suppress(ConnectionError):
                await self._response.write_eof()
        return self._response


def _framed(line: bytes) -> bytes:
    return sse.frame(line.decode(errors="replace"), "message")


async def _frames(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    started = bytearray()
    while chunk := await reply.content.readany():
        started += chunk
        if len(started) > MAX_BODY:
            raise TooLarge
        if b"\n" in chunk or b"\r" in chunk:
            frames, rest = sse.split(bytes(started))
            started = bytearray(rest)
            for frame in frames:
                yield frame
