"""One request from a client over Streamable HTTP: its way to the server, and the way back."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from tripup.core.calls import Call
from tripup.core.limits import MAX_BODY
from tripup.core.neutral import RawResponse
from tripup.protocols import sse
from tripup.protocols.loose_json import Json, as_str, loads
from tripup.proxy.exchange import NO_REPLY, Delivery
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.connection import Channel, McpConnection
from tripup.proxy.mcp.http_sessions import HttpSessions
from tripup.proxy.mcp.messages import decode, is_request, is_response
from tripup.proxy.relay import HOP_BY_HOP, SEND_ERRORS, Relay, TooLarge, no_reply_after, read_limited
from tripup.proxy.resolvers import is_real_job

SESSION = "mcp-session-id"  # a header
EVENTS = "text/event-stream"
_RECORDED_HEADERS = ("content-type", "www-authenticate", "retry-after", "location")
_MOST_RESUMPTIONS = 100


class _Received(NamedTuple):
    """The real server's response, kept so that it can reach the client byte for byte."""

    line: bytes | None  # None if the body was no response
    raw: bytes  # the body, or the event, as it was sent


class Post(Channel):
    """One HTTP request from an MCP client. The reply is a whole body or a stream of events."""

    def __init__(self, http_sessions: HttpSessions, relay: Relay, connection: McpConnection, message: Json) -> None:
        self._http_sessions = http_sessions
        self._relay = relay
        self._connection = connection
        self._message = message
        self.grant = connection.session.tokens.grant_of(relay.headers)
        self._response: web.StreamResponse | None = None  # to the client, once it has begun
        self._is_stream = False
        self._is_abandoned = False
        self._is_finished = False
        self._asking: asyncio.Task[RawResponse] | None = None
        self._headers: CIMultiDict[str] = CIMultiDict()  # for the client
        self._received: _Received | None = None

    def abandon(self) -> None:
        """Stops waiting for the server, since the client has cancelled the request and no response is coming."""
        self._is_abandoned = True
        if self._asking:
            self._asking.cancel()

    def note_call(self, call: Call) -> None:
        self._connection.session.note_request(call, self._relay.request)

    async def ask_server(self, line: bytes, for_client: bool) -> RawResponse:
        self._asking = asyncio.create_task(self._ask(line, for_client))
        try:
            return await self._asking
        except asyncio.CancelledError:
            if not self._is_abandoned:
                raise
            return RawResponse(200, (), (), streamed=True)

    async def send_to_client(self, line: bytes) -> None:
        await self._write(_framed(line))

    async def print_lines(self, lines: list[bytes], is_error: bool) -> None:
        await self._write(b"".join(line + b"\r\n" for line in lines))

    async def deliver(self, delivery: Delivery, last: bytes | None) -> None:
        if delivery.protocol_fault == "server-exit":
            self._http_sessions.restart_server(self._relay.url)
        elif delivery.protocol_fault == "session-lost":
            self._connection.lose()
        reply = self._relay.dated(delivery, self._connection.session.clock)
        if not reply.status:
            await self._drop(delivery)
            return

        raw = None
        if self._received and self._received.line == last:
            raw = self._received.raw
        elif self._response is None:
            self._headers = CIMultiDict(reply.headers)
            self._set_session_header(reply.header(SESSION) is not None)
        streamed = reply.streamed
        if reply.status == 200 and is_response(decode(last or b"")):
            streamed = self._connection.server.streams(reply)

        if self._is_stream or streamed:
            if raw and streamed:
                await self._write(raw)
            else:
                await self._write(_framed(last) if last else b"")
            await self.finish()
            return
        body = reply.body
        if last:
            self._headers.setdefault("content-type", "application/json")
            if decode(last):
                body = last
        await self._send_whole(reply.status, raw or body)

    async def listen(self) -> None:
        """Serves the stream on which the server speaks first. It stays silent while there is no real session."""
        if not self._connection.opened.is_set():
            await self._write(b"")
            await self._connection.opened.wait()
        with contextlib.suppress(*SEND_ERRORS):
            async with self._request("GET", b"") as reply:
                self._take_headers(reply)
                if reply.content_type == EVENTS:
                    await self._write(b"")
                    async for frame in _frames(reply):
                        if messages.LIST_CHANGED.encode() in frame:
                            self._connection.server.note_list_changed()
                        await self._write(frame)
                elif self._response is None:
                    await self._send_whole(reply.status, await read_limited(reply.content, reply.content_length))

    async def finish(self) -> web.StreamResponse:
        """Ends the response to the client, and returns it."""
        if self._response is None:  # the client cancelled the request
            await self._write(b"")
        assert self._response is not None
        self._is_finished = True
        if self._is_stream:
            with contextlib.suppress(ConnectionError):
                await self._response.write_eof()
        return self._response

    def _request(
        self, method: str, line: bytes, last_event_id: str = ""
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """Sends a request to the real server, with the client's headers and the server's own session id."""
        relay = self._relay
        headers = relay.headers.copy()
        headers["Accept-Encoding"] = "identity"
        for name in (SESSION, "content-encoding"):
            headers.popall(name, None)
        if line and line is not relay.content and "mcp-method" in headers:
            self._fit_headers(headers, decode(line))
        if self._connection.real_session_id:
            headers["Mcp-Session-Id"] = self._connection.real_session_id
        if last_event_id:
            headers["Last-Event-ID"] = last_event_id
        return relay.upstream.send(method, relay.url, encoded=True, headers=headers, data=line or None)

    def _fit_headers(self, headers: CIMultiDict[str], message: Json) -> None:
        """Makes the headers that repeat the body agree with a message that is not the client's own."""
        if message.get("method") != self._message.get("method"):
            for header in [header for header in headers if header.lower().startswith("mcp-param-")]:
                headers.popall(header, None)
        headers.popall("mcp-name", None)
        headers["Mcp-Method"] = message["method"]
        name = as_str(messages.params(message).get("name"))
        if name:
            headers["Mcp-Name"] = name

    async def _ask(self, line: bytes, for_client: bool) -> RawResponse:
        if self._connection.server.is_refused:
            return NO_REPLY
        try:
            async with self._request(self._relay.method, line) as reply:
                headers = [(name, reply.headers[name]) for name in _RECORDED_HEADERS if name in reply.headers]
                if SESSION in reply.headers:
                    self._connection.note_real_session(reply.headers[SESSION])
                    headers.append((SESSION, "yes"))
                if for_client:
                    self._take_headers(reply)
                if reply.content_type == EVENTS and reply.status == 200:
                    lines = await self._read_events(reply, for_client)
                    return RawResponse(200, tuple(headers), (b"\n".join(lines),), streamed=True)
                raw = await read_limited(reply.content, reply.content_length)
        except SEND_ERRORS as error:
            return no_reply_after(error)

        body = raw
        if loads(raw) is not None:  # a message takes one line
            body = raw.replace(b"\n", b" ").replace(b"\r", b" ")
        if for_client:
            self._received = _Received(body if is_response(decode(body)) else None, raw)
        if reply.status == 202 and is_request(decode(line)):
            self._refuse_old_transport()
        return RawResponse(reply.status, tuple(headers), (body,))

    def _refuse_old_transport(self) -> None:
        """Ends a test run at the server's first reply, since those come on a stream that tripup cannot replay."""
        session = self._connection.session
        session.give_up(
            f"{self._relay.origin} speaks MCP's old HTTP+SSE transport, whose calls tripup cannot contain. "
            "Use the server's Streamable HTTP endpoint, or stdio"
        )
        if not is_real_job(session.resolver):
            self._connection.server.is_refused = True
            session.abort()

    async def _read_events(self, reply: aiohttp.ClientResponse, for_client: bool) -> list[bytes]:
        """Returns the messages up to the response. A server may end the stream early, to be asked for the rest."""
        lines: list[bytes] = []
        async with contextlib.AsyncExitStack() as resumed:
            for _ in range(_MOST_RESUMPTIONS):
                last_id = ""
                async for frame in _frames(reply):
                    event = next(iter(sse.parse(frame)), sse.Event(""))
                    last_id = event.id or last_id
                    line = event.data.replace("\n", " ").encode()
                    message = decode(line)
                    if message:
                        lines.append(line)
                    if is_response(message):
                        if for_client:
                            self._received = _Received(line, frame)
                        return lines
                    if message.get("method") == messages.LIST_CHANGED:
                        self._connection.server.note_list_changed()
                    if for_client:
                        await self._write(frame)
                    elif is_request(message):
                        await self.send_to_client(line)
                if not last_id or not self._connection.real_session_id:
                    break
                reply = await resumed.enter_async_context(self._request("GET", b"", last_id))
        return lines

    def _take_headers(self, reply: aiohttp.ClientResponse) -> None:
        self._headers = CIMultiDict(pair for pair in reply.headers.items() if pair[0].lower() not in HOP_BY_HOP)
        self._set_session_header(SESSION in reply.headers)

    def _set_session_header(self, has_session: bool) -> None:
        """Gives the client the session id that it knows, in place of the server's."""
        if self._message.get("method") == "initialize":
            self._http_sessions.add_initialized(self._relay.url, self._connection, has_session)
        self._headers.popall(SESSION, None)
        if has_session and self._connection.session_id:
            self._headers[SESSION] = self._connection.session_id

    async def _write(self, frame: bytes) -> None:
        """Sends the client a piece of a stream of events, which it begins if need be."""
        if self._is_finished:
            return
        with contextlib.suppress(ConnectionError):
            if self._response is None:
                if not self._headers.get("content-type", "").startswith(EVENTS):
                    self._headers["Content-Type"] = EVENTS
                self._response = web.StreamResponse(headers=self._headers)
                self._is_stream = True
                await self._response.prepare(self._relay.request)
            await self._response.write(frame)

    async def _send_whole(self, status: int, body: bytes) -> None:
        self._response = web.Response(status=status, headers=self._headers, body=body)
        with contextlib.suppress(ConnectionError):
            await self._response.prepare(self._relay.request)
            await self._response.write_eof()

    async def _drop(self, delivery: Delivery) -> None:
        transport = self._relay.request.transport
        if self._response is None:
            self._response = await self._relay.send(delivery, self._connection.session.clock)
        elif transport:
            transport.close()


def _framed(line: bytes) -> bytes:
    return sse.frame(line.decode(errors="replace"), "message")


async def _frames(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Yields each whole event of a stream, as it was sent."""
    unfinished = bytearray()
    while chunk := await reply.content.readany():
        unfinished += chunk
        if len(unfinished) > MAX_BODY:
            raise TooLarge
        if b"\n" in chunk or b"\r" in chunk:
            frames, rest = sse.split(bytes(unfinished))
            unfinished = bytearray(rest)
            for frame in frames:
                yield frame
