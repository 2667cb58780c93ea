"""Stores several reports as one run: the shards of a sweep, or the jobs of a CI matrix."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from tripup.core import words
from tripup.core.verdicts import Report, Scenario
from tripup.errors import TripupError
from tripup.report import json_report
from tripup.store.catalog.store import Catalog, Run


def store_reports(catalog: Catalog, run: Run, sweeps: list[list[Report]]) -> None:
    """Stores the reports' trials under `run`, in one transaction.

    Histories are copied too, where the catalog holds the reports' own runs.
    """
    with catalog.database.writing():
        catalog.put_run(run)
        offset = 0
        seen: dict[str, Scenario] = {}
        for sweep in sweeps:
            for report in sweep:
                fingerprints = json_report.fingerprints(report)
                for scenario in report.scenarios:
                    baseline = catalog.find_baseline(report.run, scenario.id)
                    seen[scenario.id] = _joined(seen.get(scenario.id, scenario), scenario)
                    catalog.put_scenario(run.id, seen[scenario.id], baseline, fingerprints.get(scenario.id))
                for trial in report.trials:
                    history = catalog.find_history(report.run, trial.index)
                    catalog.put_trial(run.id, replace(trial, index=offset + trial.index), history)
            offset += max((trial.index + 1 for report in sweep for trial in report.trials), default=0)


def _joined(earlier: Scenario, scenario: Scenario) -> Scenario:
    """Returns a scenario with the notes of two reports, and with the changed writes that either found."""
    by_model = {writes.model: writes for writes in (*earlier.writes, *scenario.writes)}
    by_model |= {writes.model: writes for writes in earlier.writes if writes.changes}
    return replace(
        scenario, notes=list(dict.fromkeys([*earlier.notes, *scenario.notes])), writes=list(by_model.values())
    )


def whole_sweeps(reports: Mapping[str, Report]) -> list[list[Report]]:
    """Groups reports, given by file name, into the sweeps that they make up. A gap or an overlap is refused."""
    sweeps: dict[object, dict[str, Report]] = defaultdict(dict)
    for name, report in reports.items():
        if report.shard:
            scenario_ids = tuple(scenario.id for scenario in report.scenarios)
            sweeps[scenario_ids][name] = report
        else:
            sweeps[name][name] = report
    for sweep in sweeps.values():
        error = next(_shard_errors(sweep), None)
        if error:
            raise TripupError(f"cannot merge: {error}")
    holders: dict[tuple[str, str, int], str] = {}
    for name, report in reports.items():
        for trial in report.trials:
            other = holders.setdefault((trial.id, trial.model, trial.repeat), name)
            if other != name:
                raise TripupError(f"cannot merge: {other} and {name} both hold trial {trial.id}. Leave one out.")
    return [list(sweep.values()) for sweep in sweeps.values()]


def _shard_errors(sweep: dict[str, Report]) -> Iterator[str]:
    """Yields the reasons why these reports are not all the shards of one plan, each exactly once."""
    first_name, first = next(iter(sweep.items()))
    if not first.shard:
        return
    names: dict[int, str] = {}
    for name, report in sweep.items():
        shard = re.fullmatch(r"(\d{1,5})/(\d{1,5})", report.shard)
        if not shard:
            yield f'{name} names its shard "{report.shard}", which is not I/N.'
            return
        if _plan_key(report) != _plan_key(first):
            yield (
                f"{first_name} and {name} are shards of different plans. "
                "Run every shard with the same options, seed and recording."
            )
        other = names.setdefault(int(shard[1]), name)
        if other != name:
            yield f"{other} and {name} are both shard {report.shard}. Leave one out."
    total = int(first.shard.partition("/")[2])
    missing = [f"{number}/{total}" for number in range(1, total + 1) if number not in names]
    if missing:
        yield f"no report is shard {words.listed(missing)}. Without it, a failure could pass unseen."
    indexes = [trial.index for report in sweep.values() for trial in report.trials]
    if sorted(indexes) != list(range(len(indexes))):
        yield "the shards do not add up to one plan. Run every shard with the same options, seed and recording."


def _plan_key(report: Report) -> object:
    """Returns a value that is equal for the shards of one plan."""
    return report.seed, report.shard.partition("/")[2], [scenario.planned for scenario in report.scenarios]
