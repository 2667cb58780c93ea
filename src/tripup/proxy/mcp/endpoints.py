"""Recognises and serves the requests of one run to MCP servers over Streamable HTTP."""

import asyncio
from typing import Any

from aiohttp import web

from tripup.core.neutral import RawResponse
from tripup.protocols.loose_json import Json
from tripup.proxy.exchange import Delivery
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.codec import SESSION_GONE
from tripup.proxy.mcp.connection import McpConnection
from tripup.proxy.mcp.http_sessions import HttpSessions
from tripup.proxy.mcp.messages import is_request
from tripup.proxy.mcp.post import EVENTS, SESSION, Post
from tripup.proxy.mcp.request_handler import RequestHandler
from tripup.proxy.mcp.servers import Servers
from tripup.proxy.relay import Relay
from tripup.proxy.session import Session

_FIRST_REQUESTS = ("server/discover", "tools/call", "tools/list")  # of a client that needs no handshake


class Endpoints:
    """The URLs that have turned out to be MCP servers, and the sessions with them."""

    def __init__(self, session: Session, servers: Servers) -> None:
        self._session = session
        self._servers = servers
        self._http_sessions = HttpSessions()
        self._urls: set[str] = set()

    def is_mcp(self, relay: Relay, body: Any) -> bool:
        """Returns whether a request is an MCP client's."""
        is_known = relay.url in self._urls or SESSION in relay.headers or "mcp-protocol-version" in relay.headers
        if relay.method == "GET":
            return is_known and EVENTS in relay.headers.get("accept", "")
        if relay.method != "POST" or not isinstance(body, dict) or "jsonrpc" not in body:
            return is_known and relay.method == "DELETE"
        is_handshake = body.get("method") == "initialize" and "protocolVersion" in messages.params(body)
        return is_known or is_handshake or body.get("method") in _FIRST_REQUESTS

    async def serve(self, relay: Relay, body: Any, name: str = "") -> web.StreamResponse:
        """Answers an MCP client's request. `name` is the server's in the user's config, if it has one."""
        message = body if relay.method == "POST" else {}
        connection = self._connection(relay, name, is_new=message.get("method") == "initialize")
        post = Post(self._http_sessions, relay, connection, message)
        if is_request(message):
            await _answer_request(connection, post, relay.content, message)
        elif connection.is_lost:
            await post.deliver(Delivery(SESSION_GONE), SESSION_GONE.body)
        elif relay.method == "GET":
            await post.listen()
        else:
            with self._session.clock.busy():
                if relay.method == "DELETE":
                    reply = await self._end_session(connection, post, relay)
                elif connection.take_from_client(message):
                    reply = await post.ask_server(relay.content, for_client=True)
                else:
                    reply = RawResponse(202, (), ())
                await post.deliver(Delivery(reply), None)
        return await post.finish()

    async def _end_session(self, connection: McpConnection, post: Post, relay: Relay) -> RawResponse:
        if not connection.opened.is_set():  # the real server knows nothing of it
            if connection.session_id:
                connection.lose()
            return RawResponse(200, (), ())
        reply = await post.ask_server(relay.content, for_client=True)
        if reply.status == 200:
            self._http_sessions.remove(relay.url, connection)
        return reply

    def _connection(self, relay: Relay, name: str, is_new: bool) -> McpConnection:
        self._urls.add(relay.url)
        session_id = relay.headers.get(SESSION, "")
        known = self._http_sessions.find(relay.url, session_id)
        if known and not is_new:
            return known
        server = self._servers.at(relay.origin, relay.secrets.hide(relay.bare_path), name)
        if is_new:  # it is added once its handshake is answered
            return McpConnection(self._session, relay.secrets, server)
        connection = McpConnection(self._session, relay.secrets, server, session_id)
        self._http_sessions.add(relay.url, connection)
        return connection


async def _answer_request(connection: McpConnection, post: Post, line: bytes, request: Json) -> None:
    task = connection.begin(request, RequestHandler(connection, post, line, request).run())
    try:
        await asyncio.wait([task])
    finally:
        was_cancelled = task.cancelled()
        has_hung_up = task.cancel()  # True if it was still running
        # Before the stateless revision, to hang up is not to cancel.
        if was_cancelled or (has_hung_up and messages.is_stateless(request)):
            post.abandon()
