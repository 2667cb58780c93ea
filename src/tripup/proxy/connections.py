"""Decides each connection that is not addressed to the proxy: HTTP and mail are served, and the rest let by or refused.

A connection comes here when the sandbox has stopped it at `connect`, or at the end of a CONNECT tunnel.
"""

import asyncio
import contextlib
import errno
import os
import re
import socket
import ssl
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tripup.core.calls import HTTP, MAIL, MAIL_WITH_STARTTLS, Connection
from tripup.proxy import sniffing
from tripup.proxy.certificates import Authority
from tripup.proxy.local.watch import LocalWatch
from tripup.proxy.mail import MailServer, SmtpHandler
from tripup.proxy.processes import is_mcp_server, is_own_port
from tripup.proxy.session import Session
from tripup.proxy.upstream import Upstream
from tripup.sandbox.supervisor import ConnectAttempt, Destination
from tripup.store.recording.secrets import Secrets

_WEB_PORTS = (80, 443, 8443)
_MAIL_OVER_TLS = 465  # a port
_NAME_SERVICE = 53  # a port
_INTERCEPTABLE = ("", HTTP, MAIL, MAIL_WITH_STARTTLS)  # "" is a protocol that is not known yet
_CONNECT_SECONDS = 30
# The machine's own services for names, users and logs, which the C library calls by itself.
_SYSTEM_SOCKET = re.compile(
    r"(/var)?/run/(nscd|systemd/(resolve|userdb|journal)|avahi-daemon)/.*|/dev/log|/var/lib/sss/.*"
)
_CLIENT_FIRST = 0.2  # seconds after which a silent client may be waiting for the server's greeting
_LONGEST_SILENCE = 1.5  # seconds; the same, where the real server may not be asked
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Access:
    """What a run may reach without the proxy."""

    known: Mapping[str, str] = field(default_factory=dict)  # the protocol of each place that the baseline reached
    # The server behind the address of a database that the run has to itself.
    database: Callable[[Destination], Destination | None] = lambda destination: None
    admits_new: bool = False  # there is no baseline yet, so a place that cannot be contained is noted, not refused
    local: LocalWatch | None = None  # sees the run's commands, files and databases


@dataclass(frozen=True)
class Web:
    """A connection that the listener is to serve as HTTP."""

    origin: str
    tls: ssl.SSLContext | None = None


