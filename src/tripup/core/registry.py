"""Finds faults and checks: the built-in ones, those of installed packages, and those in the user's files."""

import hashlib
import importlib
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from tripup.errors import TripupError

ENTRY_POINTS = "tripup.plugins"
BUILT_IN = {"fault": "tripup.faults", "check": "tripup.grading.checks"}  # the package of each kind
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

HOMES: dict[tuple[str, str], str] = {}  # by kind and name: the module that defines it
_FILES: dict[str, tuple[Path, bytes]] = {}  # by module: each plugin file, as it was when it was loaded
_UNDO: dict[str, list[tuple[str, str, dict[str, Any]]]] = {}  # by module: what it registered, and where


def register(kind: str, name: str, table: dict[str, T], make: Callable[[Any], T]) -> Callable[[F], F]:
    """The decorator behind `@fault` and `@check`."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise TripupError(f'a {kind} needs a name in lower case with no spaces, as in @{kind}("wrong-currency").')

    def decorate(function: F) -> F:
        home = function.__module__
        if not is_built_in(home):  # so that a clash is laid at the plugin's door
            load_package(BUILT_IN[kind])
        if name in table and (other := HOMES.get((kind, name), home)) != home:
            raise TripupError(f'there is already a {kind} named "{name}", from {source_of(other)}. Rename yours.')
        table[name], HOMES[kind, name] = make(function), home
        _UNDO.setdefault(home, []).append((kind, name, table))
        return function

    return decorate


def is_built_in(module: str) -> bool:
    return module.startswith("tripup.")


def source_of(module: str) -> str:
    return _FILES[module][0].name if module in _FILES else module.partition(".")[0]


@cache
def load_package(name: str) -> None:
    """Import each module of a package, so that its decorators run."""
    for module in pkgutil.iter_modules(importlib.import_module(name).__path__):
        importlib.import_module(f"{name}.{module.name}")


def explain(error: BaseException, file: str = "") -> str:
    """One line on an error in a plugin's code, with the place."""
    ours = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if (frame.filename == file if file else not frame.filename.startswith((ours, "<")))
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{error}{place}" if isinstance(error, TripupError) else f"{type(error).__name__}: {error}{place}"


@cache
def _load_installed() -> None:
    from importlib.metadata import entry_points  # slow to import

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except (Exception, SystemExit) as error:
            package = entry.dist.name if entry.dist else entry.module
            raise TripupError(
                f'the plugin "{entry.name}" failed to load: {explain(error)}. Mend or uninstall {package}.'
            ) from error


def _forget(module: str) -> None:
    del _FILES[module], sys.modules[module]
    for kind, name, table in _UNDO.pop(module, ()):
        table.pop(name, None)
        HOMES.pop((kind, name), None)


def run_file(name: str, file: Path, source: bytes) -> ModuleType:
    """A user's Python file, as a module that can import those beside it."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    if (folder := str(file.absolute().parent)) not in sys.path:
        sys.path.append(folder)  # last, so that none hides one of tripup's
    exec(compile(source, file, "exec"), vars(module))
    return module


def _load_file(name: str, file: Path, source: bytes) -> None:
    _FILES[name] = file, source
    try:
        run_file(name, file, source)
    except (Exception, SystemExit) as error:
        _forget(name)
        raise TripupError(f"the plugin file {file} failed to load: {explain(error, str(file))}") from error


def load_all(files: Iterable[Path] | None = None) -> None:
    """`files` are one project's plugins. They take the place of any that this process loaded for another."""
    for package in BUILT_IN.values():
        load_package(package)
    _load_installed()
    if files is None:
        return
    wanted = {}
    for file in files:
        if not file.is_file():
            raise TripupError(f"the plugin file {file} does not exist. Correct `plugins` in tripup.toml.")
        name = "tripup_plugin_" + hashlib.sha256(bytes(file.resolve())).hexdigest()[:12]
        wanted[name] = file.resolve(), file.read_bytes()
    for name in [name for name, loaded in _FILES.items() if wanted.get(name) != loaded]:
        _forget(name)
    for name, (file, source) in wanted.items():
        if name not in _FILES:
            _load_file(name, file, source)
