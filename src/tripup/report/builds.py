"""Gathers a build's results: the latest for each case, from all the runs that were stored under its label."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from tripup.core.verdicts import FAILING, Outcome, Report, Scenario, Trial, passes
from tripup.core.writes import BaselineWrites
from tripup.errors import TripupError, did_you_mean
from tripup.report import json_report
from tripup.report.accepted import entry_for
from tripup.report.problems import badness
from tripup.store.catalog.causes import is_same_code
from tripup.store.catalog.event_writer import names_one_version
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.catalog.store import Catalog, Run

CaseKey = tuple[str, str]  # a trial's id and model


class CaseEnding(NamedTuple):
    """How a trial that could be judged ended."""

    outcome: Outcome
    checks: tuple[str, ...]  # that gave it that outcome


class Case(Struct):
    """The repeats of one trial in one run."""

    trial: Trial  # the worst of them, judged by the usual rule
    run: str
    build: str
    fingerprint: Fingerprint
    samples: Counter[Outcome] = field(default_factory=Counter)  # how many repeats had each outcome
    endings: Counter[CaseEnding] = field(default_factory=Counter)  # with those of the build's earlier runs of this code

    @property
    def flaky(self) -> bool:
        """Whether the same code was seen to end in different ways."""
        return len(self.endings) > 1


def by_the_usual_rule(trial: Trial) -> Trial:
    """Returns the trial as passed or failed by its outcome alone, whatever `--fail-on` or a gate's limits were."""
    return replace(trial, passed=passes(trial.outcome, trial.expected), failed_checks=[])


class Build(Struct):
    """One version of an agent, with the latest result of each case that it was tried on."""

    label: str
    runs: list[Run] = []  # oldest first; none for a report file
    cases: dict[CaseKey, Case] = {}
    scenarios: dict[str, Scenario] = {}
    fingerprints: dict[str, Fingerprint] = {}
    writes: dict[tuple[str, str], BaselineWrites] = {}  # by scenario id and model

    def add(
        self, run: str, trials: Iterable[Trial], scenarios: list[Scenario], fingerprints: dict[str, Fingerprint]
    ) -> None:
        """Adds a run, whose results replace what earlier runs found for the same cases."""
        self.fingerprints.update(fingerprints)
        for scenario in scenarios:
            self.scenarios[scenario.id] = scenario
            self.writes.update({(scenario.id, writes.model): writes for writes in scenario.writes})
        cases: dict[CaseKey, Case] = {}
        for trial in map(by_the_usual_rule, trials):
            key = (trial.id, trial.model)
            if key not in cases:
                cases[key] = Case(trial, run, self.label, fingerprints.get(trial.scenario) or Fingerprint())
            case = cases[key]
            case.trial = min(case.trial, trial, key=badness)
            case.samples[trial.outcome] += 1
            if trial.passed is not None:
                checks = tuple(entry_for(trial).checks) if trial.outcome in FAILING else ()
                case.endings[CaseEnding(trial.outcome, checks)] += 1
        for key, case in cases.items():
            self._put(key, case)

    def _put(self, key: CaseKey, case: Case) -> None:
        earlier = self.cases.get(key)
        if earlier and is_same_code(earlier.fingerprint, case.fingerprint):
            if case.trial.passed is None and earlier.trial.passed is not None:
                return  # a trial that was cut short does not undo what is known of this code
            if names_one_version(self.label):
                case.endings += earlier.endings
        self.cases[key] = case

    @property
    def tests(self) -> dict[CaseKey, Case]:
        """The cases other than real jobs, which end as the world made them, and so say nothing of the build."""
        return {key: case for key, case in self.cases.items() if case.trial.kind != "rescue"}

    @property
    def failing(self) -> int:
        """How many of the tests fail."""
        return sum(case.trial.passed is False for case in self.tests.values())

    @property
    def main_run(self) -> str:
        """The id of the run that gave the most of its tests' results."""
        return Counter(case.run for case in self.tests.values()).most_common(1)[0][0]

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
    """Returns the labels of the builds that have trials, in the order in which their present code was first run.

    So going back to an old build leaves it in its place, and a label that is used again for new code moves to the end.
    """
    code_by_label: dict[str, dict[str, str]] = {}
    for run in catalog.runs(with_trials=True):
        code = {name: digest for one in catalog.fingerprints(run.id).values() for name, digest in one.code.items()}
        known = code_by_label.setdefault(run.build, {})
        if any(known.get(name, digest) != digest for name, digest in code.items()):
            code_by_label[run.build] = code_by_label.pop(run.build)
        known.update(code)
    return list(code_by_label)


def last_test_run(catalog: Catalog) -> Run:
    """Returns the latest run that was no real job, or with none, the latest job. An empty catalog is an error."""
    for run in reversed(catalog.runs(with_trials=True)):
        if next(catalog.trials(run.id)).kind != "rescue":
            return run
    return catalog.last_run()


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
        build.add(run.id, catalog.trials(run.id), catalog.scenarios(run.id), catalog.fingerprints(run.id))
    return build


def of_report(label: str, report: Report) -> Build:
    """Returns the build that a JSON report describes."""
    build = Build(label)
    build.add(report.run, report.trials, report.scenarios, json_report.fingerprints(report))
    return build
