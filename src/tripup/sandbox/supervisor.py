"""Answers the system calls at which a sandboxed process stops: `connect`, `listen`, the renames and others."""

import asyncio
import contextlib
import errno
import ipaddress
import os
import socket
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tripup.sandbox import kernel, renames
from tripup.sandbox.hooks import isolation

NETWORK_CALLS = ["connect", "listen"]
FILE_CALLS = ["rename", "renameat", "renameat2"]
_LONGEST_ADDRESS = 128  # bytes
_IPV6_ADDRESS_END = 24  # bytes into a sockaddr_in6


@dataclass(frozen=True)
class Destination:
    """Where a connection leads: a host and a port, or the path of a Unix socket with no port."""

    host: str
    port: int | None = None

    @property
    def is_loopback(self) -> bool:
        """Whether the host is `localhost`, a loopback address, or an unspecified one such as 0.0.0.0."""
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified

    @property
    def authority(self) -> str:
        """The host and the port, as a URL has them."""
        if ":" in self.host:
            return f"[{self.host}]:{self.port}"
        return f"{self.host}:{self.port}"

    def __str__(self) -> str:
        """Returns one name for all the ways of writing the same place."""
        if self.port is None:
            return self.host
        if self.is_loopback:
            return f"localhost:{self.port}"
        return self.authority


@dataclass(frozen=True)
class ConnectAttempt:
    """A `connect` that waits for one of `allow`, `refuse`, `redirect` and `divert`."""

    destination: Destination
    _call: kernel.SystemCall
    _socket: socket.socket

    @property
    def process(self) -> int:
        """The pid of the process that is connecting."""
        return self._call.process

    def allow(self) -> None:
        """Lets the connection reach its destination."""
        if self.destination.host.startswith("/"):  # an overlay shows a socket's file, but does not lead to its server
            self.redirect(self.destination)
        else:
            self._call.proceed()

    def refuse(self, error: int = errno.ECONNREFUSED) -> None:
        """Makes the `connect` fail with this errno."""
        self._call.finish(error)

    def redirect(self, destination: Destination) -> None:
        """Connects it to this place instead."""
        host = destination.host
        if self._socket.family == socket.AF_INET6 and ":" not in host:
            host = f"::ffff:{host}"
        address = host if destination.port is None else (host, destination.port)
        self._call.finish(self._socket.connect_ex(address))

    def divert(self, port: int) -> int:
        """Connects it to this loopback port in place of its destination. Returns the port that it comes from."""
        if self._socket.family == socket.AF_INET6:
            with contextlib.suppress(OSError):  # it is bound already
                self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        self.redirect(Destination("127.0.0.1", port))
        return int(self._socket.getsockname()[1])


class Observer:
    """Hears what the processes of a run do. This base class ignores it."""

    def entered(self, process: int) -> None:
        """Called when a process that tripup started has entered the sandbox."""

    def called_tripup(self, process: int) -> None:
        """Called when a process connects to the proxy."""

    def renamed(self, source: str, target: str) -> None:
        """Called when a process is about to rename a file."""


