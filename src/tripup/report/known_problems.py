"""Lists the problems that a project knows of: those that it has accepted, and those of its latest runs."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tripup.config.gate import Gate
from tripup.core.verdicts import FailedCase, Trial, passes
from tripup.report import accepted
from tripup.store.catalog.store import Catalog

_RUNS_SEARCHED = 10


def known_problems(root: Path, gate: Gate, is_shared: bool = False) -> list[list[FailedCase]]:
    """Returns the cases of each problem: the same outcome and checks, under faults on the same kind of dependency.

    A plan that `is_shared` between processes must be the same in each, so it takes nothing from the local catalog.
    """
    failures = list(accepted.load(root / gate.accepted).values())
    if not is_shared:
        with Catalog.open(root) as catalog:
            failures += _still_failing(catalog)
    groups = defaultdict(list)
    for failure in failures:
        problem = (failure.outcome, tuple(failure.checks), "on=model" in failure.fault)
        groups[problem].append(FailedCase(failure.id, failure.fault))
    return list(groups.values())


def _still_failing(catalog: Catalog) -> list[accepted.Accepted]:
    """Returns each case of the latest runs that failed the last time that it was judged, under any `--fail-on`."""
    latest = {trial.id: trial for trial in _judged_trials(catalog)}
    return [
        accepted.entry_for(trial)
        for trial in latest.values()
        if not (trial.passed and passes(trial.outcome, trial.expected))
    ]


def _judged_trials(catalog: Catalog) -> Iterator[Trial]:
    """Yields the cases of the latest runs that passed or failed, the oldest run first."""
    for run in catalog.runs(with_trials=True)[-_RUNS_SEARCHED:]:
        for trial in catalog.trials(run.id):
            if trial.kind == "case" and trial.passed is not None and not trial.wording:
                yield trial
