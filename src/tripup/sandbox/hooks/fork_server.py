"""The parent of every agent. It forks on request, and leaves no process behind even if tripup is killed.

Each agent adopts the orphans of its own tree, and the server adopts them when the agent ends. So a child of the
server that is not a running agent is a leftover, wherever it tried to hide.

A request is one byte with four descriptors: a JSON order, standard output, standard error, and a channel. On the
channel go the lines `pid N`, perhaps `errno N`, and `exit N`. The first also acknowledges the descriptors. Closing the
channel kills the agent. An order that names a sandbox comes with one more descriptor, before the others: the socket to
the sandbox's supervisor.
"""

import contextlib
import json
import os
import selectors
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

from .isolation import Isolation

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_MOST_DESCRIPTORS = 5  # in one request
_CANNOT_RUN = 127  # an exit code


def children(pid: int) -> list[int]:
    """Returns the direct children of a process. The list is empty where there is no /proc."""
    found: list[int] = []
    with contextlib.suppress(OSError):
        if not os.path.exists("/proc/thread-self/children"):  # a kernel option
            return [int(name) for name in os.listdir("/proc") if name.isdigit() and _parent(name) == pid]
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", 0) as file:
                found += map(int, file.read().split())
    return found


def _parent(pid: str) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", 0) as file:
            return int(file.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None


def kill_group(leader: int) -> None:
    """Kills a process and its process group, if they still exist."""
    for target in (-leader, leader):  # a new child has no group yet
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)


def remove_tree(folder: str) -> None:
    """Removes a folder even if parts of it are closed to their owner, as an overlay's work folder is."""
    with contextlib.suppress(OSError):
        os.chmod(folder, 0o700)
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                remove_tree(entry.path)
            else:
                os.unlink(entry.path)
        os.rmdir(folder)


def _process_control() -> Callable[[int, int], object]:
    """Returns Linux's `prctl`, or elsewhere a function that does nothing."""
    if sys.platform != "linux":
        return lambda option, value: None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda option, value: prctl(option, ctypes.c_ulong(value), 0, 0, 0)


class ForkServer:
    """Forks an agent for each request, reports its exit, and kills whatever it leaves running."""

    def __init__(
        self, requests: socket.socket, isolation: Isolation | None, clean_up: Callable[[], None] = lambda: None
    ) -> None:
        self._isolation = isolation
        self._clean_up = clean_up
        self._requests = requests
        self._channels: dict[int, int] = {}  # by the agent's pid
        self._prctl = _process_control()
        self._selector = selectors.DefaultSelector()
        self._signal_reader, self._signal_writer = socket.socketpair()

    def serve(self) -> tuple[dict[str, Any], int]:
        """Serves requests until tripup hangs up. Returns only in a new child, with its order and its channel."""
        self._prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self._signal_writer.setblocking(False)
        signal.set_wakeup_fd(self._signal_writer.fileno(), warn_on_full_buffer=False)
        handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        for source in (self._requests, self._signal_reader):
            self._selector.register(source, selectors.EVENT_READ)
        while True:
            key, _ = self._selector.select()[0]  # one at a time, since each may close another's descriptor
            if key.fileobj is self._signal_reader:
                self._signal_reader.recv(4096)
                self._reap()
            elif key.fileobj is not self._requests:  # tripup has closed an agent's channel
                self._selector.unregister(key.fd)
                kill_group(key.data)
            else:
                fds = self._fork()
                if fds:
                    signal.set_wakeup_fd(-1)
                    signal.signal(signal.SIGCHLD, handler)
                    return self._become_agent(fds)

    def _fork(self) -> list[int] | None:
        """Reads one request and forks. Returns the request's descriptors in the child, and None in the server."""
        try:
            _, fds, _, _ = socket.recv_fds(self._requests, 1, _MOST_DESCRIPTORS)
        except ConnectionError:
            fds = []
        if not fds:
            self._shut_down()
        channel = fds[-1]
        try:
            pid = os.fork()
        except OSError as error:
            _report(channel, "errno", error.errno or 0)
            os.close(channel)
        else:
            if pid == 0:
                return fds
            self._channels[pid] = channel
            self._selector.register(channel, selectors.EVENT_READ, pid)
        for fd in fds[:-1]:
            os.close(fd)
        return None

    def _become_agent(self, fds: list[int]) -> tuple[dict[str, Any], int]:
        """Gives a new child its own session, output and sandbox, and closes all that is the server's."""
        *supervisor_fds, order_file, stdout, stderr, channel = fds
        os.setsid()
        self._prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for resource in (self._selector, self._requests, self._signal_reader, self._signal_writer):
            resource.close()
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        for fd in (stdout, stderr, *self._channels.values()):
            os.close(fd)
        os.set_inheritable(channel, False)
        _report(channel, "pid", os.getpid())
        with open(order_file, "rb") as file:
            order = json.load(file)
        for fd in supervisor_fds:
            assert self._isolation
            with socket.socket(fileno=fd) as connection:
                self._isolation.enter(order["sandbox"], connection)
        return order, channel

    def _reap(self) -> None:
        """Reports the exit of each agent that has ended, once its whole tree is gone."""
        for pid in list(self._channels):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if not ended:
                continue
            channel = self._channels.pop(pid)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            self._kill_leftovers()
            _report(channel, "exit", os.waitstatus_to_exitcode(status))
            with contextlib.suppress(KeyError):
                self._selector.unregister(channel)
            os.close(channel)

    def _kill_leftovers(self) -> None:
        spared = set(self._channels)
        while leftovers := set(children(os.getpid())) - spared:  # each death may hand over more
            for pid in leftovers:
                try:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
                except OSError:  # it runs as another user
                    spared.add(pid)

    def _shut_down(self) -> None:
        for pid in self._channels:
            kill_group(pid)
        self._channels.clear()
        self._kill_leftovers()
        self._clean_up()
        os._exit(0)


def _report(channel: int, word: str, number: int) -> None:
    with contextlib.suppress(OSError):  # tripup has stopped listening
        os.write(channel, f"{word} {number}\n".encode())


def start_commands(requests: str, *folders: str) -> None:
    """Runs a fork server whose children execute commands. When tripup has gone, it removes these folders."""

    def clean_up() -> None:
        for folder in folders:
            remove_tree(folder)

    connection = socket.socket(fileno=int(requests))
    isolation = Isolation() if sys.platform == "linux" else None
    server = ForkServer(connection, isolation, clean_up)
    order, channel = server.serve()
    try:
        # Python ignores the first two, a shell's background job the third, and exec would pass that on.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        os.chdir(order["cwd"])
        os.execvpe(order["command"][0], order["command"], order["env"])
    except OSError as error:
        _report(channel, "errno", error.errno or 0)
    os._exit(_CANNOT_RUN)
