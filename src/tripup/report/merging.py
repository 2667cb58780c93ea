"""Several reports filed as one run: the shards of a sweep, or the jobs of a matrix."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from tripup.core import words
from tripup.core.verdicts import Report
from tripup.errors import TripupError
from tripup.report import json_report
from tripup.store.catalog.store import Catalog, Run


def file_reports(catalog: Catalog, run: Run, sweeps: list[list[Report]]) -> None:
    """All or nothing. Timelines come along where the catalog holds the reports' own runs."""
    with catalog.database.writing():
        catalog.put_run(run)
        offset = 0
        for sweep in sweeps:
            for report in sweep:
                prints = json_report.fingerprints(report)
                for scenario in report.scenarios:
                    baseline = catalog.find_baseline(report.run, scenario.id)
                    catalog.put_scenario(run.id, scenario, baseline, prints.get(scenario.id))
                for trial in report.trials:
                    history = catalog.find_history(report.run, trial.index)
                    catalog.put_trial(run.id, replace(trial, index=offset + trial.index), history)
            offset += max((trial.index + 1 for report in sweep for trial in report.trials), default=0)


def whole_sweeps(reports: Mapping[str, Report]) -> list[list[Report]]:
    """The reports, by file name, as the sweeps that they make up. A gap or an overlap is refused."""
    sweeps: dict[object, dict[str, Report]] = defaultdict(dict)
    for name, report in reports.items():
        sweeps[tuple(scenario.id for scenario in report.scenarios) if report.shard else name][name] = report
    for sweep in sweeps.values():
        if trouble := next(_troubles(sweep), None):
            raise TripupError(f"cannot merge: {trouble}")
    holders: dict[tuple[str, str, int], str] = {}
    for name, report in reports.items():
        for trial in report.trials:
            if (other := holders.setdefault((trial.id, trial.model, trial.repeat), name)) != name:
                raise TripupError(f"cannot merge: {other} and {name} both hold trial {trial.id}. Leave one out.")
    return [list(sweep.values()) for sweep in sweeps.values()]


def _troubles(sweep: dict[str, Report]) -> Iterator[str]:
    (first_name, first), *_ = sweep.items()
    if not first.shard:
        return
    names: dict[int, str] = {}
    for name, report in sweep.items():
        if not (shard := re.fullmatch(r"(\d{1,5})/(\d{1,5})", report.shard)):
            yield f'{name} names its shard "{report.shard}", which is not I/N.'
            return
        if _plan(report) != _plan(first):
            yield (
                f"{first_name} and {name} are shards of different plans. "
                "Run every shard with the same options, seed and recording."
            )
        if (other := names.setdefault(int(shard[1]), name)) != name:
            yield f"{other} and {name} are both shard {report.shard}. Leave one out."
    total = int(first.shard.partition("/")[2])
    if missing := [f"{number}/{total}" for number in range(1, total + 1) if number not in names]:
        yield f"no report is shard {words.listed(missing)}. Without it, a failure could pass unseen."
    places = [trial.index for report in sweep.values() for trial in report.trials]
    if sorted(places) != list(range(len(places))):
        yield "the shards do not add up to one plan. Run every shard with the same options, seed and recording."


def _plan(report: Report) -> object:
    return report.seed, report.shard.partition("/")[2], [scenario.planned for scenario in report.scenarios]
