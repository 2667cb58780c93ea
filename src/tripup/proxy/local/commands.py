"""Sees the commands that the agent runs, and carries out the faults that hit them."""

import asyncio
import contextlib
import errno
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from tripup.core.calls import Call, Seam
from tripup.faults.local_actions import Misbehave, NotInstalled
from tripup.proxy.local.calls import LocalCalls
from tripup.proxy.local.command_lines import SHELLS, CommandLine
from tripup.sandbox import kernel, programs
from tripup.sandbox.hooks import faulty_command

_LONGEST_TIMEOUT = 660  # seconds; a build may fairly be given ten minutes


class _Role(Enum):
    """What a process that the agent started is there for."""

    COMMAND = auto()  # whatever it starts is a part of it
    SESSION = auto()  # a shell that runs commands for the agent
    SCRIPT_WRAPPER = auto()  # such as `timeout`, in a shell's script
    EARLY = auto()  # started before the model's first reply: the agent under its launcher, or a helper of the agent


@dataclass(frozen=True)
class _Started:
    role: _Role
    call: Call | None = None
    by_the_agent: bool = False  # and not by a shell or a helper


class Commands:
    """Follows the processes of one run, and answers each `execve`."""

    def __init__(self, calls: LocalCalls, folder: Path, may_extend_deadline: bool) -> None:
        self.agents: set[int] = set()  # the processes that have called the proxy
        self.root = 0  # the process that tripup started last
        self._calls = calls
        self._folder = folder
        self._may_extend_deadline = may_extend_deadline
        self._started: dict[int, _Started] = {}  # by pid
        self._not_found: dict[int, str] = {}  # by pid: a missing program, which it may look for in more folders
        self._hanging: dict[int, Call] = {}  # by the descriptor of each one's process
        self._abandoned: list[Call] = []  # that left a child which holds their output open

    def answer(self, system_call: kernel.SystemCall) -> None:
        """Answers an `execve`."""
        process = system_call.process
        path = system_call.absolute(system_call.path(0))
        lineage = list(self._lineage(process))
        is_inside = any(started.role is _Role.COMMAND for started in lineage)
        if process == self.root or is_inside or not os.access(system_call.reach(path), os.X_OK):
            return system_call.proceed()
        line = CommandLine(path, system_call.words(1))
        if self._not_found.get(process) == line.program:
            return system_call.finish(errno.ENOENT)

        caller = os.path.basename(os.readlink(f"/proc/{system_call.thread}/exe"))
        by_a_shell = caller in SHELLS or any(started.role is _Role.SCRIPT_WRAPPER for started in lineage[:1])
        if line.is_part_of_the_agent:
            self._started[process] = _Started(_Role.COMMAND)
        elif line.is_session:
            self._started[process] = _Started(_Role.SESSION)
        elif not line.is_wrapper:
            return self._run(system_call, line, by_a_shell, by_a_helper=self._is_helper(process))
        elif by_a_shell:
            self._started[process] = _Started(_Role.SCRIPT_WRAPPER)
        return system_call.proceed()

    def is_outside_the_agent(self, process: int) -> bool:
        """Returns whether a process is a command or a shell that the agent runs, or a part of one."""
        return any(started.role in (_Role.COMMAND, _Role.SESSION) for started in self._lineage(process))

    def note_change(self, process: int) -> None:
        """Notes that a process has changed a file of the job, which shows its command to be a part of the job."""
        for started in self._lineage(process):
            if started.role is _Role.COMMAND and started.call:
                started.call.write = True
                started.call.aside &= not started.by_the_agent

    def close(self) -> None:
        """Stops waiting for the commands that still hang."""
        for handle in list(self._hanging):
            self._hang_ended(handle)
        session = self._calls.session
        for call in self._abandoned:
            if call.step == len(session.calls):  # the agent did nothing more, and so may have been waiting for it
                call.ended = session.clock.now()

    def _ancestors(self, process: int) -> Iterator[int]:
        """Yields a process and its ancestors, up to but not including the one that tripup started."""
        while process not in (self.root, 0, 1):
            yield process
            process = kernel.parent_of(process)

    def _lineage(self, process: int) -> Iterator[_Started]:
        return (self._started[one] for one in self._ancestors(process) if one in self._started)

    def _is_helper(self, process: int) -> bool:
        """Returns whether a process belongs to a program that the agent started early on, such as a browser."""
        for one in self._ancestors(process):
            if one in self.agents:
                return False
            if one in self._started and self._started[one].role is _Role.EARLY:
                return True
        return False

    def _run(self, system_call: kernel.SystemCall, line: CommandLine, by_a_shell: bool, by_a_helper: bool) -> None:
        """Counts a command, and lets it run or has a fault hit it."""
        process = system_call.process
        reply = self._calls.reply
        role = _Role.COMMAND if reply else _Role.EARLY
        by_the_model = reply is not None and line.was_written_in(reply)
        is_plumbing = line.is_probe or (by_a_shell and line.is_script_tool)
        if is_plumbing and not by_the_model:
            self._started[process] = _Started(role)
            return system_call.proceed()

        through = "exec"
        if line.script is not None:
            through = "shell"
        elif by_a_shell:
            through = "session"
        arguments = {"command": line.text, "by": "model" if by_the_model else "agent", "through": through}
        call = self._calls.new(Seam.COMMAND, f"command:{line.name}", arguments)
        by_the_agent = not (by_a_shell or by_a_helper)
        is_for_a_tool = by_the_agent and bool(call.tool)
        call.aside = not (by_the_model or is_for_a_tool or (reply and line.carries_a_value_of(reply)))
        armed = self._calls.count(call)
        action = self._calls.fire(armed, call, (Misbehave, NotInstalled)) if armed else None
        if isinstance(action, NotInstalled):
            self._not_found[process] = line.program
            self._calls.ended(call, os.strerror(errno.ENOENT))
            return system_call.finish(errno.ENOENT)
        self._started[process] = _Started(role, call, by_the_agent)
        if isinstance(action, Misbehave):
            self._started[process] = _Started(_Role.COMMAND, call)
            return self._stand_in(system_call, line, call, action)
        self._calls.went_through(call)
        return system_call.proceed()

    def _stand_in(self, system_call: kernel.SystemCall, line: CommandLine, call: Call, action: Misbehave) -> None:
        """Runs tripup's own program in place of the command."""
        session = self._calls.session
        order = {"program": line.path, "words": line.words, "then": action.then, "code": action.code}
        order |= {"child": action.child, "stdout": action.stdout.hex(), "stderr": action.stderr.hex()}
        try:
            with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:
                json.dump(order, file)
            if action.then in ("exit", "die"):
                _close_input(system_call)
            if action.then == "hang":
                self._follow(system_call.process, call)
            programs.run_instead(system_call, [sys.executable, "-IS", faulty_command.__file__, file.name])
        except OSError as error:
            session.give_up(f"{call.fault} could not be carried out: {error.filename}: {error.strerror}")
            raise
        if action.child:
            self._abandoned.append(call)
        if self._may_extend_deadline and (action.then == "hang" or action.child):
            session.clock.extend_deadline(_LONGEST_TIMEOUT)
        self._calls.ended(call, _result_of(action), failed=action.then != "run")

    def _follow(self, process: int, call: Call) -> None:
        """Notes when a command that hangs is ended."""
        handle = kernel.open_process(process)
        self._hanging[handle] = call
        asyncio.get_running_loop().add_reader(handle, self._hang_ended, handle)

    def _hang_ended(self, handle: int) -> None:
        self._hanging.pop(handle).ended = self._calls.session.clock.now()
        asyncio.get_running_loop().remove_reader(handle)
        os.close(handle)


def _close_input(system_call: kernel.SystemCall) -> None:
    """Closes a command's input before it starts, so that the agent's write gets EPIPE however short it is."""
    with contextlib.suppress(OSError), open(os.devnull, "rb") as nothing:  # older kernels cannot
        system_call.put_descriptor(nothing.fileno(), 0)


def _result_of(action: Misbehave) -> str | None:
    """Returns what the agent got from a stand-in, in words for the timeline."""
    printed = (action.stdout + action.stderr).decode(errors="backslashreplace").strip()
    if action.then == "exit":
        return f"exit {action.code}: {printed}"
    if action.then == "die":
        return "killed by SIGKILL"
    if action.then == "run":
        return f"its own output, after {printed}" if printed else "its own output, which was never closed"
    return None
