"""Deterministic failure testing for AI agents. All that is not named in `__all__` is internal."""

import importlib

TYPE_CHECKING = False  # `typing` would double the time that `tripup --help` takes
if TYPE_CHECKING:
    from tripup.api import run
    from tripup.checks.base import Evidence, check
    from tripup.checks.contracts import contract
    from tripup.errors import TripupError
    from tripup.faults.actions import Return
    from tripup.faults.base import Hit, fault
    from tripup.history.verdicts import Finding, Outcome, Report, Trial
    from tripup.inside.tripup_seams.functions import tool
    from tripup.worlds.world import World

__all__ = [
    "Evidence",
    "Finding",
    "Hit",
    "Outcome",
    "Report",
    "Return",
    "Trial",
    "TripupError",
    "World",
    "check",
    "contract",
    "fault",
    "run",
    "tool",
]

_HOMES = {
    "api": ("run",),
    "checks.base": ("Evidence", "check"),
    "checks.contracts": ("contract",),
    "errors": ("TripupError",),
    "faults.actions": ("Return",),
    "faults.base": ("Hit", "fault"),
    "history.verdicts": ("Finding", "Outcome", "Report", "Trial"),
    "inside.tripup_seams.functions": ("tool",),
    "worlds.world": ("World",),
}


def __getattr__(name: str) -> object:
    """Each name is imported when it is first used, so that `import tripup` costs an agent nothing."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tripup.{home}"), name)
    raise AttributeError(f"module 'tripup' has no attribute {name!r}")
