"""The program that runs in place of a command which a fault has hit. Its one argument is a file with its order."""

import json
import os
import signal
import sys
from typing import Any, NoReturn


def _wait_for_ever() -> NoReturn:
    """Reads from a pipe that nobody writes to. Unlike a sleep, that lets the virtual clock jump."""
    reader, _ = os.pipe()
    while True:
        os.read(reader, 1)


def main(order: dict[str, Any]) -> None:
    """Does what the order says: see `Misbehave` in `faults/local_actions.py`."""
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python has its own ways with these
        signal.signal(number, signal.SIG_DFL)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if order[name]:
            os.write(descriptor, bytes.fromhex(order[name]))
    if order["child"] and os.fork() == 0:
        if order["child"] == "detached":
            os.setsid()
        _wait_for_ever()
    if order["then"] == "run":
        os.execv(order["program"], order["words"])
    if order["then"] == "hang":
        _wait_for_ever()
    if order["then"] == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    os._exit(order["code"])


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        given = json.load(file)
    main(given)
