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


class WarmUpError(Exception):
    """Says why the agent has to run cold."""


class Zygote:
    def __init__(
        self, launch: Launch, program_length: int, folders: hook_setup.RunFolders, notes: hook_setup.AuditLog
    ) -> None:
        """The notes are those of a cold run of the same launch."""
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
        self._steps = self._own_steps(launch, notes)
        self._notes = notes
        self.stdout = self.stderr = ""  # what the libraries printed at import, as they would in every cold run

    def _own_steps(self, launch: Launch, notes: hook_setup.AuditLog) -> list[list[str]]:
        return [
            [name, *(_with_ports(value, launch.ports, self._launch.ports) for value in values)]
            for name, *values in notes.steps
        ]

    def covers(self, launch: Launch, notes: hook_setup.AuditLog) -> bool:
        """Whether it is as good as a new one would be, for another scenario of the same program."""
        ours, theirs = ({tuple(step) for step in steps} for steps in (self._steps, self._own_steps(launch, notes)))
        same_variables = all(len(step) == 1 for step in ours ^ theirs)
        return self.suits(launch) and same_variables and len(theirs - ours) <= _FEW_MODULES * len(ours)

    async def start(self, keeper: socket.socket) -> None:
        left_out: list[str] = []
        while "trouble" in (answer := await self._try(keeper, left_out)):
            left_out.append(answer["package"])
            if len(left_out) > _MOST_LEFT_OUT or not answer["package"]:
                culprit = answer["package"] or "a library"
                raise WarmUpError(f"importing {culprit} {answer['trouble']}, which a fork cannot inherit.")
        if answer["arguments"] != self._launch.command[len(self._program) :]:
            raise WarmUpError("the command does more than start one Python program.")
        self._variables_read = set(answer["variables"])
        if (printed := self._notes.printed) is not None:  # the user's code may silence a warning before it imports
            self.stdout, self.stderr = (
                "".join(line for line in text.splitlines(keepends=True) if line in printed)
                for text in (self.stdout, self.stderr)
            )

    async def _try(self, keeper: socket.socket, left_out: list[str]) -> dict[str, Any]:
        address, plan = self._folders.line, self._folders.run / "plan"
        address.unlink(missing_ok=True)
        work: dict[str, Any] = {"steps": self._steps, "lazy_work": self._notes.lazy_work, "left_out": left_out}
        sandbox = self._sandbox.plan() if self._sandbox else None
        work["sandbox"] = sandbox if sandbox and sandbox["overlays"] else None
        plan.write_text(json.dumps({"address": str(address), "ports": self._launch.ports, **work}))
        with socket.create_server(str(address), family=socket.AF_UNIX) as listener:
            listener.setblocking(False)
            order = agent_process.command_order(self._launch, self._env | {"TRIPUP_ZYGOTE": str(plan)})
            self._process = await agent_process.start(keeper, self._launch, order, self._folders.run)
            self._resources.callback(self._process.close)
            answer, ended = asyncio.create_task(self._answer(listener)), asyncio.create_task(self._process.wait())
            try:
                await asyncio.wait([answer, ended], timeout=_LONGEST_WARM_UP, return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait([answer], timeout=0.2)  # its last words may still be on their way
            finally:
                answer.cancel()
                ended.cancel()
                plan.unlink()  # it may hold keys
                await asyncio.wait([answer, ended])
        for output in (self._process.stdout, self._process.stderr):
            output.drain()
        self.stdout, self.stderr = self._process.stdout.text(), self._process.stderr.text()
        if answer.cancelled() or not answer.result():
            last_words = self.stderr.strip().rpartition("\n")[2][:200]
            raise WarmUpError(f"the agent's libraries could not be imported ahead of time. {last_words}".strip())
        return answer.result()

    async def _answer(self, listener: socket.socket) -> dict[str, Any]:
        loop = asyncio.get_running_loop()
        self._requests = self._resources.enter_context((await loop.sock_accept(listener))[0])
        text = b""
        while not text.endswith(b"\n"):
            if not (data := await loop.sock_recv(self._requests, 1 << 16)):
                return {}
            text += data
        self._requests.setblocking(True)
        return dict(json.loads(text))

    def suits(self, launch: Launch) -> bool:
        """Whether a fork would behave as this launch would from cold."""
        ours = self._launch
        if (launch.cwd, launch.command[: len(self._program)]) != (ours.cwd, self._program):
            return False
        return len(launch.ports) == len(ours.ports) and all(
            name in launch.env and _with_ports(launch.env[name], launch.ports, ours.ports) == ours.env.get(name)
            for name in launch.env.keys() | ours.env.keys()
            if name.startswith(_READ_BY_THE_INTERPRETER)
            or (name in self._variables_read and not _is_tripups(name, launch))
        )

    @contextlib.asynccontextmanager
    async def fork(
        self, launch: Launch, env: dict[str, str], folder: Path
    ) -> AsyncIterator[agent_process.Process | None]:
        """None if the zygote has been killed, perhaps for its memory."""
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
        self._resources.close()


def _is_tripups(name: str, launch: Launch) -> bool:
    """These differ in every run, and count as read whenever a library copies the whole environment."""
    return name.startswith("TRIPUP_") or (name == "PORT" and launch.serves is not None)


def _with_ports(text: str, old: tuple[int, ...], new: tuple[int, ...]) -> str:
    swaps = {str(before): str(after) for before, after in zip(old, new, strict=False)}
    return re.sub(r"(?<![\w.-])\d+(?![\w-])", lambda number: swaps.get(number[0], number[0]), text)
