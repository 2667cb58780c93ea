"""A build as a whole: the latest word on each case, from however many runs were filed under its label."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct, field

from tripup.core.verdicts import Outcome, Report, Scenario, Trial
from tripup.errors import TripupError, did_you_mean
from tripup.report import json_report
from tripup.report.problems import badness
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.catalog.store import Catalog, Run

CaseKey = tuple[str, str]  # a trial's id and model


class Case(Struct):
    """The repeats of one trial in one run."""

    trial: Trial  # the worst of them
    run: str
    samples: Counter[Outcome] = field(default_factory=Counter)

    @property
    def flaky(self) -> bool:
        return len(self.samples.keys() - {Outcome.INCONCLUSIVE}) > 1


class Build(Struct):
    label: str
    runs: list[Run] = []  # oldest first; none for a report file
    cases: dict[CaseKey, Case] = {}
    scenarios: dict[str, Scenario] = {}
    fingerprints: dict[str, Fingerprint] = {}

    def add(self, run: str, trials: Iterable[Trial]) -> None:
        for trial in trials:
            case = self.cases.get((trial.id, trial.model))
            if case is None or case.run != run:
                case = self.cases[trial.id, trial.model] = Case(trial, run)
            case.trial = min(case.trial, trial, key=badness)
            case.samples[trial.outcome] += 1

    def agent_of(self, trial: Trial) -> str:
        return self.scenarios[trial.scenario].agent if trial.scenario in self.scenarios else ""

    @property
    def tally(self) -> Counter[Outcome]:
        return Counter(case.trial.outcome for case in self.cases.values())


def labels(catalog: Catalog) -> list[str]:
    """In the order in which they were first seen."""
    return list(dict.fromkeys(run.build for run in catalog.runs(with_trials=True)))


def runs_of(catalog: Catalog, label: str) -> list[Run]:
    if runs := catalog.runs(label, with_trials=True):
        return runs
    raise TripupError(f'the catalog has no build "{label}". {did_you_mean(label, labels(catalog))}')


def named(catalog: Catalog, label: str) -> Build:
    return of_runs(catalog, label, runs_of(catalog, label))


def each(catalog: Catalog, wanted: Iterable[str] | None = None) -> Iterator[Build]:
    """One in memory at a time."""
    return (named(catalog, label) for label in (labels(catalog) if wanted is None else wanted))


def of_runs(catalog: Catalog, label: str, runs: list[Run]) -> Build:
    build = Build(label, runs)
    for run in runs:
        build.add(run.id, catalog.trials(run.id))
        build.scenarios.update({scenario.id: scenario for scenario in catalog.scenarios(run.id)})
        build.fingerprints.update(catalog.fingerprints(run.id))
    return build


def of_report(label: str, report: Report) -> Build:
    scenarios = {scenario.id: scenario for scenario in report.scenarios}
    build = Build(label, scenarios=scenarios, fingerprints=json_report.fingerprints(report))
    build.add(report.run, report.trials)
    return build