class Supervisor:
    """Serves the processes of one run. Connections to `open_ports` and to the agent's own servers are left alone."""

    def __init__(self, shared: Sequence[Path], on_failure: Callable[[str], None]) -> None:
        """Makes a supervisor that gives `on_failure` the reason whenever a process cannot enter the sandbox.

        `shared` are the folders that hold tripup's own sockets.
        """
        self._shared = [os.path.realpath(folder) + "/" for folder in shared]
        self.decide: Callable[[ConnectAttempt], None] = ConnectAttempt.allow  # answers any other connection
        self.decide_own: Callable[[ConnectAttempt], None] | None = None  # one to a port on which the agent listens
        # More system calls to stop at, by name. A handler answers its call, or raises OSError to let it go ahead.
        self.handlers: dict[str, Callable[[kernel.SystemCall], None]] = {}
        self.observer: Observer | None = None
        self.open_ports: set[int] = set()  # tripup's own listeners
        self._own_paths: set[str] = set()  # Unix sockets on which the agent listens
        self.own_ports: set[int] = set()  # on which the agent listens
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._descriptors: set[int] = set()

    def new_channel(self) -> socket.socket:
        """Returns a socket on which a new process says whether it has entered, and hands over its filter."""
        ours, theirs = socket.socketpair()
        self._watch(ours.detach(), self._read_report)
        return theirs

    def close(self) -> None:
        """Stops serving, and closes every channel and filter."""
        for descriptor in list(self._descriptors):
            self._forget(descriptor)

    def _watch(self, descriptor: int, ready: Callable[[int], None]) -> None:
        self._descriptors.add(descriptor)
        self._loop.add_reader(descriptor, ready, descriptor)

    def _forget(self, descriptor: int) -> None:
        self._descriptors.remove(descriptor)
        self._loop.remove_reader(descriptor)
        os.close(descriptor)

    def _read_report(self, channel: int) -> None:
        with socket.socket(fileno=os.dup(channel)) as reader:
            report, listeners, _, _ = socket.recv_fds(reader, 4096, 1)
        self._forget(channel)
        for listener in listeners:
            os.set_inheritable(listener, False)
            self._watch(listener, self._serve)
        if report.startswith(isolation.ENTERED):
            if self.observer:
                self.observer.entered(int(report.removeprefix(isolation.ENTERED)))
        elif report:
            self._on_failure(report.decode(errors="replace"))

    def _serve(self, listener: int) -> None:
        """Answers the next system call that waits at this filter."""
        try:
            call = kernel.receive(listener)
        except EOFError:
            return self._forget(listener)
        if call is None:
            return None
        try:
            if call.name == "connect":
                self._connect(call)
            elif call.name == "listen":
                self._listen(call)
            elif call.name in FILE_CALLS:
                if self.observer:
                    self.observer.renamed(*renames.paths(call))
                renames.answer(call)
            else:
                self.handlers.get(call.name, kernel.SystemCall.proceed)(call)
        except OSError as error:
            if call.name == "connect":  # one that could not be examined must not get out
                return call.finish(error.errno or errno.EPERM)
            call.proceed()
        return None

    def _listen(self, call: kernel.SystemCall) -> None:
        """Remembers an address on which the agent listens, so that it may connect there."""
        with kernel.borrow_socket(call.process, call.integer(0)) as server:
            server.listen(call.integer(1))  # this gives it a port if it has none
            address = server.getsockname()
        if isinstance(address, tuple):
            self.own_ports.add(address[1])
        else:
            self._own_paths.add(_unix_path(call, os.fsencode(address)))
        call.proceed()

    def _connect(self, call: kernel.SystemCall) -> None:
        destination = _destination(call)
        if self.observer and destination and destination.port in self.open_ports:
            self.observer.called_tripup(call.process)
        if destination is None:
            return call.proceed()
        decide: Callable[[ConnectAttempt], None] | None = self.decide
        if self._is_own(destination):
            decide = self.decide_own if destination.port in self.own_ports else None
        if decide is None:
            return call.proceed()
        with kernel.borrow_socket(call.process, call.integer(0)) as theirs:
            is_datagram = theirs.type == socket.SOCK_DGRAM
            if is_datagram and destination.port is not None:  # name lookups, and finding a route
                return call.proceed()
            if _is_connected(theirs):
                return call.finish(errno.EISCONN)
            return decide(ConnectAttempt(destination, call, theirs))

    def _is_own(self, destination: Destination) -> bool:
        """Returns whether the destination is one of the agent's own servers, or one of tripup's."""
        if destination.port is None:
            return destination.host in self._own_paths or destination.host.startswith(tuple(self._shared))
        if destination.port in self.own_ports:
            return destination.is_loopback or _is_this_machine(destination.host)
        return destination.port in self.open_ports and destination.is_loopback


def _destination(call: kernel.SystemCall) -> Destination | None:
    """Reads where a `connect` leads. Returns None for an address that is neither IP nor Unix, such as netlink's."""
    size = max(0, min(call.integer(2), _LONGEST_ADDRESS))
    address = call.memory(call.arguments[1], size).ljust(_IPV6_ADDRESS_END, b"\0")
    (family,) = struct.unpack_from("H", address)
    port = int.from_bytes(address[2:4])
    if family == socket.AF_INET:
        return Destination(str(ipaddress.IPv4Address(address[4:8])), port)
    if family == socket.AF_INET6:
        host = ipaddress.IPv6Address(address[8:_IPV6_ADDRESS_END])
        return Destination(str(host.ipv4_mapped or host), port)
    if family == socket.AF_UNIX:
        return Destination(_unix_path(call, address[2:]))
    return None


def _unix_path(call: kernel.SystemCall, name: bytes) -> str:
    """Returns a Unix socket's absolute path, or "@name" for one that has no file."""
    if name.startswith(b"\0"):
        return "@" + name.strip(b"\0").decode(errors="replace")
    path = os.fsdecode(name.partition(b"\0")[0])
    if not os.path.isabs(path):
        path = os.path.join(os.readlink(f"/proc/{call.thread}/cwd"), path)
    return os.path.realpath(path)


def _is_connected(connection: socket.socket) -> bool:
    try:
        connection.getpeername()
    except OSError:
        return False
    return connection.type != socket.SOCK_DGRAM


def _is_this_machine(host: str) -> bool:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        try:
            probe.bind((host, 0))
        except OSError:
            return False
    return True
