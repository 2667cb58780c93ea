"""Starts one agent through a fork server, and follows its output and its exit."""

import asyncio
import contextlib
import errno
import json
import os
import select
import signal
import socket
import sys
from pathlib import Path
from typing import Any

import psutil

from tripup.core import limits
from tripup.errors import TripupError
from tripup.sandbox.hooks import fork_server
from tripup.sandbox.process.descriptors import hand_over
from tripup.sandbox.process.interfaces import Launch

_CHUNK = 1 << 16  # bytes


class Output:
    """A pipe that is always read, so that the agent never blocks on it, and kept up to the limit."""

    def __init__(self, echo_to: int | None) -> None:
        self._echo_to = echo_to
        self._fd, self.writer = os.pipe()
        os.set_blocking(self._fd, False)
        self._kept = bytearray()
        self._cut = False
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._fd, self._read)

    def drain(self) -> None:
        """Reads all that the pipe holds at the moment, or as much of it as will be kept or echoed."""
        while (self._echo_to or not self._cut) and self._read():
            pass

    def _read(self) -> bool:
        try:
            data = os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return False
        if self._echo_to:
            _write_whole(self._echo_to, data)
        room = limits.MAX_OUTPUT - len(self._kept)
        self._kept += data[:room]
        self._cut |= len(data) > room
        if not data:
            self._loop.remove_reader(self._fd)
        return bool(data)

    def close(self) -> None:
        self.drain()
        self._loop.remove_reader(self._fd)
        os.close(self._fd)

    def text(self) -> str:
        """Returns the output so far, with a note at the end if it was cut."""
        text = self._kept.decode(errors="replace")
        if self._cut:
            text += f"\n[tripup cut the output at {limits.MAX_OUTPUT // limits.MIB} MiB]\n"
        return text


def _write_whole(fd: int, data: bytes) -> None:
    with contextlib.suppress(OSError):  # nobody reads it any more
        while data:
            try:
                data = data[os.write(fd, data) :]
            except BlockingIOError:
                select.select([], [fd], [])


class Process:
    """An agent and everything that it starts."""

    def __init__(self, launch: Launch, channel: socket.socket) -> None:
        self.pid = 0
        self.code: int | None = None
        self.stdout = Output(echo_to=1 if launch.echo else None)
        self.stderr = Output(echo_to=2 if launch.echo else None)
        self._launch = launch
        self._channel = channel
        self._unread = b""

    def kill(self) -> None:
        """Sends SIGKILL to the agent and all that it started, unless it has ended."""
        if self.code is not None:
            return
        if sys.platform != "linux":  # no fork server adopts those that have left the group
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(self.pid).children(recursive=True):
                    fork_server.kill_group(child.pid)
        fork_server.kill_group(self.pid)

    def terminate(self) -> None:
        """Sends SIGTERM to the command's own process, unless it has ended."""
        if self.code is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)

    def interrupt(self) -> None:
        """Sends SIGINT to the command's process group, unless it has ended."""
        if self.code is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGINT)

    async def wait(self) -> int:
        """Returns the exit code, once the whole tree is gone."""
        if self.code is None:
            self.code = await self.next_report()
        return self.code

    async def next_report(self) -> int:
        """Returns the fork server's next number: the pid, and then the exit code.

        Raises TripupError if the command could not be started, or the fork server has gone.
        """
        while b"\n" not in self._unread:
            data = await asyncio.get_running_loop().sock_recv(self._channel, 256)
            if not data:
                raise TripupError("The process that tripup starts agents from was killed. Run the command again.")
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        word, number = line.split()
        if word == b"errno":
            raise _cannot_start(self._launch, int(number))
        return int(number)

    def close(self) -> None:
        """Stops reading. The fork server kills whatever still runs."""
        asyncio.get_running_loop().remove_reader(self._channel.fileno())
        self._channel.close()
        self.stdout.close()
        self.stderr.close()


def command_order(launch: Launch, env: dict[str, str]) -> dict[str, Any]:
    """Returns the order that makes a fork server execute the launch's command in this environment."""
    return {"command": launch.command, "cwd": str(launch.cwd), "env": env}


async def start(requests: socket.socket, launch: Launch, order: dict[str, Any], folder: Path) -> Process:
    """Asks the fork server at the other end of `requests` for a child. The caller closes the result."""
    sandbox_channels = []
    if launch.sandbox:
        sandbox_channels.append(launch.sandbox.new_channel())
        order = order | {"sandbox": launch.sandbox.plan()}
    order_file = folder / "order.json"
    with open(order_file, "w+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        order_file.unlink()  # the environment holds keys
        file.write(json.dumps(order).encode())
        file.seek(0)
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        process = Process(launch, ours)
        pipes = [process.stdout.writer, process.stderr.writer]
        descriptors = [*(channel.fileno() for channel in sandbox_channels), file.fileno(), *pipes, theirs.fileno()]
        try:
            try:
                await hand_over(requests, descriptors, ours)
            finally:
                for channel in (*sandbox_channels, theirs):
                    channel.close()
                for fd in pipes:
                    os.close(fd)
            process.pid = await process.next_report()  # a dead fork server shows here, as a closed channel
        except BaseException:
            process.close()
            raise
    return process


def _cannot_start(launch: Launch, number: int) -> TripupError:
    """Returns an error that explains why the command failed to start with this errno, and what to do."""
    program = launch.command[0]
    local_path = launch.cwd / program
    if not launch.cwd.is_dir():
        return TripupError(f"The agent's folder, {launch.cwd}, does not exist. Check its path.")
    if number == errno.ENOENT and not local_path.is_file():
        advice = "Check the spelling, activate the agent's environment, or give the program's full path."
        if " " in program:
            advice = "Give the command as separate words, with no quotes around the whole."
        return TripupError(f'Cannot run "{program}": command not found. {advice}')
    if number in (errno.ENOENT, errno.EACCES, errno.ENOEXEC):
        interpreter = {".js": "node", ".mjs": "node", ".sh": "sh"}.get(local_path.suffix, "python")
        return TripupError(
            f'Cannot run "{program}": it is not an executable program. Name its interpreter, as in '
            f'"{interpreter} {program}", or give it a working "#!" line, chmod +x it and run it by its path.'
        )
    return TripupError(f'Cannot run "{program}": {os.strerror(number)}. Check that the command runs by itself.')
