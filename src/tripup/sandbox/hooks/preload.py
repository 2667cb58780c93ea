"""Imports the agent's libraries ahead of time, and notices any that a fork could not inherit."""

import contextlib
import glob
import json
import os
import random
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any

from . import imports
from .audit_log import LOOPBACK
from .fork_server import children

_START_OF_SCRIPT = 4096  # characters; a console script is shorter


class UnforkableError(Exception):
    """An import did something that a fork cannot inherit. Its arguments are the package, and what it did."""


class Preload:
    """Imports the agent's libraries in a zygote, and collects what each fork needs to know about them."""

    def __init__(self) -> None:
        self.variables_read: set[str] = set()  # of the environment, by the libraries as they loaded
        self.generators: list[random.Random] = []  # seeded by the system, so that each fork must seed them again
        self._unforkable_reason = ""  # why a fork could not inherit the last import
        self._descriptors = _descriptors()

    def run(self, steps: list[list[str]], left_out: list[str]) -> None:
        """Repeats the imports of a cold run, except those of the user's own packages and of the packages left out.

        A step is a module's name, or a variable that the user's code set at that point, with its value. The variables
        are put back afterwards.
        """
        own = {*_installed_from_a_folder(), *_entry_package()}
        before: dict[str, str | None] = {}
        with self._watching(own):
            for name, *value in steps:
                package = name.partition(".")[0]
                if value:
                    before.setdefault(name, os.environ.get(name))
                    os.environ[name] = value[0]
                elif name not in sys.modules and package not in own and package not in left_out:
                    with contextlib.suppress(Exception, SystemExit):  # the trial will meet the same error
                        import_module(name)
                    reason = self._unforkable_reason or self._left_running()
                    if reason:
                        raise UnforkableError(package, reason)
        for name, old in before.items():
            if old is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = old

    @contextlib.contextmanager
    def _watching(self, own: set[str]) -> Iterator[None]:
        """Records reads of the environment and seeding, and refuses connections and imports of `own` packages."""
        import socket

        environment: Any = type(os.environ)
        generator: Any = random.Random
        sockets: Any = socket.socket
        read = environment.__getitem__
        seed = generator.seed
        connect = sockets.connect

        def on_read(mapping: Any, name: Any) -> Any:
            self.variables_read.add(os.fsdecode(name))
            return read(mapping, name)

        def on_seed(instance: random.Random, a: Any = None, version: int = 2) -> None:
            if a is None:
                self.generators.append(instance)
            seed(instance, a, version)

        def on_connect(connection: socket.socket, address: Any) -> None:
            self._unforkable_reason = "connects to a server" if address[0] in LOOPBACK else "uses the network"
            raise ConnectionRefusedError

        def on_import(spec: ModuleSpec) -> None:
            if spec.name.partition(".")[0] in own or (spec.origin and imports.source(spec.origin) == "own"):
                self._unforkable_reason = f"loads the agent's own module {spec.name}"
                raise ImportError(spec.name)

        patches = [
            (environment, "__getitem__", read, on_read),
            (generator, "seed", seed, on_seed),
            (sockets, "connect", connect, on_connect),
        ]
        for owner, name, _, patch in patches:
            setattr(owner, name, patch)
        imports.listeners.append(on_import)
        yield
        imports.listeners.remove(on_import)
        for owner, name, original, patch in patches:
            if getattr(owner, name) is not patch:
                raise UnforkableError("", f"replaces {owner.__name__}.{name}")
            setattr(owner, name, original)

    def _left_running(self) -> str:
        """Says what the imports have left running or open. Returns an empty string if there is nothing."""
        if _has_other_threads():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                pid = os.fork()  # some pools, such as OpenBLAS's, stop for a fork and start again on use
                if not pid:
                    os._exit(0)
            os.waitpid(pid, 0)
            if _has_other_threads():
                return "starts a thread"
        if children(os.getpid()):
            return "starts a process"
        if _descriptors() - self._descriptors:
            return "keeps a file or a socket open"
        return ""


def _has_other_threads() -> bool:
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm") as file:
            if not file.read().startswith("jemalloc"):  # an allocator's housekeeping, which a fork does without
                return True
    return False


def _descriptors() -> set[str]:
    """Returns what the process holds open, other than devices and shared libraries."""
    found = set()
    for fd in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{fd}"))
    return {target for target in found if not target.startswith("/dev/") and ".so" not in os.path.basename(target)}


def _entry_package() -> list[str]:
    """Returns the package that `python -m` or a console script runs, which is the user's wherever it is installed."""
    if sys.argv[0] == "-m":
        return [sys.orig_argv[-len(sys.argv)].removeprefix("-m").partition(".")[0]]
    if not sys.argv[0].endswith(".py"):
        with contextlib.suppress(OSError), open(sys.argv[0], errors="replace") as file:
            text = file.read(_START_OF_SCRIPT)
            if "sys.exit(" in text:
                found = [line.split()[1] for line in text.splitlines() if line.startswith("from ")]
                return [name.partition(".")[0] for name in found[-1:]]
    return []


def _installed_from_a_folder() -> Iterator[str]:
    """Yields the packages that `pip install .` has installed, which are the user's too."""
    for folder in sys.path:
        for path in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "direct_url.json")):
            with contextlib.suppress(OSError, ValueError), open(path, "rb") as origin:
                if "dir_info" in json.load(origin):
                    with open(os.path.join(os.path.dirname(path), "RECORD"), encoding="utf-8") as record:
                        yield from {line.split(",")[0].split("/")[0].split(".")[0] for line in record}
