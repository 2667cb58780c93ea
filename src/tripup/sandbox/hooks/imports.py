"""Watches the agent's imports, patches modules as they load, and tells the agent's modules from libraries."""

import functools
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

listeners: list[Callable[[ModuleSpec], None]] = []  # each is called just before a module is loaded
_patches: dict[str, list[Callable[[Any], None]]] = {}  # by the name of the module that they wait for
_OWN_PACKAGES = ("_tripup", "tripup_seams")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def source(origin: str) -> str:
    """Returns where a module's file comes from: `installed`, `standard` or `own`."""
    if "/site-packages/" in origin or "/dist-packages/" in origin:
        return "installed"
    if origin in ("built-in", "frozen") or origin.startswith(_STANDARD_LIBRARY):
        return "standard"
    return "own"


def is_library_record(file: str, logger: str) -> bool:
    """Returns whether a log record, made in this file by this logger, is a library's own.

    One that structlog passes on for the agent has the agent's logger, and so is not.
    """
    kind = source(file)
    if kind == "own":
        return False
    separator = "-packages/" if kind == "installed" else _STANDARD_LIBRARY
    folder, _, inner = file.rpartition(separator)
    package = inner.partition("/")[0].removesuffix(".py")
    if logger != "root" and package.lower() not in logger.lower():
        return False
    # The agent may itself be installed: it is then the program, or it came from a folder and not from an index.
    return not (_is_the_program(package) or _came_from_a_folder(f"{folder}-packages", package))


def _is_the_program(package: str) -> bool:
    """Returns whether this package is what `python -m`, or a console script, has started."""
    main = sys.modules["__main__"]
    names = [getattr(main.__spec__, "name", "")]
    if os.path.dirname(sys.argv[0]) == os.path.dirname(sys.executable):  # a console script
        names += [getattr(value, "__module__", "") for value in vars(main).values()]
    return any(str(name).partition(".")[0] == package for name in names)


@functools.cache
def _came_from_a_folder(site: str, package: str) -> bool:
    """Returns whether the package was installed from a path or a URL, and not from an index."""
    if not os.path.isdir(site):
        return False
    names = [name for name in os.listdir(site) if name.startswith(f"{package}-")]
    return any(os.path.exists(f"{site}/{name}/direct_url.json") for name in names)


def after_import(name: str, patch: Callable[[Any], None]) -> None:
    """Calls `patch` with a module written in Python: now if it is loaded, or else as soon as it is."""
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        _patches.setdefault(name, []).append(patch)


def watch() -> None:
    """Starts to watch imports, which `listeners` and `after_import` both depend on."""
    sys.meta_path.insert(0, _Finder())


class _Finder:
    """An import finder that leaves the finding to the others, and acts on what they find."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # A library that only asks whether a module exists has not imported it.
        caller = sys._getframe(1).f_back
        is_import = caller and caller.f_code.co_name == "_find_and_load_unlocked"
        if name not in _patches and not is_import:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if not hasattr(finder, "find_spec"):
                return None
            spec: ModuleSpec | None = finder.find_spec(name, path, target)
            if not spec:
                continue
            if not name.startswith(_OWN_PACKAGES):
                for listener in listeners:
                    listener(spec)
            if name in _patches and spec.loader:
                _patch_once_loaded(name, spec.loader)
            return spec
        return None


def _patch_once_loaded(name: str, loader: Any) -> None:
    execute = loader.exec_module

    def exec_module(module: Any) -> None:
        execute(module)
        if module.__name__ == name:  # a loader may serve many
            for patch in _patches.pop(name, ()):
                patch(module)

    loader.exec_module = exec_module
