"""Deterministic failure testing for AI agents. All that is not named in `__all__` is internal."""

import importlib

TYPE_CHECKING = False  # `typing` would double the time that `tripup --help` takes
if TYPE_CHECKING:
    from tripup.api import run
    from tripup.core.verdicts import Finding, Outcome, Report, Trial
    from tripup.errors import TripupError
    from tripup.faults.actions import Return
    from tripup.faults.base import Hit, fault
    from tripup.grading.checks.base import Evidence, check
    from tripup.grading.checks.contracts import contract
    from tripup.proxy.worlds.world import World
    from tripup.sandbox.hooks.tripup_seams.functions import tool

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

_NAMES_BY_MODULE = {
    "api": ("run",),
    "core.verdicts": ("Finding", "Outcome", "Report", "Trial"),
    "errors": ("TripupError",),
    "faults.actions": ("Return",),
    "faults.base": ("Hit", "fault"),
    "grading.checks.base": ("Evidence", "check"),
    "grading.checks.contracts": ("contract",),
    "proxy.worlds.world": ("World",),
    "sandbox.hooks.tripup_seams.functions": ("tool",),
}


def __getattr__(name: str) -> object:
    """Imports a public name when it is first used, so that `import tripup` costs an agent nothing."""
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"tripup.{module}"), name)
    raise AttributeError(f"module 'tripup' has no attribute {name!r}")
