"""Which of the command's processes holds a local port."""

import os
import re
from contextlib import suppress

import psutil

from tripup.sandbox.process import threads

_SCRIPT = re.compile(r"\S+\.(py|[cm]?js|ts|rb|jar)")


def _holder(root: int, port: int, only_children: bool) -> psutil.Process | None:
    with suppress(psutil.Error, OSError):
        first = psutil.Process(root)
        # psutil finds children by reading every process on the machine.
        children = map(psutil.Process, set(threads.tree(root)) - {root}) if threads.VISIBLE else first.children(True)
        for process in (*children, *([] if only_children else [first])):
            with suppress(psutil.Error):
                if any(link.laddr and link.laddr.port == port for link in process.net_connections("tcp")):
                    return process
    return None


def is_own_port(root: int, port: int) -> bool:
    return _holder(root, port, only_children=False) is not None


def is_mcp_server(pid: int, root: int) -> bool:
    """Whether the process was started, at any remove, by the shim that stands in front of a local MCP server."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        while process.pid != root and (parent := process.parent()):
            if any(word.endswith("tripup_seams/shim.py") for word in parent.cmdline()):
                return True
            process = parent
    return False


def script_at(root: int, port: int) -> str | None:
    """What the child that holds the port is running. None for the command's own process, and for a fork of it."""
    with suppress(psutil.Error):
        if (process := _holder(root, port, only_children=True)) is None:
            return None
        words = process.cmdline()
        if not words or words == psutil.Process(root).cmdline():
            return None
        module = words[words.index("-m") + 1 :][:1] if "-m" in words else []
        named = [*module, *(os.path.splitext(word)[0] for word in words if _SCRIPT.fullmatch(word)), words[0]]
        return os.path.basename(named[0])
    return None
