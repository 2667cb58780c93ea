"""Lets `import tripup` give `tripup.tool` during a run, in an environment where tripup is not installed."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Finder:
    """Finds and loads a `tripup` module that holds `tool` alone."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "tripup" else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from .functions import tool

        vars(module).update(tool=tool)


def install() -> None:
    """Makes `import tripup` fall back to the stub."""
    sys.meta_path.append(_Finder())  # last, so that a real tripup wins
