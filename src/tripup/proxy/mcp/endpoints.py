"""The Streamable HTTP servers of one run, and the sessions with each."""

import asyncio
import itertools
from typing import Any

from aiohttp import web

from tripup.core.neutral import RawResponse
from tripup.proxy.exchange import Delivery
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.codec import SESSION_GONE
from tripup.proxy.mcp.connection import McpConnection
from tripup.proxy.mcp.messages import is_request
from tripup.proxy.mcp.post import EVENTS, SESSION, Post
from tripup.proxy.mcp.request_handler import Answering
from tripup.proxy.mcp.servers import Servers
from tripup.proxy.relay import Relay
from tripup.proxy.session import Session

_OPENERS = ("server/discover", "tools/call", "tools/list")


class Endpoints:
    def __init__(self, session: Session, servers: Servers) -> None:
        self._session, self._servers = session, servers
        self._connections: dict[tuple[str, str], McpConnection] = {}  # by URL and session id
        self._urls: set[str] = set()
        self._numbers = itertools.count(1)

    def is_mcp(self, relay: Relay, body: Any) -> bool:
        is_known = relay.url in self._urls or SESSION in relay.headers or "mcp-protocol-version" in relay.headers
        if relay.method == "GET":
            return is_known and EVENTS in relay.headers.get("accept", "")
        if relay.method != "POST" or not isinstance(body, dict) or "jsonrpc" not in body:
            return is_known and relay.method == "DELETE"
        greets = body.get("method") == "initialize" and "protocolVersion" in messages.params(body)
        return is_known or greets or body.get("method") in _OPENERS

    async def serve(self, relay: Relay, body: Any, name: str = "") -> web.StreamResponse:
        message = body if relay.method == "POST" else {}
        connection = self._connection(relay, name, is_new=message.get("method") == "initialize")
        post = Post(self, relay, relay.upstream, connection, message)
        if is_request(message):
            task = connection.begin(message, Answering(connection, post, relay.content, message).run())
            try:
                await asyncio.wait([task])
            finally:
                # Before the stateless revision, to hang up is not to cancel.
                if task.cancelled() or (task.cancel() and messages.is_stateless(message)):
                    post.abandon()
        elif connection.is_lost:
            await post.deliver(Delivery(SESSION_GONE), SESSION_GONE.body)
        elif relay.method == "GET":
            await post.listen()
        else:
            with self._session.clock.busy():
                is_wanted = connection.is_for_the_server(message) if message else connection.opened.is_set()
                wire = (
                    await post.ask(relay.content, True) if is_wanted else RawResponse(202 if message else 200, (), ())
                )
                if not message and is_wanted and wire.status == 200:
                    self._connections.pop((relay.url, connection.session_id), None)
                elif not message and not is_wanted:
                    connection.is_lost = bool(connection.session_id)
                await post.deliver(Delivery(wire), None)
        return await post.finish()

    def _connection(self, relay: Relay, name: str, is_new: bool) -> McpConnection:
        self._urls.add(relay.url)
        key = relay.url, relay.headers.get(SESSION, "")
        if not is_new and key in self._connections:
            return self._connections[key]
        server = self._servers.at(relay.origin, relay.secrets.hide(relay.path.partition("?")[0]), name)
        connection = McpConnection(self._session, relay.secrets, server)
        if not is_new:
            self._connections[key] = connection
            if key[1]:  # begun before tripup was there
                connection.session_id = connection.real_session_id = key[1]
                connection.opened.set()
        return connection

    def welcome(self, url: str, connection: McpConnection, has_session: bool) -> None:
        if has_session and not connection.session_id:
            connection.session_id = connection.real_session_id or f"tripup-session-{next(self._numbers)}"
        self._connections[url, connection.session_id] = connection

    def restart(self, url: str) -> None:
        for (at, session_id), connection in self._connections.items():
            connection.is_lost |= at == url and bool(session_id)
