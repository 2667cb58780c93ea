"""The agent's end of the virtual clock.

A shared file holds the seconds skipped so far. A thread that waits borrows a line to tripup and says
`wait THREAD UNTIL`, then `awake`. tripup sends a byte down the line after each jump.
"""

import _socket
import _thread
import contextlib
import mmap
import os
import select
import time
from typing import Any

_SHORTEST = 0.002  # a jump takes about as long
_LONGEST_POLL = 86400.0
_monotonic = time.monotonic
_poll = select.poll
_skipped: Any = [0.0]
_address = ""
_spare_lines: list[_socket.socket] = []


def join(clock: str, address: str) -> None:
    global _skipped, _address
    with contextlib.suppress(OSError), open(clock, "rb") as file:  # it is gone if the trial is over
        _skipped = memoryview(mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)).cast("d")
        _address = address
        os.register_at_fork(after_in_child=_spare_lines.clear)


def skipped() -> float:
    seconds: float = _skipped[0]
    return seconds


def now() -> float:
    return _monotonic() + skipped()


def can_skip(seconds: object) -> bool:
    """False for a wait that the original function should do, or refuse."""
    return bool(_address) and isinstance(seconds, int | float) and _SHORTEST < seconds <= _thread.TIMEOUT_MAX


def wait(watched: dict[int, int], until: float) -> list[tuple[int, int]]:
    """As `poll`, on the agent's clock. Without a line to tripup it waits for real."""
    poller = _poll()
    for fd, mask in watched.items():
        poller.register(fd, mask)
    if ready := poller.poll(0):
        return ready
    line = _borrow_line()
    if line:
        poller.register(line, select.POLLIN)
    try:
        while not ready and (left := until - now()) > 0:
            if line and not _say(line, f"wait {_thread.get_native_id()} {until!r}"):
                poller.unregister(line)
                line = None
            events = poller.poll(min(left, _LONGEST_POLL) * 1000)
            ready = [event for event in events if event[0] in watched]
            if line and len(ready) < len(events):
                with contextlib.suppress(OSError):
                    line.recv(4096, _socket.MSG_DONTWAIT)
        return ready
    finally:
        if line and _say(line, "awake"):
            _spare_lines.append(line)


def keep_real_time(seconds: float) -> None:
    """Forbids jumps for a while, or allows them again, for the sake of a timer that the kernel keeps."""
    _tell(f"alarm {os.getpid()} {now() + seconds!r}")


def leads_to_tripup(connection: _socket.socket) -> None:
    _tell(f"inside {_inode(connection)}")


def _inode(connection: _socket.socket) -> int:
    return os.fstat(connection.fileno()).st_ino


def _tell(words: str) -> None:
    if _address and (line := _borrow_line()) and _say(line, words):
        _spare_lines.append(line)


class _Line(_socket.socket):
    def __del__(self) -> None:
        self.close()  # with no ResourceWarning


def _borrow_line() -> _socket.socket | None:
    with contextlib.suppress(IndexError):
        return _spare_lines.pop()
    try:
        line = _Line(_socket.AF_UNIX)
        line.settimeout(None)
        line.connect(_address)
        _say(line, f"inside {_inode(line)}")
    except OSError:
        return None
    return line


def _say(line: _socket.socket, words: str) -> bool:
    try:
        line.sendall(f"{words}\n".encode(), _socket.MSG_NOSIGNAL)
    except (ConnectionError, BlockingIOError):
        return False
    except OSError as error:
        if error.errno is None:  # raised by the agent's own signal handler
            raise
        return False
    return True
