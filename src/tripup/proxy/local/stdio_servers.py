"""Finds the stdio MCP servers that an agent in any language starts, by what it first says to a child."""

import json
import os
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from tripup.proxy.local.command_lines import SHELLS, CommandLine
from tripup.proxy.mcp.servers import label_of
from tripup.proxy.processes import is_mcp_server
from tripup.sandbox import kernel, programs
from tripup.sandbox.hooks import mcp_probe
from tripup.sandbox.hooks.tripup_seams.servers import SHIM, wrapped


class StdioServers:
    """Runs `mcp_probe` in place of each child of one run that may be an MCP server."""

    def __init__(self, known: Collection[str] | None) -> None:
        """`known` labels the servers that the baseline started, and no other child is probed. With None, all are."""
        self.found: set[str] = set()  # labels
        self._known = known
        self._labels: dict[int, str] = {}  # of the processes that were probed, by pid

    @property
    def is_needed(self) -> bool:
        return self._known is None or bool(self._known)

    def answer(self, system_call: kernel.SystemCall, root: int, url: str, folder: Path) -> bool:
        """Answers an `execve` that leads to the probe, and returns whether it did. `url` is the run's TRIPUP_URL."""
        process = system_call.process
        line = CommandLine(system_call.absolute(system_call.path(0)), system_call.words(1))
        if process in self._labels:
            if mcp_probe.__file__ in line.words:
                system_call.proceed()
                return True
            if SHIM in line.words:
                self.found.add(self._labels[process])
            return False
        if process == root or line.is_part_of_the_agent or not _is_talked_to(system_call, line):
            return False
        command = [line.path, *line.words[1:]]
        label = label_of(command)
        is_candidate = self._known is None or label in self._known
        if not is_candidate or is_mcp_server(process, root):
            return False

        self._labels[process] = label
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
            json.dump({"program": line.path, "words": line.words, "shim": wrapped(command), "url": url}, file)
        programs.run_instead(system_call, [sys.executable, "-IS", mcp_probe.__file__, file.name])
        return True


def _is_talked_to(system_call: kernel.SystemCall, line: CommandLine) -> bool:
    """Returns whether a program is being started with pipes of its own for both input and output."""
    process = system_call.process
    if not os.access(system_call.reach(line.path), os.X_OK):
        return False
    if os.path.basename(os.readlink(f"/proc/{process}/exe")) in SHELLS:  # its pipes lead to the next command
        return False
    ends = [_opened(process, descriptor) for descriptor in (0, 1)]
    is_inherited = ends[0] == _opened(kernel.parent_of(process), 0)
    return not is_inherited and all(end.startswith(("pipe:", "socket:")) for end in ends)


def _opened(process: int, descriptor: int) -> str:
    """Returns what a descriptor leads to, or "" if it is closed."""
    try:
        return os.readlink(f"/proc/{process}/fd/{descriptor}")
    except FileNotFoundError:
        return ""
