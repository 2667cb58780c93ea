"""Finds which of the command's processes holds a local port."""

import os
import re
from contextlib import suppress

import psutil

from tripup.sandbox.process import threads

_SCRIPT = re.compile(r"\S+\.(py|[cm]?js|ts|rb|jar)")


def _holder(root: int, port: int, only_children: bool) -> psutil.Process | None:
    """Returns the process that holds a TCP port, among `root` and its descendants."""
    with suppress(psutil.Error, OSError):
        command = psutil.Process(root)
        if threads.VISIBLE:
            candidates = [psutil.Process(pid) for pid in set(threads.tree(root)) - {root}]
        else:
            candidates = command.children(recursive=True)  # slow, since it reads every process on the machine
        if not only_children:
            candidates.append(command)
        for process in candidates:
            with suppress(psutil.Error):
                if any(link.laddr and link.laddr.port == port for link in process.net_connections("tcp")):
                    return process
    return None


def is_own_port(root: int, port: int) -> bool:
    """Returns whether the process `root`, or one of its descendants, holds the port."""
    return _holder(root, port, only_children=False) is not None


def is_mcp_server(pid: int, root: int) -> bool:
    """Returns whether the process descends from the shim that stands in front of a local MCP server."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        while process.pid != root:
            parent = process.parent()
            if parent is None:
                break
            if any(word.endswith("tripup_seams/shim.py") for word in parent.cmdline()):
                return True
            process = parent
    return False


def script_at(root: int, port: int) -> str | None:
    """Returns what the child that holds the port is running. None for the command's own process, or a fork of it."""
    with suppress(psutil.Error):
        process = _holder(root, port, only_children=True)
        if process is None:
            return None
        words = process.cmdline()
        if not words or words == psutil.Process(root).cmdline():
            return None
        return os.path.basename(_program_in(words))
    return None


def _program_in(words: list[str]) -> str:
    """Returns the module that a command line runs, or else its script, or else its first word."""
    if "-m" in words[:-1]:
        return words[words.index("-m") + 1]
    for word in words:
        if _SCRIPT.fullmatch(word):
            return os.path.splitext(word)[0]
    return words[0]
