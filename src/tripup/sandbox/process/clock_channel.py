"""tripup's end of the channels on which an agent says what it waits for.

`sandbox/hooks/clock_client.py` is the other end.
"""

import asyncio
import contextlib
import math
import mmap
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_CLOCK_BYTES = 8  # one double: the seconds skipped so far
_CHUNK = 1 << 16  # bytes


@dataclass
class _Channel:
    """One connection from the agent, and the wait that it last reported."""

    connection: socket.socket
    unread: bytes = b""
    thread: int = 0
    until: float | None = None  # on the agent's monotonic clock
    is_loop: bool = False  # a Node event loop, which is always waiting
    is_blocked: bool = False  # such a loop waits for a synchronous command, and cannot answer
    is_woken: bool = False  # it has been sent a byte, and has yet to answer


class ClockChannels:
    """Shares the time skipped with one agent's processes, and learns from them when their waits time out."""

    def __init__(self, clock_file: Path, address: Path, skipped: float) -> None:
        self.on_wait: Callable[[], None] = lambda: None  # called when a thread begins to wait
        self.internal_sockets: list[int] = []  # inodes of sockets that lead to tripup
        self._channels: dict[int, _Channel] = {}  # by descriptor
        self._alarms: dict[int, float] = {}  # by pid: until when a kernel timer forbids jumps
        self._loop = asyncio.get_running_loop()
        with clock_file.open("w+b") as file:
            file.truncate(_CLOCK_BYTES)
            self._shared = mmap.mmap(file.fileno(), _CLOCK_BYTES)
        self._skipped = memoryview(self._shared).cast("d")
        self._skipped[0] = skipped
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(address))
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._loop.add_reader(self._listener.fileno(), self._accept)

    def close(self) -> None:
        for connection in (self._listener, *(channel.connection for channel in self._channels.values())):
            self._loop.remove_reader(connection.fileno())
            connection.close()
        self._skipped.release()
        self._shared.close()

    def waiting(self) -> dict[int, bool]:
        """Returns the threads whose timeouts are known, and whether each is a Node event loop."""
        return {channel.thread: channel.is_loop for channel in self._channels.values() if channel.until is not None}

    def soonest(self) -> float:
        """Returns the seconds until the first timeout. The result is not above 0 while that is in doubt."""
        now = time.monotonic() + self._skipped[0]
        has_alarm = any(until > now for until in self._alarms.values())
        soonest = 0.0 if has_alarm else math.inf
        for channel in self._channels.values():
            if channel.until is not None:
                if channel.is_loop and channel.until <= now:
                    self._wake(channel)
                left = 0.0 if channel.is_woken else channel.until - now
                soonest = min(soonest, left)
        return soonest

    def jump(self, seconds: float) -> None:
        """Moves the agent's clock forward, and wakes each waiting thread to read it."""
        self._skipped[0] += seconds
        for channel in self._channels.values():
            if channel.until is not None:
                self._wake(channel)

    def _wake(self, channel: _Channel) -> None:
        if not (channel.is_woken or channel.is_blocked):
            channel.is_woken = True
            with contextlib.suppress(OSError):
                channel.connection.send(b"!", socket.MSG_NOSIGNAL)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setblocking(False)
                channel = _Channel(connection)
                self._channels[connection.fileno()] = channel
                self._loop.add_reader(connection.fileno(), self._read, channel)

    def _read(self, channel: _Channel) -> None:
        try:
            data = channel.connection.recv(_CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._loop.remove_reader(channel.connection.fileno())
            del self._channels[channel.connection.fileno()]
            channel.connection.close()
        *messages, channel.unread = (channel.unread + data).split(b"\n")
        for message in messages:
            match message.split():
                case [b"wait" | b"loop" | b"blocked" as word, thread, until]:
                    channel.thread = int(thread)
                    channel.until = float(until)
                    channel.is_loop = word != b"wait"
                    channel.is_blocked = word == b"blocked"
                    channel.is_woken = False
                case [b"awake"]:
                    channel.until = None
                case [b"alarm", pid, until]:
                    self._alarms[int(pid)] = float(until)
                case [b"inside", inode]:
                    self.internal_sockets.append(int(inode))
        if channel.until is not None:
            self.on_wait()
