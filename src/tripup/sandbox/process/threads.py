"""What the threads of a process tree are waiting for, as Linux shows it in /proc."""

import contextlib
import os
import platform
import re
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from tripup.sandbox.hooks.fork_server import children

# The system calls in which a thread waits for someone else. Any other, `nanosleep` above all, counts as work.
_CALLS = {
    "x86_64": {
        "read": (0, 19, 43, 45, 47, 288),
        "child": (61, 247),
        "futex": (202,),
        "poll": (7,),
        "ppoll": (271,),
        "select": (23, 270),
        "epoll": (232, 281),
        "epoll2": (441,),
    },
    "aarch64": {
        "read": (63, 65, 202, 207, 212, 242),
        "child": (95, 260),
        "futex": (98,),
        "ppoll": (73,),
        "select": (72,),
        "epoll": (22,),
        "epoll2": (441,),
    },
}.get(platform.machine(), {})
_KINDS = {number: kind for kind, numbers in _CALLS.items() for number in numbers}
_STATUS = re.compile(rb"State:\t(.).*\nvoluntary_ctxt_switches:\t(\d+)", re.DOTALL)
_NEGATIVE = 1 << 31  # as a C int, which means no timeout
_MOST_POLLED = 4096

VISIBLE = bool(_KINDS) and os.path.exists("/proc/self/syscall")


class Thread(NamedTuple):
    pid: int
    id: int


@dataclass(frozen=True)
class Wait:
    kind: str
    timed: bool = False
    fds: list[int] = field(default_factory=list)


def _read(path: str) -> bytes:
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, 1 << 16)
    finally:
        os.close(fd)


def tree(root: int) -> list[int]:
    found = [root]
    for pid in found:
        found += children(pid)
    return found


def _threads(pid: int) -> list[Thread]:
    return [Thread(pid, int(name)) for name in os.listdir(f"/proc/{pid}/task")]


def asleep(root: int) -> dict[Thread, bytes] | None:
    """How often each thread has gone to sleep, or None if one is awake. Two equal answers prove a quiet spell."""
    counts = {}
    pids = [root]
    try:
        for pid in pids:
            for thread in _threads(pid):
                status = _STATUS.search(_read(f"/proc/{pid}/task/{thread.id}/status"))
                if not status or status[1] not in b"SZ":
                    return None
                if status[1] == b"S":
                    counts[thread] = status[2]
            pids += children(pid)
    except OSError:
        return None
    return counts if Thread(root, root) in counts else None


def wait_of(thread: Thread) -> Wait | None:
    """None unless the thread waits for someone else. Raises OSError if it is gone, or may not be looked at."""
    words = _read(f"/proc/{thread.pid}/task/{thread.id}/syscall").split()
    kind = _KINDS.get(int(words[0])) if len(words) > 6 else None
    if not kind:
        return None
    arguments = [int(word, 16) for word in words[1:7]]
    match kind:
        case "read":
            return Wait(kind, False, arguments[:1])
        case "futex":
            return Wait(kind, bool(arguments[3]))
        case "poll" | "ppoll":
            timed = not arguments[2] & _NEGATIVE if kind == "poll" else bool(arguments[2])
            return Wait("poll", timed, _polled(thread.pid, arguments[0], arguments[1]))
        case "select":
            return Wait(kind, bool(arguments[4]), [fd for fd in open_files(thread.pid) if fd < arguments[0]])
        case "epoll" | "epoll2":
            return Wait("epoll", not arguments[3] & _NEGATIVE if kind == "epoll" else bool(arguments[3]), arguments[:1])
    return Wait(kind)


def _polled(pid: int, address: int, count: int) -> list[int]:
    if count > _MOST_POLLED:
        return list(open_files(pid))
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        entries = os.pread(memory.fileno(), 8 * count, address)
    return [fd for fd, _, _ in struct.iter_unpack("ihh", entries) if fd >= 0]


def watched_by_epoll(pid: int, fd: int) -> list[int]:
    with open(f"/proc/{pid}/fdinfo/{fd}", "rb") as file:
        return [int(number) for number in re.findall(rb"^tfd: *(\d+)", file.read(), re.MULTILINE)]


def open_files(pid: int) -> dict[int, str]:
    found = {}
    for name in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


def has_kernel_timer(pid: int) -> bool:
    try:
        return bool(_read(f"/proc/{pid}/timers"))
    except FileNotFoundError:  # a kernel option
        return False


def is_fed_by_pipe(pid: int) -> bool:
    try:
        return os.readlink(f"/proc/{pid}/fd/0").startswith(("pipe:", "socket:"))
    except FileNotFoundError:
        return False


def _of_each_thread(root: int, name: str) -> list[bytes]:
    found = []
    for pid in tree(root):
        with contextlib.suppress(OSError):
            found += [_read(f"/proc/{pid}/task/{thread.id}/{name}") for thread in _threads(pid)]
    return found


def scheduled(root: int) -> list[tuple[float, float]]:
    """For each thread, the seconds that it has run, and that it was ready to with no core free."""
    return [(int(row[0]) / 1e9, int(row[1]) / 1e9) for row in map(bytes.split, _of_each_thread(root, "schedstat"))]


def is_running(root: int) -> bool:
    return any(stat.rpartition(b") ")[2][:1] in b"RD" for stat in _of_each_thread(root, "stat"))
