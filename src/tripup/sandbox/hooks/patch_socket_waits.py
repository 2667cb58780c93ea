"""Puts the read timeouts of blocking sockets on the agent's clock."""

import select
import socket
from typing import Any

from . import clock_client
from .imports import after_import
from .patching import Function, replace


def install() -> None:
    """Patches the reads of plain sockets, and those of TLS sockets once `ssl` is imported."""
    for name in ("recv", "recv_into"):
        replace(socket.socket, name, _receive)
    after_import("ssl", _patch_tls)


def _receive(receive: Function, connection: socket.socket, *arguments: Any, **keywords: Any) -> Any:
    timeout: Any = connection.gettimeout()
    fd = connection.fileno()
    is_skippable = fd >= 0 and clock_client.can_skip(timeout)
    waits = is_skippable and arguments[:1] != (0,)  # a read of no bytes returns at once
    if waits and not clock_client.wait({fd: select.POLLIN}, clock_client.now() + timeout):
        raise TimeoutError("timed out")
    return receive(connection, *arguments, **keywords)


def _patch_tls(ssl: Any) -> None:
    def read(real: Function, connection: socket.socket, *arguments: Any, **keywords: Any) -> Any:
        timeout: Any = connection.gettimeout()
        if not clock_client.can_skip(timeout) or connection.fileno() < 0:
            return real(connection, *arguments, **keywords)
        until = clock_client.now() + timeout
        while True:
            # A readable socket may hold only a session ticket, and a blocking read would then wait in real time.
            connection.settimeout(0)
            try:
                return real(connection, *arguments, **keywords)
            except ssl.SSLWantReadError:
                mask = select.POLLIN
            except ssl.SSLWantWriteError:
                mask = select.POLLOUT
            finally:
                if connection.fileno() >= 0:
                    connection.settimeout(timeout)
            if not clock_client.wait({connection.fileno(): mask}, until):
                raise TimeoutError("The read operation timed out")

    replace(ssl.SSLSocket, "read", read)
