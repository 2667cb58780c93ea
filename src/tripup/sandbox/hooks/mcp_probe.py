"""Runs in place of a child that the agent talks to over pipes, and becomes the MCP shim if the agent speaks MCP to it.

Otherwise it becomes the child, whose input it has left unread. Its one argument is a file with its order.
"""

import contextlib
import ctypes
import glob
import json
import os
import re
import select
import signal
import socket
import stat
import sys
import time
from typing import Any, NoReturn

# The first request of a session, or of a stateless client. Protocols that look alike have no dated version.
_MCP_REQUEST = re.compile(rb'\s*\{[^\n]*protocolVersion"\s*:\s*"\d{4}-\d\d-\d\d"')
_MOST_BYTES = 1 << 16
_STEP = 0.01  # seconds
_QUIET_STEPS = 10  # after the agent has slept through so many in a row, it is not about to speak
_LONGEST_WAIT = 2  # seconds
_CANNOT_RUN = 127  # an exit code


def _parent_is_working() -> bool:
    for path in glob.glob(f"/proc/{os.getppid()}/task/*/stat"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if file.read().rpartition(b") ")[2].startswith((b"R", b"D")):
                return True
    return False


def _wait_for_input() -> bool:
    """Returns whether the agent speaks first. A client sends its first request as soon as its server has started."""
    deadline = time.monotonic() + _LONGEST_WAIT
    quiet = 0
    while not select.select([0], [], [], _STEP)[0]:
        quiet = 0 if _parent_is_working() else quiet + 1
        if quiet >= _QUIET_STEPS or time.monotonic() > deadline:
            return False
    return True


def _peek() -> bytes:
    """Returns the input that is waiting, and leaves it unread."""
    if stat.S_ISSOCK(os.fstat(0).st_mode):
        with socket.socket(fileno=os.dup(0)) as connection:
            return connection.recv(_MOST_BYTES, socket.MSG_PEEK)
    reader, writer = os.pipe()
    size = ctypes.CDLL(None).tee(0, writer, ctypes.c_size_t(_MOST_BYTES), 0)
    return os.read(reader, size) if size > 0 else b""


def main(order: dict[str, Any]) -> NoReturn:
    """Becomes the order's `shim` or its `program`, in the environment that the agent gave."""
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python has its own ways with these
        signal.signal(number, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:  # `os.environ` may have gained LC_CTYPE
        environment = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if b"=" in entry[1:])
    if _wait_for_input() and _MCP_REQUEST.match(_peek()):
        os.execve(order["shim"][0], order["shim"], environment | {b"TRIPUP_URL": order["url"].encode()})
    try:
        os.execve(order["program"], order["words"], environment)
    except OSError as error:
        print(f"{order['program']}: {error.strerror}", file=sys.stderr)
        os._exit(_CANNOT_RUN)


if __name__ == "__main__":
    with open(sys.argv[1]) as order_file:
        given = json.load(order_file)
    main(given)
