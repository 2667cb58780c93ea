"""Finds the run that a server's wrapper belongs to, although the client hands it next to no environment."""

import contextlib
import glob
import os

from tripup.sandbox.hooks.tripup_seams.servers import SHIM, address_file

_FORK_SERVER = "from hooks.fork_server import"  # in the command line of the process that starts every agent


def find_run() -> str | None:
    """Returns TRIPUP_URL of the nearest ancestor that has one.

    It is None outside a run, and in a server that is already wrapped.
    """
    url = os.environ.get("TRIPUP_URL")
    if url:
        return url
    import psutil

    passed: list[int] = []  # the ancestors so far, nearest first
    for ancestor in psutil.Process().parents():
        with contextlib.suppress(psutil.Error):
            words = ancestor.cmdline()
            if words[3:4] and words[3].endswith(os.sep.join(SHIM.split(os.sep)[-2:])):
                return None
            if words[4:5] and _FORK_SERVER in words[4]:
                return next(filter(None, (_address(pid, words[-1]) for pid in passed)), None)
            passed.append(ancestor.pid)
    return None


def _address(pid: int, private: str) -> str | None:
    """Returns a process's TRIPUP_URL: from a file under the fork server's `private` folder, or its environment."""
    import psutil

    for path in glob.glob(address_file(os.path.join(glob.escape(private), "*"), pid)):
        with contextlib.suppress(OSError), open(path) as file:
            return file.read()
    with contextlib.suppress(psutil.Error):
        environment = psutil.Process(pid).environ()
        if "TRIPUP_ZYGOTE" not in environment:
            return environment.get("TRIPUP_URL")
    return None
