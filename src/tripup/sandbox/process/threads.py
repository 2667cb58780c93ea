"""Reads what the threads of a process tree are waiting for, as Linux shows it in /proc."""

import contextlib
import os
import platform
import re
import struct
from collections.abc import Collection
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
_MOST_POLLED = 4096  # descriptors
_POLLFD = struct.Struct("ihh")
_ARGUMENT_COUNT = 6  # of a system call

# Whether this machine shows what threads wait for, which the virtual clock needs.
VISIBLE = bool(_KINDS) and os.path.exists("/proc/self/syscall")


class Thread(NamedTuple):
    """A thread, by the pid of its process and its own id."""

    pid: int
    id: int


@dataclass(frozen=True)
class Wait:
    """A system call in which a thread waits for someone else."""

    kind: str  # "read", "child", "futex", "poll", "select" or "epoll"
    timed: bool = False  # it has a timeout
    fds: list[int] = field(default_factory=list)  # the descriptors that could end it


def _read(path: str) -> bytes:
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, 1 << 16)
    finally:
        os.close(fd)


def tree(root: int) -> list[int]:
    """Returns the pid of a process, and then those of all its descendants."""
    found = [root]
    for pid in found:
        found += children(pid)
    return found


def _threads(pid: int) -> list[Thread]:
    return [Thread(pid, int(name)) for name in os.listdir(f"/proc/{pid}/task")]


def asleep(root: int, stopped: Collection[int] = ()) -> dict[Thread, bytes] | None:
    """Returns how often each thread of the tree has gone to sleep, or None if one is awake.

    Two equal answers prove that no thread ran in between. The `stopped` threads wait for tripup, in any state.
    """
    counts = {}
    pids = [root]
    try:
        for pid in pids:
            for thread in _threads(pid):
                status = _STATUS.search(_read(f"/proc/{pid}/task/{thread.id}/status"))
                if not status or (status[1] not in b"SZ" and thread.id not in stopped):
                    return None
                if status[1] != b"Z":
                    counts[thread] = status[2]
            pids += children(pid)
    except OSError:
        return None
    if Thread(root, root) not in counts:
        return None
    return counts


def wait_of(thread: Thread) -> Wait | None:
    """Returns the thread's wait, or None unless it waits for someone else.

    Raises OSError if the thread is gone, or may not be looked at.
    """
    words = _read(f"/proc/{thread.pid}/task/{thread.id}/syscall").split()
    if len(words) <= _ARGUMENT_COUNT:  # it is running, or blocked outside a system call
        return None
    kind = _KINDS.get(int(words[0]))
    if not kind:
        return None
    arguments = [int(word, 16) for word in words[1 : 1 + _ARGUMENT_COUNT]]
    # A timeout is either a pointer, which is null if there is none, or an int, which is then negative.
    match kind:
        case "read":
            return Wait(kind, False, arguments[:1])
        case "futex":
            return Wait(kind, bool(arguments[3]))
        case "poll":
            return Wait("poll", not arguments[2] & _NEGATIVE, _polled(thread.pid, arguments[0], arguments[1]))
        case "ppoll":
            return Wait("poll", bool(arguments[2]), _polled(thread.pid, arguments[0], arguments[1]))
        case "select":
            return Wait(kind, bool(arguments[4]), [fd for fd in open_files(thread.pid) if fd < arguments[0]])
        case "epoll":
            return Wait("epoll", not arguments[3] & _NEGATIVE, arguments[:1])
        case "epoll2":
            return Wait("epoll", bool(arguments[3]), arguments[:1])
    return Wait(kind)


def _polled(pid: int, address: int, count: int) -> list[int]:
    """Returns the descriptors in the array that a process has passed to `poll`, or all that it has if that is huge."""
    if count > _MOST_POLLED:
        return list(open_files(pid))
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        entries = os.pread(memory.fileno(), _POLLFD.size * count, address)
    return [fd for fd, _, _ in _POLLFD.iter_unpack(entries) if fd >= 0]


def watched_by_epoll(pid: int, fd: int) -> list[int]:
    """Returns the descriptors that an epoll instance watches."""
    with open(f"/proc/{pid}/fdinfo/{fd}", "rb") as file:
        return [int(number) for number in re.findall(rb"^tfd: *(\d+)", file.read(), re.MULTILINE)]


def open_files(pid: int) -> dict[int, str]:
    """Returns what each descriptor of a process leads to."""
    found = {}
    for name in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


def has_kernel_timer(pid: int) -> bool:
    """Returns whether the process has a POSIX timer, which no jump would move."""
    try:
        return bool(_read(f"/proc/{pid}/timers"))
    except FileNotFoundError:  # a kernel option
        return False


def is_fed_by_pipe(pid: int) -> bool:
    """Returns whether the process's standard input is a pipe or a socket, as a stdio server's is."""
    try:
        return os.readlink(f"/proc/{pid}/fd/0").startswith(("pipe:", "socket:"))
    except FileNotFoundError:
        return False


def _of_each_thread(root: int, name: str) -> list[bytes]:
    """Reads the file of this name in /proc for each thread of the tree."""
    found = []
    for pid in tree(root):
        with contextlib.suppress(OSError):
            found += [_read(f"/proc/{pid}/task/{thread.id}/{name}") for thread in _threads(pid)]
    return found


def scheduled(root: int) -> list[tuple[float, float]]:
    """Returns, for each thread of the tree, the seconds that it has run, and that it was ready with no core free."""
    return [(int(row[0]) / 1e9, int(row[1]) / 1e9) for row in map(bytes.split, _of_each_thread(root, "schedstat"))]


def is_running(root: int) -> bool:
    """Returns whether any thread of the tree is running, ready to run, or waiting for a disk."""
    return any(stat.rpartition(b") ")[2][:1] in b"RD" for stat in _of_each_thread(root, "stat"))
