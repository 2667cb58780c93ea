"""The agent's end of the virtual clock.

A shared file holds the seconds skipped so far. A thread that waits borrows a channel to tripup and sends `wait THREAD
UNTIL`, then `awake`. tripup sends a byte down the channel after each jump.
"""

import _socket
import _thread
import contextlib
import mmap
import os
import select
import time
from typing import Any

_SHORTEST_SKIP = 0.002  # seconds; a jump takes about as long
_LONGEST_POLL = 86400.0  # seconds
_CLOCK_BYTES = 8  # one double
# Taken before they are patched.
_monotonic = time.monotonic
_poll = select.poll

_skipped: Any = [0.0]
_address = ""
_spare_channels: list[_socket.socket] = []


def join(clock: str, address: str) -> None:
    """Puts this process on a run's virtual clock, given its shared file and the address of tripup's socket."""
    global _skipped, _address
    with contextlib.suppress(OSError), open(clock, "rb") as file:  # it is gone if the trial is over
        _skipped = memoryview(mmap.mmap(file.fileno(), _CLOCK_BYTES, access=mmap.ACCESS_READ)).cast("d")
        _address = address
        os.register_at_fork(after_in_child=_spare_channels.clear)


def skipped() -> float:
    """Returns the seconds that the clock has skipped so far."""
    seconds: float = _skipped[0]
    return seconds


def now() -> float:
    """Returns the agent's monotonic time."""
    return _monotonic() + skipped()


def can_skip(seconds: object) -> bool:
    """Returns whether a wait of this length can go on the virtual clock.

    If it cannot, the original function should do the wait, or refuse it.
    """
    return bool(_address) and isinstance(seconds, int | float) and _SHORTEST_SKIP < seconds <= _thread.TIMEOUT_MAX


def wait(watched: dict[int, int], until: float) -> list[tuple[int, int]]:
    """Polls for the `watched` events until a moment on the agent's clock, and returns those that are ready.

    Without a channel to tripup it waits in real time.
    """
    poller = _poll()
    for fd, mask in watched.items():
        poller.register(fd, mask)
    ready = poller.poll(0)
    if ready:
        return ready
    channel = _borrow_channel()
    if channel:
        poller.register(channel, select.POLLIN)
    try:
        while not ready:
            left = until - now()
            if left <= 0:
                break
            if channel and not _send(channel, f"wait {_thread.get_native_id()} {until!r}"):
                poller.unregister(channel)
                channel = None
            events = poller.poll(min(left, _LONGEST_POLL) * 1000)
            ready = [event for event in events if event[0] in watched]
            if channel and len(ready) < len(events):
                with contextlib.suppress(OSError):
                    channel.recv(4096, _socket.MSG_DONTWAIT)
        return ready
    finally:
        if channel and _send(channel, "awake"):
            _spare_channels.append(channel)


def keep_real_time(seconds: float) -> None:
    """Forbids jumps for a while, or allows them again, for the sake of a timer that the kernel keeps."""
    _notify(f"alarm {os.getpid()} {now() + seconds!r}")


def mark_as_internal(connection: _socket.socket) -> None:
    """Tells tripup that this socket leads to tripup itself, so that a wait on it does not forbid a jump."""
    _notify(f"inside {_inode(connection)}")


def _inode(connection: _socket.socket) -> int:
    return os.fstat(connection.fileno()).st_ino


def _notify(message: str) -> None:
    """Sends tripup one message, if this process is on a virtual clock."""
    if not _address:
        return
    channel = _borrow_channel()
    if channel and _send(channel, message):
        _spare_channels.append(channel)


class _Channel(_socket.socket):
    def __del__(self) -> None:
        self.close()  # with no ResourceWarning


def _borrow_channel() -> _socket.socket | None:
    """Returns a spare channel or a new one. None if tripup cannot be reached."""
    with contextlib.suppress(IndexError):
        return _spare_channels.pop()
    try:
        channel = _Channel(_socket.AF_UNIX)
        channel.settimeout(None)
        channel.connect(_address)
        _send(channel, f"inside {_inode(channel)}")
    except OSError:
        return None
    return channel


def _send(channel: _socket.socket, message: str) -> bool:
    """Sends a message, and returns whether it went."""
    try:
        channel.sendall(f"{message}\n".encode(), _socket.MSG_NOSIGNAL)
    except (ConnectionError, BlockingIOError):
        return False
    except OSError as error:
        if error.errno is None:  # raised by the agent's own signal handler
            raise
        return False
    return True
