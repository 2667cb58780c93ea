"""Refuses a Python agent's own connections, for a run that must not write and has no sandbox to stop them."""

import errno
import os
import socket
import sys
from typing import Any

from .audit_log import LOOPBACK

VARIABLE = "TRIPUP_REFUSE_CONNECTIONS"


def install(ports: list[int], folders: list[str]) -> None:
    """Makes each `connect` fail, unless it is to these ports or folders of tripup's, or to the agent itself."""
    own_folders = tuple(os.path.join(folder, "") for folder in folders)
    listening: list[Any] = []

    def is_allowed(address: Any) -> bool:
        if not isinstance(address, tuple):
            return os.fsdecode(address).startswith(own_folders)
        own_ports = [own.getsockname()[1] for own in listening if own.fileno() >= 0]
        return address[0] in LOOPBACK and address[1] in (*ports, *own_ports)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.bind" and isinstance(arguments[1], tuple):
            listening.append(arguments[0])
        elif event == "socket.connect" and arguments[0].type == socket.SOCK_STREAM and not is_allowed(arguments[1]):
            raise ConnectionRefusedError(errno.ECONNREFUSED, "tripup cannot contain this connection, and refused it")

    sys.addaudithook(audit)
