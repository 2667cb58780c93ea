"""Starts an agent with no tripup: as a new Node process, or as a fork of a Python that has imported its framework."""

import json
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager

from subjects import HERE


class _Fork:
    """An agent that preloaded.py has started, with the `pid` and `poll` of a Popen."""

    def __init__(self, parent, files):
        self.files = files
        while not (files / "pid").exists():
            if parent.poll() is not None:
                raise RuntimeError("the framework could not be imported")
            time.sleep(0.1)
        self.pid = int((files / "pid").read_text())

    def poll(self):
        file = self.files / "code"
        return int(file.read_text()) if file.exists() else None


@contextmanager
def starter(subject):
    """Yields a function that starts the agent in a folder. Its output goes to `out` and `err` beside the folder."""
    lock, parent = threading.Lock(), None

    def start_node(folder, variables):
        with (folder.parent / "out").open("w") as out, (folder.parent / "err").open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            return subprocess.Popen(subject.command, cwd=folder, env=variables, process_group=0, **streams)

    def start_python(folder, variables):
        nonlocal parent
        with lock:
            if parent is None:
                command = [subject.command[0], HERE / "preloaded.py", *subject.command[1:]]
                parent = subprocess.Popen(command, cwd=folder, env=variables, stdin=subprocess.PIPE, text=True)
                stack.enter_context(parent)
            print(json.dumps({"folder": str(folder), "variables": variables}), file=parent.stdin, flush=True)
        return _Fork(parent, folder.parent)

    with ExitStack() as stack:
        yield start_node if subject.is_node else start_python
