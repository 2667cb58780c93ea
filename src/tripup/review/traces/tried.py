"""Finds which of production's failures the sweeps in the catalog have tried."""

from functools import cached_property
from pathlib import Path

from tripup.core.calls import History
from tripup.core.targets import fits, matches_call, without_ids
from tripup.review.traces.failures import DependencyFailure
from tripup.store.catalog.store import Catalog


class TriedFaults:
    """The faults that have fired in a project's trials. The catalog is read only once a failure is asked about."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def covers(self, failure: DependencyFailure) -> bool:
        """Returns whether a trial has had the fault that is most like this failure, on the same dependency."""
        targets = {failure.target, f"tool:{failure.tool}"}
        return any(fits(tried, target) for tried in self._targets.get(failure.fault, ()) for target in targets)

    @cached_property
    def _targets(self) -> dict[str, set[str]]:
        """By fault: the targets that it has hit, and the tools that called those."""
        targets: dict[str, set[str]] = {}
        if not (self._root / ".tripup" / "catalog.db").exists():
            return targets
        with Catalog.open(self._root, create=False) as catalog:
            for run in catalog.runs(with_trials=True):
                for trial in catalog.trials(run.id):
                    fired = [fault for fault in trial.faults if fault.fired]
                    # One history says which tool a target belongs to, so the others need not be unpacked.
                    new = [one for one in fired if _is_wide(one.on) or one.on not in targets.get(one.name, ())]
                    history = catalog.find_history(run.id, trial.index) if new else None
                    for fault in new:
                        targets.setdefault(fault.name, set()).update(_hit(fault.on, fault.step, history))
        return targets


def _is_wide(pattern: str) -> bool:
    """Returns whether a pattern may stand for several dependencies, of which a trial hit only one."""
    return pattern.startswith("mcp:") or (not pattern.startswith("http:") and "*" in pattern) or pattern == "http:*"


def _hit(pattern: str, step: int | None, history: History | None) -> set[str]:
    """Returns the names of what a fault hit: its target, and the tool in which that was called."""
    names = set() if _is_wide(pattern) else {pattern}
    if pattern.startswith("model"):
        names.add("model")
    for call in history.calls if history else ():
        if call.step == step and matches_call(pattern, call):
            names |= {without_ids(call.target), f"tool:{call.tool}"} - {"tool:"}
    return names
