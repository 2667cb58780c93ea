"""Gathers a build's results: the latest for each case, from all the runs that were stored under its label."""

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
    samples: Counter[Outcome] = field(default_factory=Counter)  # how many repeats had each outcome

    @property
    def flaky(self) -> bool:
        """Whether the repeats that could be judged had different outcomes."""
        return len(self.samples.keys() - {Outcome.INCONCLUSIVE}) > 1


class Build(Struct):
    """One version of an agent, with the latest result of each case that it was tried on."""

    label: str
    runs: list[Run] = []  # oldest first; none for a report file
    cases: dict[CaseKey, Case] = {}
    scenarios: dict[str, Scenario] = {}
    fingerprints: dict[str, Fingerprint] = {}

    def add(self, run: str, trials: Iterable[Trial]) -> None:
        """Adds a run's trials, which replace what earlier runs found for the same cases."""
        for trial in trials:
            key = (trial.id, trial.model)
            case = self.cases.get(key)
            if case is None or case.run != run:
                case = Case(trial, run)
                self.cases[key] = case
            case.trial = min(case.trial, trial, key=badness)
            case.samples[trial.outcome] += 1

    def agent_of(self, trial: Trial) -> str:
        """Returns the name of the agent that ran the trial, or "" if its scenario is not known."""
        if trial.scenario not in self.scenarios:
            return ""
        return self.scenarios[trial.scenario].agent

    @property
    def tally(self) -> Counter[Outcome]:
        """How many cases had each outcome."""
        return Counter(case.trial.outcome for case in self.cases.values())


def labels(catalog: Catalog) -> list[str]:
    """Returns the labels of the builds that have trials, in the order in which they were first seen."""
    return list(dict.fromkeys(run.build for run in catalog.runs(with_trials=True)))


def runs_of(catalog: Catalog, label: str) -> list[Run]:
    """Returns a build's runs that have trials, oldest first. Raises `TripupError` if there are none."""
    runs = catalog.runs(label, with_trials=True)
    if runs:
        return runs
    raise TripupError(f'the catalog has no build "{label}". {did_you_mean(label, labels(catalog))}')


def named(catalog: Catalog, label: str) -> Build:
    """Returns the build with this label."""
    return of_runs(catalog, label, runs_of(catalog, label))


def each(catalog: Catalog, wanted: Iterable[str] | None = None) -> Iterator[Build]:
    """Yields the builds with the wanted labels, or all of them. One is in memory at a time."""
    if wanted is None:
        wanted = labels(catalog)
    return (named(catalog, label) for label in wanted)


def of_runs(catalog: Catalog, label: str, runs: list[Run]) -> Build:
    """Returns the build that these runs make up. They must come oldest first."""
    build = Build(label, runs)
    for run in runs:
        build.add(run.id, catalog.trials(run.id))
        build.scenarios.update({scenario.id: scenario for scenario in catalog.scenarios(run.id)})
        build.fingerprints.update(catalog.fingerprints(run.id))
    return build


def of_report(label: str, report: Report) -> Build:
    """Returns the build that a JSON report describes."""
    scenarios = {scenario.id: scenario for scenario in report.scenarios}
    build = Build(label, scenarios=scenarios, fingerprints=json_report.fingerprints(report))
    build.add(report.run, report.trials)
    return build
