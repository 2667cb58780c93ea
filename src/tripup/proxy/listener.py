"""A loopback port that speaks HTTP, as a server and as a forward proxy."""

import asyncio
import contextlib
import logging
import select
import socket
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from aiohttp import web

from tripup.errors import TripupError
from tripup.proxy.connections import Connections, Web
from tripup.proxy.sniffing import peek
from tripup.sandbox.process.interfaces import Clock
from tripup.sandbox.supervisor import Destination

# The second argument is the origin at the end of a CONNECT tunnel, or "".
Handler = Callable[[web.BaseRequest, str], Awaitable[web.StreamResponse]]
_LONGEST_HEAD = 1 << 16
_LONGEST_DRAIN = 5  # seconds
_DRAIN_STEP = 0.001  # seconds
_AUTHENTICATION_REQUIRED = (
    b'HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm="tripup"\r\n'
    b"Content-Length: 0\r\nConnection: close\r\n\r\n"
)
_QUIET = logging.Logger("tripup.listener", logging.CRITICAL)  # an agent's bad request gets a 400, and no traceback


class Tunnels(NamedTuple):
    """What a port needs to accept CONNECT."""

    connections: Connections  # takes each tunnel
    admits: Callable[[str], bool]  # the test of a Proxy-Authorization header


class Listener:
    """Accepts connections on one port from the moment that it is built, and hands each request to `handler`."""

    def __init__(self, handler: Handler, clock: Clock, tunnels: Tunnels | None, port: int = 0) -> None:
        """With no `tunnels`, CONNECT is refused."""
        self._handler = handler
        self._clock = clock
        self._tunnels = tunnels
        try:
            self._socket = socket.create_server(("127.0.0.1", port), backlog=1024)
        except (OSError, OverflowError) as error:
            raise TripupError(f"cannot listen on port {port}: {error}. Choose another port.") from None
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self._loop = asyncio.get_running_loop()
        self._opening: set[asyncio.Task[None]] = set()
        self._accepted: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._servers: dict[str, web.Server] = {}
        self._loop.add_reader(self._socket.fileno(), self._accept)

    async def drain(self) -> None:
        """Waits until all that the clients have sent is taken in. An agent may send a write and exit at once."""
        self._accept()
        deadline = self._loop.time() + _LONGEST_DRAIN
        while self._has_unread() and self._loop.time() < deadline:
            await asyncio.sleep(_DRAIN_STEP)

    async def close(self) -> None:
        """Stops listening, and drops every open connection."""
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()
        for task in self._opening:
            task.cancel()
        await asyncio.gather(*self._opening, return_exceptions=True)
        for server in self._servers.values():
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()
        await asyncio.sleep(0)  # lets the handlers hear of it

    def _has_unread(self) -> bool:
        """Returns whether a connection that is still open has bytes waiting, or a client that has hung up."""
        poller = select.poll()
        for connection in self._accepted:
            if connection.fileno() >= 0:
                poller.register(connection, select.POLLIN)
        return bool(poller.poll(0))

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, (_, port) = self._socket.accept()
                connection.setblocking(False)
                self._accepted.add(connection)
                task = self._loop.create_task(self._open(connection, port))
                self._opening.add(task)
                task.add_done_callback(self._opening.discard)

    async def _open(self, connection: socket.socket, port: int) -> None:
        handed_over = False
        try:
            found = await self._find_destination(connection, port)
            if found:
                with self._clock.busy():
                    handed_over = True
                    await self._loop.connect_accepted_socket(self._server(found.origin), connection, ssl=found.tls)
        except (OSError, ValueError):  # it hung up, or does not trust the run's CA
            pass
        finally:
            if not handed_over:
                connection.close()

    async def _find_destination(self, connection: socket.socket, port: int) -> Web | None:
        """Finds where the connection was meant to go. None if it has been dealt with, and is not to be served."""
        connections = self._tunnels.connections if self._tunnels else None
        if connections:
            diverted = connections.take_diverted(port)
            if diverted:
                return await connections.open(connection, diverted, tunnelled=False)
        if await peek(connection, 2) != b"CO":  # COPY and the like are rare enough to be refused
            return Web("")
        with self._clock.busy():
            authority = await self._answer_connect(connection)
        if authority is None or connections is None:
            return None
        host, _, number = authority.rpartition(":")
        return await connections.open(connection, Destination(host.strip("[]"), int(number)), tunnelled=True)

    async def _answer_connect(self, connection: socket.socket) -> str | None:
        """Answers a CONNECT. Returns its host and port, unless it is refused."""
        head = b""
        while b"\r\n\r\n" not in head:
            if not await peek(connection, 1) or len(head) > _LONGEST_HEAD:
                return None
            head += connection.recv(_LONGEST_HEAD)
        first, *lines = head.decode("latin-1").split("\r\n")
        headers = {}
        for line in lines:
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        if self._tunnels is None or not self._tunnels.admits(headers.get("proxy-authorization", "")):
            connection.send(_AUTHENTICATION_REQUIRED)
            return None
        connection.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
        _, authority, _ = first.split(" ")
        return authority

    def _server(self, origin: str) -> Callable[[], Any]:
        """Returns the protocol factory for connections that are bound for one origin."""
        if origin not in self._servers:
            self._servers[origin] = web.Server(
                lambda request: self._handler(request, origin),
                handler_cancellation=True,
                access_log=None,
                logger=_QUIET,
                auto_decompress=False,
                max_line_size=_LONGEST_HEAD,
                max_field_size=_LONGEST_HEAD,
            )
        return self._servers[origin]
