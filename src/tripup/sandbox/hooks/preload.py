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


class UnforkableError(Exception):
    """Its arguments are a package, and what importing it does."""


class Preload:
    def __init__(self) -> None:
        self.variables_read: set[str] = set()
        self.generators: list[random.Random] = []  # seeded by the system, so that each fork must seed them again
        self._trouble = ""
        self._descriptors = _descriptors()

    def run(self, steps: list[list[str]], left_out: list[str]) -> None:
        """A step is a module's name, or a variable that the user's code set at that point, with its value."""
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
                    if trouble := self._trouble or self._left_running():
                        raise UnforkableError(package, trouble)
        for name, old in before.items():
            if old is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = old

    @contextlib.contextmanager
    def _watching(self, own: set[str]) -> Iterator[None]:
        import socket

        environment: Any = type(os.environ)
        generator: Any = random.Random
        sockets: Any = socket.socket
        read, seed, connect = environment.__getitem__, generator.seed, sockets.connect

        def note_read(mapping: Any, name: Any) -> Any:
            self.variables_read.add(os.fsdecode(name))
            return read(mapping, name)

        def note_seed(instance: random.Random, a: Any = None, version: int = 2) -> None:
            if a is None:
                self.generators.append(instance)
            seed(instance, a, version)

        def note_connection(connection: socket.socket, address: Any) -> None:
            self._trouble = "connects to a server" if address[0] in LOOPBACK else "uses the network"
            raise ConnectionRefusedError

        def note_import(spec: ModuleSpec) -> None:
            if spec.name.partition(".")[0] in own or (spec.origin and imports.source(spec.origin) == "own"):
                self._trouble = f"loads the agent's own module {spec.name}"
                raise ImportError(spec.name)

        patches = [(environment, "__getitem__", read, note_read), (generator, "seed", seed, note_seed)]
        patches.append((sockets, "connect", connect, note_connection))
        for owner, name, _, patch in patches:
            setattr(owner, name, patch)
        imports.listeners.append(note_import)
        yield
        imports.listeners.remove(note_import)
        for owner, name, original, patch in patches:
            if getattr(owner, name) is not patch:
                raise UnforkableError("", f"replaces {owner.__name__}.{name}")
            setattr(owner, name, original)

    def _left_running(self) -> str:
        if _other_threads():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if not (pid := os.fork()):  # some pools, such as OpenBLAS's, stop for a fork and start again on use
                    os._exit(0)
            os.waitpid(pid, 0)
            if _other_threads():
                return "starts a thread"
        if children(os.getpid()):
            return "starts a process"
        return "keeps a file or a socket open" if _descriptors() - self._descriptors else ""


def _other_threads() -> bool:
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm") as file:
            if not file.read().startswith("jemalloc"):  # an allocator's housekeeping, which a fork does without
                return True
    return False


def _descriptors() -> set[str]:
    found = set()
    for fd in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{fd}"))
    return {target for target in found if not target.startswith("/dev/") and ".so" not in os.path.basename(target)}


def _entry_package() -> list[str]:
    """The package that `python -m` or a console script runs is the user's, wherever it is installed."""
    if sys.argv[0] == "-m":
        return [sys.orig_argv[-len(sys.argv)].removeprefix("-m").partition(".")[0]]
    if not sys.argv[0].endswith(".py"):
        with contextlib.suppress(OSError), open(sys.argv[0], errors="replace") as file:
            if "sys.exit(" in (text := file.read(4096)):
                found = [line.split()[1] for line in text.splitlines() if line.startswith("from ")]
                return [name.partition(".")[0] for name in found[-1:]]
    return []


def _installed_from_a_folder() -> Iterator[str]:
    """So is whatever `pip install .` put there."""
    for folder in sys.path:
        for path in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "direct_url.json")):
            with contextlib.suppress(OSError, ValueError), open(path, "rb") as origin:
                if "dir_info" in json.load(origin):
                    with open(os.path.join(os.path.dirname(path), "RECORD"), encoding="utf-8") as record:
                        yield from {line.split(",")[0].split("/")[0].split(".")[0] for line in record}
