"""Tells the run which tool each socket belongs to, while a tool really runs.

The calls that a tool makes itself are part of it, and those that other code makes meanwhile are not.
"""

import _socket
import contextlib
import contextvars
import functools
import os
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any

from .shim import address

_owner = contextvars.ContextVar("tripup_tool", default=0)
_running: set[int] = set()  # the numbers of the tool calls that are really running
_reported: dict[int, int] = {}  # by local port: the owner that the run last heard of


def owner() -> int:
    """Returns the number of the running tool call that the calling code is part of, or 0."""
    found = _owner.get() or getattr(threading.current_thread(), "_tripup_tool", 0)
    return found if found in _running else 0


@contextlib.contextmanager
def running(number: int) -> Iterator[None]:
    """Marks the code inside the block, and the threads that it starts, as part of this tool call."""
    _patch_sockets_and_threads()
    _running.add(number)
    token = _owner.set(number)
    try:
        yield
    finally:
        _owner.reset(token)
        _running.discard(number)


def _report_owner(connection: socket.socket) -> None:
    """Tells the run which tool call is about to send on a loopback socket, if that has changed."""
    if connection.family != socket.AF_INET or connection.getpeername()[0] != "127.0.0.1":
        return
    port = connection.getsockname()[1]
    number = owner()
    if _reported.get(port) != number:
        _reported[port] = number
        place, head = address(os.environ["TRIPUP_URL"], f"socket/{port}/{number}")
        with contextlib.closing(_socket.socket()) as run:
            run.connect(place)
            run.sendall(head)
            run.recv(1)  # the run must know before the bytes arrive


@functools.cache
def _patch_sockets_and_threads() -> None:
    """Makes sockets report their owner before they send, and threads inherit their starter's. Runs once."""

    def watched(send: Any) -> Any:
        @functools.wraps(send)
        def patched(connection: socket.socket, *arguments: Any, **options: Any) -> Any:
            if _running:
                with contextlib.suppress(OSError):
                    _report_owner(connection)
            return send(connection, *arguments, **options)

        return patched

    for name in ("send", "sendall", "sendmsg"):
        setattr(socket.socket, name, watched(getattr(socket.socket, name)))
    ssl = sys.modules.get("ssl")
    if ssl:
        ssl.SSLSocket.send = watched(ssl.SSLSocket.send)
    start = threading.Thread.start

    def start_with_owner(thread: Any) -> None:
        thread._tripup_tool = owner()
        start(thread)

    threading.Thread.start = start_with_owner  # type: ignore[method-assign, assignment]
