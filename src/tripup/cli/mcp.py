"""`tripup mcp -- SERVER...` wraps a stdio MCP server.

During a run it becomes the shim, which passes the server's traffic through tripup. At any other time it becomes the
server itself.
"""

import argparse
import os
import signal
from typing import NoReturn

from tripup.cli.arguments import add_command
from tripup.errors import TripupError
from tripup.proxy.mcp.discovery import find_run
from tripup.sandbox.hooks.tripup_seams.servers import wrapped
from tripup.sandbox.hooks.tripup_seams.shim import given_environment


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup mcp`."""
    parser.usage = "tripup mcp [--name NAME] -- SERVER..."
    parser.add_argument("--name", default="", help="for targets, as in mcp:NAME (default: the server's own)")
    add_command(parser, "the command that starts the server, after --", "SERVER")


def execute(args: argparse.Namespace) -> int:
    """Starts the server in place of this process."""
    if not args.command or not args.command[0]:
        raise TripupError("no server was given. Put its command after --, as in: tripup mcp -- mcp-server-git")
    exec_server(args.command, args.name, find_run())


def exec_server(command: list[str], name: str, run_url: str | None) -> NoReturn:
    """Replaces this process with an MCP server, which is put behind the shim if there is a `run_url`."""
    environment = given_environment()
    if run_url:
        command = wrapped(command, name)
        environment["TRIPUP_URL"] = run_url
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise TripupError(
            f"cannot start the MCP server {command[0]}: {error.strerror}. Check the command after --."
        ) from None
