"""Tells the run whose each socket is, while a tool really runs. Its own calls are part of it, and others' are not."""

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
_running: set[int] = set()
_told: dict[int, int] = {}  # by local port


def owner() -> int:
    """The number of the running tool whose code this is, or 0."""
    found = _owner.get() or getattr(threading.current_thread(), "_tripup_tool", 0)
    return found if found in _running else 0


@contextlib.contextmanager
def running(number: int) -> Iterator[None]:
    _watch()
    _running.add(number)
    token = _owner.set(number)
    try:
        yield
    finally:
        _owner.reset(token)
        _running.discard(number)


def _tell(connection: socket.socket) -> None:
    if connection.family != socket.AF_INET or connection.getpeername()[0] != "127.0.0.1":
        return
    port, number = connection.getsockname()[1], owner()
    if _told.get(port) != number:
        _told[port] = number
        place, head = address(os.environ["TRIPUP_URL"], f"socket/{port}/{number}")
        with contextlib.closing(_socket.socket()) as run:
            run.connect(place)
            run.sendall(head)
            run.recv(1)  # the run must know before the bytes arrive


@functools.cache
def _watch() -> None:
    def watched(send: Any) -> Any:
        @functools.wraps(send)
        def patched(connection: socket.socket, *arguments: Any, **options: Any) -> Any:
            if _running:
                with contextlib.suppress(OSError):
                    _tell(connection)
            return send(connection, *arguments, **options)

        return patched

    for name in ("send", "sendall", "sendmsg"):
        setattr(socket.socket, name, watched(getattr(socket.socket, name)))
    if ssl := sys.modules.get("ssl"):
        ssl.SSLSocket.send = watched(ssl.SSLSocket.send)
    start = threading.Thread.start

    def start_within(thread: Any) -> None:
        thread._tripup_tool = owner()
        start(thread)

    threading.Thread.start = start_within  # type: ignore[method-assign, assignment]