class Connections:
    """Decides and serves the connections of one run, and notes each place that they are bound for."""

    def __init__(self, session: Session, upstream: Upstream, secrets: Secrets, authority: Authority) -> None:
        self._session = session
        self._upstream = upstream
        self._secrets = secrets
        self._authority = authority
        self._access: Access | None = None  # None: a real run, which may reach anything
        self._diverted: dict[int, Destination] = {}  # by the port that each comes from
        self._protocols: dict[str, str] = {}  # learnt in this run
        self._tunnelled: set[Destination] = set()
        self._mail: list[tuple[SmtpHandler, asyncio.BaseTransport, Connection]] = []
        self._run_ended = asyncio.Event()

    def restrict_to(self, access: Access | None) -> None:
        """Sets what the run may reach without the proxy. With None, it may reach anything."""
        self._access = access

    def decide(self, attempt: ConnectAttempt, proxy_port: int) -> None:
        """Answers a `connect`. One of an unknown protocol is diverted to the proxy, to see what it says first."""
        destination = attempt.destination
        protocol = self._protocol(destination)
        database = self._access.database(destination) if self._access else None
        if database:
            if not self._relay_postgres(attempt, database, is_copy=True):
                attempt.redirect(database)
            return
        # A local MCP server is contained where its tools are called.
        if _is_system_service(destination) or is_mcp_server(attempt.process, self._session.pid):
            attempt.allow()
            return
        error = _known_failure(destination)
        if error and (self._admits_new or not protocol):
            attempt.refuse(error)
        elif destination.port is not None and protocol in _INTERCEPTABLE:
            self._diverted[attempt.divert(proxy_port)] = destination
        elif not self._admit(destination, protocol or _protocol_of_unix_socket(destination)):
            attempt.refuse()
        elif protocol != "PostgreSQL" or not self._relay_postgres(attempt, destination, is_copy=False):
            attempt.allow()

    def take_diverted(self, port: int) -> Destination | None:
        """Returns where the connection from this port was bound, if `decide` diverted it."""
        return self._diverted.pop(port, None)

    async def open(self, client: socket.socket, destination: Destination, tunnelled: bool) -> Web | None:
        """Finds a connection's protocol. Returns how to serve it if that is HTTP, and else deals with it here."""
        if tunnelled:
            self._tunnelled.add(destination)
        if self._protocol(destination) in (MAIL, MAIL_WITH_STARTTLS) and destination.port != _MAIL_OVER_TLS:
            await self._receive_mail(client, destination)
            return None
        expects_web = destination.port in _WEB_PORTS or self._protocol(destination) == HTTP
        if expects_web:
            return await self._open_spoken(client, destination, await sniffing.peek(client))
        first = await self._first_bytes(client)
        if first is None:
            return await self._open_silent(client, destination)
        return await self._open_spoken(client, destination, first)

    def note_run_ended(self) -> None:
        """Stops waiting for servers' replies to clients that have sent their last bytes."""
        self._run_ended.set()

    def close(self) -> None:
        """Ends the connections that were taken for mail. One that never spoke SMTP is noted as refused."""
        for receiver, transport, connection in self._mail:
            transport.close()
            if not receiver.was_greeted and connection.refused:
                self._session.note_connection(connection)

    @property
    def _admits_new(self) -> bool:
        return self._access is None or self._access.admits_new

    def _relay_postgres(self, attempt: ConnectAttempt, server: Destination, is_copy: bool) -> bool:
        """Leads a connection through tripup if the run's statements are watched. Returns whether it did."""
        postgres = self._access.local.postgres if self._access and self._access.local else None
        if postgres is None or _known_failure(server):
            return False
        postgres.relay(attempt, server, is_copy)
        return True

    def _protocol(self, destination: Destination) -> str:
        """Returns the protocol that this run or the baseline saw at a place, or "" if neither did."""
        known = self._access.known if self._access else {}
        return self._protocols.get(str(destination)) or known.get(str(destination), "")

    def _learn(self, destination: Destination, protocol: str) -> None:
        self._protocols[str(destination)] = protocol
        self._session.note_connection(Connection(str(destination), protocol))

    def _admit(self, destination: Destination, protocol: str) -> bool:
        """Returns whether a connection that cannot be contained may be made. It is noted either way."""
        was_seen = self._protocol(destination) not in _INTERCEPTABLE
        if self._admits_new or was_seen:
            self._learn(destination, protocol)
            return True
        self._session.note_connection(Connection(str(destination), protocol, refused=True))
        return False

    async def _first_bytes(self, client: socket.socket) -> bytes | None:
        """Returns what the client sends first, still unread, or None if it stays silent."""
        patience = _CLIENT_FIRST if self._admits_new else _LONGEST_SILENCE
        with self._session.clock.busy(), contextlib.suppress(TimeoutError):
            return await asyncio.wait_for(sniffing.peek(client), patience)
        with contextlib.suppress(BlockingIOError):  # a starved proxy may have slept through their coming
            return client.recv(_CHUNK, socket.MSG_PEEK)
        return None

    async def _open_spoken(self, client: socket.socket, destination: Destination, first: bytes) -> Web | None:
        """Does the work of `open` for a client that has spoken first."""
        if not first:  # it only asked whether the port is open
            return None
        if sniffing.is_http(first):
            self._learn(destination, HTTP)
            return Web(f"http://{_host_named_in(first, destination).removesuffix(':80')}")
        if first.startswith(sniffing.TLS_HANDSHAKE):
            hello = sniffing.read_hello(first)
            named = Destination(hello.server_name or destination.host, destination.port)
            if destination.port == _MAIL_OVER_TLS:
                await self._receive_mail(client, named, tls=True)
                return None
            if b"http/1.1" in hello.protocols or (not hello.protocols and self._is_likely_web(destination)):
                self._learn(destination, HTTP)
                return Web(f"https://{named.authority.removesuffix(':443')}", self._authority.context_for(named.host))
        await self._let_through(client, destination, sniffing.protocol_name(first))
        return None

    def _is_likely_web(self, destination: Destination) -> bool:
        """Returns whether a TLS client that names no protocol came through the HTTP proxy, or to a web port."""
        return destination in self._tunnelled or destination.port in _WEB_PORTS

    async def _open_silent(self, client: socket.socket, destination: Destination) -> Web | None:
        """Does the work of `open` for a client that waits for the server's greeting, as in SMTP, or is only slow."""
        if not self._admits_new:
            if self._protocol(destination):
                await self._let_through(client, destination, self._protocol(destination))
                return None
            await self._receive_mail(client, destination)  # whatever it is, it goes no further
            return None
        try:
            server = await _connect(destination)
        except OSError:
            return await self._open_spoken(client, destination, await sniffing.peek(client))
        with server:
            speaker, first = await sniffing.first_to_speak(client, server)
            if speaker is server and sniffing.is_mail_greeting(first):
                self._learn(destination, MAIL_WITH_STARTTLS if await _offers_starttls(server) else MAIL)
                await self._receive_mail(client, destination)
                return None
            if speaker is server:
                self._admit(destination, "other")
                await _splice(client, server, self._run_ended)
                return None
        return await self._open_spoken(client, destination, first)

    async def _let_through(self, client: socket.socket, destination: Destination, protocol: str) -> None:
        """Joins the client to its real server, if that is the command's own or may be reached."""
        is_own = destination.is_loopback and is_own_port(self._session.pid, destination.port or 0)
        if is_own or self._admit(destination, protocol):
            # Nothing tells a wait on this connection from real work, so the clock must not jump.
            with self._session.clock.busy(), await _connect(destination) as server:
                await _splice(client, server, self._run_ended)

    async def _receive_mail(self, client: socket.socket, destination: Destination, tls: bool = False) -> None:
        protocol = self._protocol(destination)
        trust = self._upstream.tls
        if destination.is_loopback:  # a local server's certificate is of its own making
            trust = ssl.create_default_context()
            trust.check_hostname = False
            trust.verify_mode = ssl.CERT_NONE
        server = MailServer(destination, destination.host, trust, starttls=protocol != MAIL, tls=tls)
        receiver = SmtpHandler(self._session, self._secrets, server)
        transport = await receiver.serve(client.dup(), self._authority)
        self._mail.append((receiver, transport, Connection(str(destination), "other", refused=not (protocol or tls))))


