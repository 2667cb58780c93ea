"""tripup's end of a warm interpreter. `sandbox/hooks/zygote.py` is the other."""

import asyncio
import contextlib
import dataclasses
import json
import re
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from tripup.errors import TripupError
from tripup.sandbox.process import agent_process, hook_setup
from tripup.sandbox.process.interfaces import Launch

_LONGEST_WARM_UP = 300.0  # seconds; the baseline got through the same imports
_MOST_LEFT_OUT = 3  # each costs another warm-up
_FEW_MODULES = 0.05  # of those loaded; each fork may as well import so few itself
_READ_BY_THE_INTERPRETER = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "UV_", "VIRTUAL_ENV", "PATH", "PYENV_")
_LAST_OUTPUT_WAIT = 0.2  # seconds
_LONGEST_ERROR = 200  # characters


class WarmUpError(Exception):
    """A zygote could not be started. The message says why the agent has to run cold."""


class Zygote:
    """An interpreter that has imported one program's libraries, and from which its runs are forked."""

    def __init__(
        self, launch: Launch, program_length: int, folders: hook_setup.RunFolders, log: hook_setup.AuditLog
    ) -> None:
        """Plans the warm-up from the audit log of a cold run of the same launch. `start` carries it out."""
        self.forks = 0  # that are running
        self._program = launch.command[:program_length]
        self._folders = folders
        self._resources = contextlib.ExitStack()
        self._variables_read: set[str] = set()
        # Ports of its own, which no trial or server can be given while it lives.
        reserved = [self._resources.enter_context(socket.socket()) for _ in launch.ports]
        for holder in reserved:
            holder.bind(("127.0.0.1", 0))
        ports = tuple(holder.getsockname()[1] for holder in reserved)
        env = {name: _with_ports(value, launch.ports, ports) for name, value in launch.env.items()}
        # It enters the sandbox's overlays only while it imports, and each fork then enters a sandbox of its own.
        self._sandbox = launch.sandbox
        self._launch = dataclasses.replace(launch, env=env, ports=ports, seed=None, fast=True, echo=False, sandbox=None)
        self._env = hook_setup.environment(self._launch, folders, virtual=False)
        self._steps = self._own_steps(launch, log)
        self._log = log
        self.stdout = self.stderr = ""  # what the libraries printed at import, as they would in every cold run

    def _own_steps(self, launch: Launch, log: hook_setup.AuditLog) -> list[list[str]]:
        """Returns the log's imports and variables, with the zygote's ports in place of the launch's."""
        steps = []
        for name, *values in log.steps:
            own_values = [_with_ports(value, launch.ports, self._launch.ports) for value in values]
            steps.append([name, *own_values])
        return steps

    def covers(self, launch: Launch, log: hook_setup.AuditLog) -> bool:
        """Returns whether it is as good as a new one would be, for another scenario of the same program."""
        ours = {tuple(step) for step in self._steps}
        theirs = {tuple(step) for step in self._own_steps(launch, log)}
        same_variables = all(len(step) == 1 for step in ours ^ theirs)
        return self.suits(launch) and same_variables and len(theirs - ours) <= _FEW_MODULES * len(ours)

    async def start(self, fork_server: socket.socket) -> None:
        """Starts the interpreter, leaving out a few packages if a fork could not inherit them.

        Raises WarmUpError if the agent has to run cold.
        """
        left_out: list[str] = []
        answer = await self._warm_up(fork_server, left_out)
        while "reason" in answer:
            left_out.append(answer["package"])
            if len(left_out) > _MOST_LEFT_OUT or not answer["package"]:
                culprit = answer["package"] or "a library"
                raise WarmUpError(
                    f"importing {culprit} {answer['reason']}, so tripup cannot load it once and reuse the process. "
                    "Trials still work, but they start more slowly."
                )
            answer = await self._warm_up(fork_server, left_out)
        if answer["arguments"] != self._launch.command[len(self._program) :]:
            raise WarmUpError("the command does more than start one Python program.")
        self._variables_read = set(answer["variables"])
        printed = self._log.printed
        if printed is not None:  # the user's code may silence a warning before it imports
            self.stdout = _lines_also_in(printed, self.stdout)
            self.stderr = _lines_also_in(printed, self.stderr)

    async def _warm_up(self, fork_server: socket.socket, left_out: list[str]) -> dict[str, Any]:
        """Starts one interpreter, and returns its answer: that it is ready, or which package is unforkable and why."""
        address = self._folders.socket
        plan = self._folders.run / "plan"
        address.unlink(missing_ok=True)
        work: dict[str, Any] = {"steps": self._steps, "lazy_work": self._log.lazy_work, "left_out": left_out}
        sandbox = self._sandbox.plan() if self._sandbox else None
        work["sandbox"] = sandbox if sandbox and sandbox["overlays"] else None
        plan.write_text(json.dumps({"address": str(address), "ports": self._launch.ports, **work}))
        with socket.create_server(str(address), family=socket.AF_UNIX) as listener:
            listener.setblocking(False)
            order = agent_process.command_order(self._launch, self._env | {"TRIPUP_ZYGOTE": str(plan)})
            self._process = await agent_process.start(fork_server, self._launch, order, self._folders.run)
            self._resources.callback(self._process.close)
            answer = asyncio.create_task(self._read_answer(listener))
            ended = asyncio.create_task(self._process.wait())
            try:
                await asyncio.wait([answer, ended], timeout=_LONGEST_WARM_UP, return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait([answer], timeout=_LAST_OUTPUT_WAIT)  # its last words may still be on their way
            finally:
                answer.cancel()
                ended.cancel()
                plan.unlink()  # it may hold keys
                await asyncio.wait([answer, ended])
        for output in (self._process.stdout, self._process.stderr):
            output.drain()
        self.stdout = self._process.stdout.text()
        self.stderr = self._process.stderr.text()
        if answer.cancelled() or not answer.result():
            last_line = self.stderr.strip().rpartition("\n")[2][:_LONGEST_ERROR]
            raise WarmUpError(f"the agent's libraries could not be imported ahead of time. {last_line}".strip())
        return answer.result()

    async def _read_answer(self, listener: socket.socket) -> dict[str, Any]:
        loop = asyncio.get_running_loop()
        connection, _ = await loop.sock_accept(listener)
        self._requests = self._resources.enter_context(connection)
        text = b""
        while not text.endswith(b"\n"):
            data = await loop.sock_recv(self._requests, 1 << 16)
            if not data:
                return {}
            text += data
        self._requests.setblocking(True)
        return dict(json.loads(text))

    def suits(self, launch: Launch) -> bool:
        """Returns whether a fork would behave as this launch would from cold."""
        ours = self._launch
        if (launch.cwd, launch.command[: len(self._program)]) != (ours.cwd, self._program):
            return False
        if len(launch.ports) != len(ours.ports):
            return False
        for name in launch.env.keys() | ours.env.keys():
            if not self._depends_on(name, launch):
                continue
            if name not in launch.env or _with_ports(launch.env[name], launch.ports, ours.ports) != ours.env.get(name):
                return False
        return True

    def _depends_on(self, name: str, launch: Launch) -> bool:
        """Returns whether the warm-up could have gone otherwise with another value of this variable."""
        if name.startswith(_READ_BY_THE_INTERPRETER):
            return True
        return name in self._variables_read and not _is_set_by_tripup(name, launch)

    @contextlib.asynccontextmanager
    async def fork(
        self, launch: Launch, env: dict[str, str], folder: Path
    ) -> AsyncIterator[agent_process.Process | None]:
        """Forks one run of the agent. Gives None if the zygote has been killed, perhaps for its memory."""
        names = env.keys() | self._env.keys()
        changes = {name: env.get(name) for name in names if env.get(name) != self._env.get(name)}
        order = {"arguments": launch.command[len(self._program) :], "env": changes, "ports": launch.ports}
        fork = None
        self.forks += 1
        try:
            with contextlib.suppress(TripupError):
                fork = await agent_process.start(self._requests, launch, order, folder)
            yield fork
        finally:
            self.forks -= 1

    def close(self) -> None:
        """Ends the interpreter, and frees its ports."""
        self._resources.close()


def _lines_also_in(other: str, text: str) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if line in other)


def _is_set_by_tripup(name: str, launch: Launch) -> bool:
    """Returns whether tripup sets this variable anew for each run.

    Such variables count as read whenever a library copies the whole environment, and must not rule out a fork.
    """
    return name.startswith("TRIPUP_") or (name == "PORT" and launch.serves is not None)


def _with_ports(text: str, old: tuple[int, ...], new: tuple[int, ...]) -> str:
    """Returns the text with each of the old port numbers replaced by the new one at the same index."""
    swaps = {str(before): str(after) for before, after in zip(old, new, strict=False)}
    return re.sub(r"(?<![\w.-])\d+(?![\w-])", lambda number: swaps.get(number[0], number[0]), text)
