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

DEFINING_MODULES: dict[tuple[str, str], str] = {}  # by kind and name: the module that defines it
_FILES: dict[str, tuple[Path, bytes]] = {}  # by module: each plugin file, as it was when it was loaded
_REGISTERED: dict[str, list[tuple[str, str, dict[str, Any]]]] = {}  # by module: what it registered, and where


def add_entry(kind: str, name: str, table: dict[str, T], entry: T, home: str) -> None:
    """Stores an entry in a table, and notes the module that it is from, so that it goes when that is unloaded."""
    table[name] = entry
    DEFINING_MODULES[kind, name] = home
    _REGISTERED.setdefault(home, []).append((kind, name, table))


def register(kind: str, name: str, table: dict[str, T], make: Callable[[Any], T]) -> Callable[[F], F]:
    """Returns a decorator that stores `make(function)` in `table` under `name`. `@fault` and `@check` use it."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise TripupError(f'a {kind} needs a name in lower case with no spaces, as in @{kind}("wrong-currency").')

    def decorate(function: F) -> F:
        home = function.__module__
        if not is_built_in(home):  # the built-in ones go first, so that a clash of names is blamed on the plugin
            load_package(BUILT_IN[kind])
        other = DEFINING_MODULES.get((kind, name), home)
        if name in table and other != home:
            raise TripupError(f'there is already a {kind} named "{name}", from {source_of(other)}. Rename yours.')
        add_entry(kind, name, table, make(function), home)
        return function

    return decorate


def is_built_in(module: str) -> bool:
    """Returns whether a module is part of tripup, and not of a plugin."""
    return module.startswith("tripup.")


def source_of(module: str) -> str:
    """Returns the name by which a user knows a module's source: a plugin file's name, or else the package."""
    if module in _FILES:
        file, _ = _FILES[module]
        return file.name
    return module.partition(".")[0]


@cache
def load_package(name: str) -> None:
    """Imports each module of a package, so that its decorators run."""
    for module in pkgutil.iter_modules(importlib.import_module(name).__path__):
        importlib.import_module(f"{name}.{module.name}")


def explain(error: BaseException, file: str = "") -> str:
    """Describes an error in a plugin's code in one line, with the place.

    The place is the last frame in `file`, or with no `file`, the last frame outside tripup.
    """
    frames = list(traceback.extract_tb(error.__traceback__))
    if file:
        frames = [frame for frame in frames if frame.filename == file]
    else:
        package_folder = str(Path(__file__).parents[1])
        frames = [frame for frame in frames if not frame.filename.startswith((package_folder, "<"))]
    place = ""
    if frames:
        place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
    if isinstance(error, TripupError):
        return f"{error}{place}"
    return f"{type(error).__name__}: {error}{place}"


@cache
def _load_installed() -> None:
    """Loads the plugins that installed packages declare as entry points."""
    from importlib.metadata import entry_points  # slow to import

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except (Exception, SystemExit) as error:
            package = entry.dist.name if entry.dist else entry.module
            raise TripupError(
                f'the plugin "{entry.name}" failed to load: {explain(error)}. Mend or uninstall {package}.'
            ) from error


def _unload(module: str) -> None:
    """Removes a plugin file's module, and all that it registered."""
    del _FILES[module], sys.modules[module]
    for kind, name, table in _REGISTERED.pop(module, ()):
        table.pop(name, None)
        DEFINING_MODULES.pop((kind, name), None)


def run_file(name: str, file: Path, source: bytes) -> ModuleType:
    """Runs a user's Python file as a module that can import the files beside it."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    folder = str(file.absolute().parent)
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that none hides one of tripup's
    exec(compile(source, file, "exec"), vars(module))
    return module


def _load_file(name: str, file: Path, source: bytes) -> None:
    _FILES[name] = file, source
    try:
        run_file(name, file, source)
    except (Exception, SystemExit) as error:
        _unload(name)
        raise TripupError(f"the plugin file {file} failed to load: {explain(error, str(file))}") from error


def load_all(files: Iterable[Path] | None = None) -> None:
    """Loads the built-in faults and checks, the installed plugins, and one project's plugin `files`.

    The files take the place of any that this process loaded for another project. With None, those stay.
    """
    for package in BUILT_IN.values():
        load_package(package)
    _load_installed()
    if files is not None:
        _replace_plugin_files(files)


def _replace_plugin_files(files: Iterable[Path]) -> None:
    """Makes these the only plugin files that are loaded. One that has not changed is not run again."""
    wanted = {}
    for file in files:
        if not file.is_file():
            raise TripupError(f"the plugin file {file} does not exist. Correct `plugins` in tripup.toml.")
        name = "tripup_plugin_" + hashlib.sha256(bytes(file.resolve())).hexdigest()[:12]
        wanted[name] = file.resolve(), file.read_bytes()
    outdated = [name for name, loaded in _FILES.items() if wanted.get(name) != loaded]
    for name in outdated:
        _unload(name)
    for name, (file, source) in wanted.items():
        if name not in _FILES:
            _load_file(name, file, source)
