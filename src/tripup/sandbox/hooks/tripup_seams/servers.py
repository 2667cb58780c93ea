"""Puts the shim in front of each stdio server that a Python agent starts, with no change to the agent."""

import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

SHIM = os.path.join(os.path.dirname(__file__), "shim.py")
COPIES = "TRIPUP_MCP_COPIES"  # JSON: the rewritten copy of each --mcp-config file, by its real path
_CLIENTS = ("mcp.", "fastmcp.")  # the modules whose child processes are MCP servers


def wrapped(words: Sequence[str], name: str = "") -> list[str]:
    """Returns the command that runs this server behind the shim. That command needs TRIPUP_URL.

    It never adds a second shim: a command that has one is left alone, and a plain `tripup mcp -- COMMAND` is unwrapped
    first.
    """
    if SHIM in words:
        return list(words)
    for at in range(1, len(words)):
        is_tripup_mcp = words[at] == "mcp" and os.path.basename(words[at - 1]) == "tripup"
        if not is_tripup_mcp or "--" not in words[at:]:
            continue
        end = words.index("--", at)
        server = words[end + 1 :]
        options = []
        for word in words[at + 1 : end]:
            options += word.split("=", 1)
        if server and not options:
            return wrapped(server, name)
        if server and len(options) == 2 and options[0] == "--name":
            return wrapped(server, options[1])
    return [sys.executable, "-I", "-S", SHIM, name, *words]


def address_file(folder: str, pid: int) -> str:
    """Returns the path of the file in which the agent with this pid leaves the URL of its run."""
    return os.path.join(folder, f"address-{pid}")


def install() -> None:
    """Makes MCP clients start their servers behind the shim, and read the rewritten copies of their config files."""
    url = os.environ.get("TRIPUP_URL")
    if not url:
        return
    # From outside, a fork shows the environment of the interpreter that it came from, and so another run's address.
    folder = os.path.dirname(json.loads(os.environ["TRIPUP_HOOK"])["notes"])
    if os.path.isdir(folder):
        with open(address_file(folder, os.getpid()), "w") as file:
            file.write(url)
    after_import = import_module("_tripup.imports").after_import
    replace = import_module("_tripup.patching").replace

    def open_process(real: Callable[..., Any], command: Any, *arguments: Any, **options: Any) -> Any:
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if caller.startswith(_CLIENTS) and not isinstance(command, str | bytes | os.PathLike):
            command = wrapped([os.fsdecode(word) for word in command])
            environment = options.get("env")
            if environment is None:
                environment = os.environ
            options["env"] = {**environment, "TRIPUP_URL": url}
        return real(command, *arguments, **options)

    after_import("anyio", lambda anyio: replace(anyio, "open_process", open_process))
    copies = json.loads(os.environ.get(COPIES, "{}"))
    if copies:

        def open_copy(real: Callable[..., Any], file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
            if isinstance(file, str | os.PathLike) and not set(mode) & set("wax+"):
                file = copies.get(os.path.realpath(file), file)
            return real(file, mode, *arguments, **options)

        for owner in (io, import_module("builtins")):
            replace(owner, "open", open_copy)
