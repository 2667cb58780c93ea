"""Tells whether something outside the agent and the proxy could wake a waiting thread."""

import os
import socket
import struct

from tripup.sandbox.process import threads
from tripup.sandbox.process.interfaces import Launch

_OWN_TERMINAL = ("/dev/ptmx", "/dev/pts/ptmx")  # the master end of one that the agent made for a command
_ANONYMOUS = (f"anon_inode:[{kind}]" for kind in ("eventfd", "signalfd", "pidfd", "io_uring"))
_HARMLESS = ("pipe:", "/dev/null", *_OWN_TERMINAL, *_ANONYMOUS)
# 127.0.0.1, as /proc/net/tcp and tcp6 write it.
_LOOPBACK = ("0100007F", "0000000000000000FFFF00000100007F")
_TABLES = {b"TCP": "tcp", b"TCPv6": "tcp6"}
# Columns of those tables.
_LOCAL_ADDRESS = 1
_REMOTE_ADDRESS = 2
_INODE = 9

# sock_diag(7).
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_UDIAG_SHOW_PEER = 4
_UNIX_DIAG_PEER = 2
_UNIX_DIAG_SHUTDOWN = 6
_RCV_SHUTDOWN = 1
_ANY = 0xFFFFFFFF
_HEADER_BYTES = 16
# A reply about a connected socket: the kind of message, the socket's type, and then two attributes, each with its tag.
_PEER_REPLY = struct.Struct("=4xH11xB16xHI2xHB")


class Peers:
    """Finds out, and remembers, where the descriptors of one agent's processes lead."""

    def __init__(self, root: int, launch: Launch) -> None:
        self._served = f":{launch.serves or 0:04X}"
        self._root = root
        self._proxy: set[str] = set()  # the addresses of its listeners
        for host in _LOOPBACK:
            self._proxy.update(f"{host}:{port:04X}" for port in launch.ports)
        self._sockets: dict[int, bool] = {}  # by inode: whether it leads outside

    def add_internal(self, inode: int) -> None:
        """Records that a socket leads to tripup. That spares a look at the kernel's table, which takes milliseconds."""
        self._sockets[inode] = False

    def leads_outside(self, pid: int, fd: int) -> bool:
        """Returns whether anything but the agent's own processes and tripup could make this descriptor ready."""
        target = os.readlink(f"/proc/{pid}/fd/{fd}")
        if target == "anon_inode:[eventpoll]":
            return any(self.leads_outside(pid, inner) for inner in threads.watched_by_epoll(pid, fd))
        if not target.startswith("socket:["):
            return not target.startswith(_HARMLESS)
        inode = int(target.removeprefix("socket:[").removesuffix("]"))
        if inode not in self._sockets:
            protocol = os.getxattr(f"/proc/{pid}/fd/{fd}", "system.sockprotoname").rstrip(b"\0")
            if protocol.startswith(b"UNIX"):
                peer = _unix_peer(inode)
                if peer is None:  # anyone may yet accept it, so the answer is not remembered
                    return True
                self._sockets[inode] = not self._is_held_by_the_agent(peer)
            else:
                self._sockets[inode] = protocol not in _TABLES or not self._leads_to_tripup(_TABLES[protocol], inode)
        return self._sockets[inode]

    def _is_held_by_the_agent(self, peer: int) -> bool:
        """Returns whether one of the agent's processes holds this Unix socket. An unknown one, 0, counts as held."""
        if not peer:
            return True
        return any(f"socket:[{peer}]" in threads.open_files(pid).values() for pid in threads.tree(self._root))

    def _leads_to_tripup(self, table: str, inode: int) -> bool:
        wanted = str(inode)
        with open(f"/proc/net/{table}") as file:
            for row in (line.split() for line in file if wanted in line):
                if row[_INODE] == wanted:
                    return row[_REMOTE_ADDRESS] in self._proxy or row[_LOCAL_ADDRESS].endswith(self._served)
        return False


def _unix_peer(inode: int) -> int | None:
    """Returns the inode at the other end of a Unix socket: 0 if there is none, or the kernel does not say.

    Returns None for a connection that its server has not accepted yet.
    """
    request = struct.pack("=BBHIIIII", socket.AF_UNIX, 0, 0, _ANY, inode, _UDIAG_SHOW_PEER, _ANY, _ANY)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(struct.pack("=IHHII", _HEADER_BYTES + len(request), _SOCK_DIAG_BY_FAMILY, 1, 0, 0) + request)
            kind, socket_type, peer_tag, peer, shutdown_tag, shutdown = _PEER_REPLY.unpack_from(kernel.recv(256))
    except (OSError, struct.error):
        return 0
    if kind != _SOCK_DIAG_BY_FAMILY or peer_tag != _UNIX_DIAG_PEER:
        return 0
    if peer or socket_type == socket.SOCK_DGRAM:
        return int(peer)
    # The other end has no inode before it is accepted, nor after it is closed. Only closing shuts this end down.
    is_closed = shutdown_tag == _UNIX_DIAG_SHUTDOWN and shutdown & _RCV_SHUTDOWN
    return 0 if is_closed else None
