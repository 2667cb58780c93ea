"""Tells whether something outside the agent and the proxy could wake a waiting thread."""

import os
import socket
import struct

from tripup.sandbox.process import threads
from tripup.sandbox.process.interfaces import Launch

_HARMLESS = ("pipe:", "/dev/null", *(f"anon_inode:[{kind}]" for kind in ("eventfd", "signalfd", "pidfd", "io_uring")))
_LOOPBACK = ("0100007F", "0000000000000000FFFF00000100007F")
_TABLES = {b"TCP": "tcp", b"TCPv6": "tcp6"}
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _UDIAG_SHOW_PEER, _UNIX_DIAG_PEER, _ANY = 4, 20, 4, 2, 0xFFFFFFFF


class Peers:
    def __init__(self, root: int, launch: Launch) -> None:
        self._served = f":{launch.serves or 0:04X}"
        self._root = root
        self._proxy = {f"{host}:{port:04X}" for host in _LOOPBACK for port in launch.ports}
        self._sockets: dict[int, bool] = {}  # by inode: whether it leads outside

    def add_inside(self, inode: int) -> None:
        """Spares a look at the kernel's table of connections, which takes milliseconds."""
        self._sockets[inode] = False

    def leads_outside(self, pid: int, fd: int) -> bool:
        target = os.readlink(f"/proc/{pid}/fd/{fd}")
        if target == "anon_inode:[eventpoll]":
            return any(self.leads_outside(pid, inner) for inner in threads.watched_by_epoll(pid, fd))
        if not target.startswith("socket:["):
            return not target.startswith(_HARMLESS)
        inode = int(target[8:-1])
        if inode not in self._sockets:
            protocol = os.getxattr(f"/proc/{pid}/fd/{fd}", "system.sockprotoname").rstrip(b"\0")
            if protocol.startswith(b"UNIX"):
                self._sockets[inode] = not self._is_ours(_unix_peer(inode))
            else:
                self._sockets[inode] = protocol not in _TABLES or not self._is_tripups(_TABLES[protocol], inode)
        return self._sockets[inode]

    def _is_ours(self, peer: int) -> bool:
        return not peer or any(
            f"socket:[{peer}]" in threads.open_files(pid).values() for pid in threads.tree(self._root)
        )

    def _is_tripups(self, table: str, inode: int) -> bool:
        wanted = str(inode)
        with open(f"/proc/net/{table}") as file:
            for row in (line.split() for line in file if wanted in line):
                if row[9] == wanted:
                    return row[2] in self._proxy or row[1].endswith(self._served)
        return False


def _unix_peer(inode: int) -> int:
    """The inode at the other end. 0 if there is none, or the kernel does not say."""
    request = struct.pack("=BBHIIIII", socket.AF_UNIX, 0, 0, _ANY, inode, _UDIAG_SHOW_PEER, _ANY, _ANY)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(struct.pack("=IHHII", 16 + len(request), _SOCK_DIAG_BY_FAMILY, 1, 0, 0) + request)
            kind, attribute, peer = struct.unpack_from("=4xH28xHI", kernel.recv(256))
    except (OSError, struct.error):
        return 0
    return int(peer) if (kind, attribute) == (_SOCK_DIAG_BY_FAMILY, _UNIX_DIAG_PEER) else 0