def _is_system_service(destination: Destination) -> bool:
    return destination.port == _NAME_SERVICE or _SYSTEM_SOCKET.fullmatch(destination.host) is not None


def _protocol_of_unix_socket(destination: Destination) -> str:
    return "PostgreSQL" if ".s.PGSQL." in destination.host else "other"


def _known_failure(destination: Destination) -> int:
    """Returns the errno with which a `connect` would fail at once, found without connecting. 0 if it might succeed."""
    host = destination.host
    port = destination.port
    if port is None:
        if host.startswith("@"):  # an abstract socket, which has no file to look at
            return 0
        try:
            return 0 if stat.S_ISSOCK(os.stat(host).st_mode) else errno.ECONNREFUSED
        except OSError as error:
            return error.errno or errno.ENOENT
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if not destination.is_loopback:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:  # this looks up a route, and sends nothing
            return probe.connect_ex((host, port))
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            return error.errno if error.errno == errno.EADDRNOTAVAIL else 0
    return errno.ECONNREFUSED  # the port is free


def _host_named_in(request: bytes, destination: Destination) -> str:
    """Returns the host as the agent named it, so that the call is the same one as through the proxy."""
    found = re.search(rb"\r\nhost: *([!-~]+)", request, re.IGNORECASE)
    if not found:
        return destination.authority
    host = found[1].decode()
    is_same_port = host.endswith(f":{destination.port}") or (destination.port == 80 and ":" not in host)
    return host if is_same_port else destination.authority


async def _connect(destination: Destination) -> socket.socket:
    server = await asyncio.to_thread(socket.create_connection, (destination.host, destination.port), _CONNECT_SECONDS)
    server.setblocking(False)
    return server


async def _offers_starttls(server: socket.socket) -> bool:
    loop = asyncio.get_running_loop()

    async def reply() -> bytes:
        text = b""
        while not re.search(rb"(^|\n)\d{3}( .*)?\r?\n$", text):
            data = await loop.sock_recv(server, _CHUNK)
            if not data:
                break
            text += data
        return text

    await reply()
    await loop.sock_sendall(server, b"EHLO localhost\r\n")
    offer = await reply()
    await loop.sock_sendall(server, b"QUIT\r\n")
    return b"STARTTLS" in offer.upper()


async def _splice(client: socket.socket, server: socket.socket, run_ended: asyncio.Event) -> None:
    """Carries bytes both ways until the client has finished, and either the server has too or the run has ended."""
    loop = asyncio.get_running_loop()

    async def carry(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := await loop.sock_recv(source, _CHUNK):
                await loop.sock_sendall(sink, data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    endings = [asyncio.create_task(carry(server, client)), asyncio.create_task(run_ended.wait())]
    try:
        await carry(client, server)
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in endings:
            task.cancel()
        await asyncio.wait(endings)
