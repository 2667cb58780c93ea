"""tripup's end of the lines on which an agent says what it waits for. `sandbox/hooks/clock_client.py` is the other."""

import asyncio
import contextlib
import math
import mmap
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass
class _Line:
    connection: socket.socket
    unread: bytes = b""
    thread: int = 0
    until: float | None = None  # on the agent's monotonic clock
    is_loop: bool = False  # a Node event loop, which is always waiting
    poked: bool = False  # and has yet to answer


class ClockChannels:
    def __init__(self, clock_file: Path, address: Path, skipped: float) -> None:
        self.on_wait: Callable[[], None] = lambda: None
        self.inside: list[int] = []  # inodes of sockets that lead to tripup
        self._lines: dict[int, _Line] = {}
        self._alarms: dict[int, float] = {}
        self._loop = asyncio.get_running_loop()
        with clock_file.open("w+b") as file:
            file.truncate(8)
            self._shared = mmap.mmap(file.fileno(), 8)
        self._skipped = memoryview(self._shared).cast("d")
        self._skipped[0] = skipped
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(address))
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._loop.add_reader(self._listener.fileno(), self._accept)

    def close(self) -> None:
        for connection in (self._listener, *(line.connection for line in self._lines.values())):
            self._loop.remove_reader(connection.fileno())
            connection.close()
        self._skipped.release()
        self._shared.close()

    def waiting(self) -> dict[int, bool]:
        """The threads whose timeouts are known, and whether each is a Node event loop."""
        return {line.thread: line.is_loop for line in self._lines.values() if line.until is not None}

    def soonest(self) -> float:
        """Seconds until the first timeout. Not above 0 while that is in doubt."""
        now = time.monotonic() + self._skipped[0]
        soonest = 0.0 if any(until > now for until in self._alarms.values()) else math.inf
        for line in self._lines.values():
            if line.until is not None:
                if line.is_loop and line.until <= now:
                    self._poke(line)
                soonest = min(soonest, 0.0 if line.poked else line.until - now)
        return soonest

    def jump(self, seconds: float) -> None:
        self._skipped[0] += seconds
        for line in self._lines.values():
            if line.until is not None:
                self._poke(line)

    def _poke(self, line: _Line) -> None:
        if not line.poked:
            line.poked = True
            with contextlib.suppress(OSError):
                line.connection.send(b"!", socket.MSG_NOSIGNAL)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setblocking(False)
                line = self._lines[connection.fileno()] = _Line(connection)
                self._loop.add_reader(connection.fileno(), self._read, line)

    def _read(self, line: _Line) -> None:
        try:
            data = line.connection.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._loop.remove_reader(line.connection.fileno())
            del self._lines[line.connection.fileno()]
            line.connection.close()
        *messages, line.unread = (line.unread + data).split(b"\n")
        for message in messages:
            match message.split():
                case [b"wait" | b"loop" as word, thread, until]:
                    line.thread, line.until, line.is_loop = int(thread), float(until), word == b"loop"
                    line.poked = False
                case [b"awake"]:
                    line.until = None
                case [b"alarm", pid, until]:
                    self._alarms[int(pid)] = float(until)
                case [b"inside", inode]:
                    self.inside.append(int(inode))
        if line.until is not None:
            self.on_wait()
