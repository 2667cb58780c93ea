"""Finds the world that a name stands for."""

import importlib
from pathlib import Path

from tripup.core.registry import explain, run_file
from tripup.errors import TripupError, did_you_mean
from tripup.proxy.worlds.world import World

SHIPPED = ("shop",)


def load_world(root: Path, source: str) -> tuple[str, World]:
    """Returns a world's name and the world. `source` is a shipped world's name, or a Python file that makes one."""
    if source in SHIPPED:
        return source, importlib.import_module(f"tripup.proxy.worlds.{source}").world
    file = root / source
    if not source.lower().endswith(".py"):
        raise TripupError(f'there is no world named "{source}". {did_you_mean(source, SHIPPED)} Or name a .py file.')
    if not file.is_file():
        raise TripupError(f"the world's file {file} does not exist. Correct its path.")
    try:
        module = run_file(f"tripup_world_{file.stem}", file, file.read_bytes())
    except (Exception, SystemExit) as error:
        raise TripupError(f"the world {source} failed to load: {explain(error, str(file))}") from error
    worlds = {value for value in vars(module).values() if isinstance(value, World)}
    if len(worlds) != 1:
        raise TripupError(f"{source} must make one world, as in `world = tripup.World(SQL)`; it makes {len(worlds)}.")
    return file.stem, worlds.pop()
