"""Shows a build that several runs make up as if it were one run, so that it has the sections of a run's page."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from tripup.core import words
from tripup.core.calls import History
from tripup.core.text import count
from tripup.core.verdicts import Scenario, Trial
from tripup.report.builds import Build, by_the_usual_rule
from tripup.report.comparison import Diff
from tripup.report.pages.links import Links
from tripup.report.pages.views import RunView
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.catalog.store import Catalog, Run

_JOINED = "(build)"  # no stored run can have this id
_SECTIONS = ("incidents", "changes", "problems", "heat-map", "runs", "trends", "trials", "limits")


class JoinedCatalog(Catalog):
    """A catalog with one more run, `joined`, which holds the latest trials of each of a build's cases.

    A trial fails there if it failed in its own run, or if only that run's `--fail-on` let it pass.
    """

    def __init__(self, catalog: Catalog, build: Build) -> None:
        super().__init__(catalog.database)
        self.build = build
        self._trials: list[Trial] = []
        self.origins: list[tuple[str, Trial]] = []  # the stored run and trial, for each of the joined run's
        holders = {case.run for case in build.cases.values()}
        self.sources = [run for run in catalog.runs() if run.id in holders]
        for run in self.sources:
            for trial in catalog.trials(run.id):
                case = build.cases.get((trial.id, trial.model))
                if case and case.run == run.id:
                    shown = trial if trial.passed is False else by_the_usual_rule(trial)
                    self._trials.append(replace(shown, index=len(self.origins)))
                    self.origins.append((run.id, trial))
        self.joined = replace(self.sources[-1], id=_JOINED, build=build.label, shard="")

    @property
    def adds_nothing(self) -> bool:
        """Whether the joined run says just what the build's latest run does."""
        pairs = zip(self._trials, self.origins, strict=True)
        is_one_run = len(self.sources) == 1 and self.sources[0].build == self.build.label
        return is_one_run and all(shown.passed is stored.passed for shown, (_, stored) in pairs)

    def trials(self, run: str, *, by_case: bool = False) -> Iterator[Trial]:
        if run != _JOINED:
            return super().trials(run, by_case=by_case)
        if by_case:
            return iter(sorted(self._trials, key=lambda trial: (trial.id, trial.model, trial.repeat)))
        return iter(self._trials)

    def scenarios(self, run: str) -> list[Scenario]:
        if run != _JOINED:
            return super().scenarios(run)
        # The main run says best what was left out, and the latest whether the writes are approved.
        planned = {scenario.id: scenario for scenario in super().scenarios(self.build.main_run)}
        tried = {trial.scenario for trial in self._trials}
        return [
            replace(planned.get(name, latest), writes=latest.writes)
            for name, latest in self.build.scenarios.items()
            if name in tried
        ]

    def fingerprints(self, run: str) -> dict[str, Fingerprint]:
        return self.build.fingerprints if run == _JOINED else super().fingerprints(run)

    def find_history(self, run: str, index: int) -> History | None:
        if run == _JOINED:
            run, trial = self.origins[index]
            index = trial.index
        return super().find_history(run, index)

    def find_baseline(self, run: str, scenario_id: str) -> History | None:
        if run == _JOINED:
            run = next((origin for origin, trial in self.origins if trial.scenario == scenario_id), run)
        return super().find_baseline(run, scenario_id)


class JoinedLinks(Links):
    """Links that lead from a joined run's trials to the stored ones."""

    def __init__(self, links: Links, catalog: JoinedCatalog) -> None:
        self._links = links
        self._origins = catalog.origins

    def trial(self, run: str, index: int) -> str:
        if run == _JOINED:
            run, trial = self._origins[index]
            index = trial.index
        return self._links.trial(run, index)


@dataclass
class BuildView(RunView):
    """A build's joined run, as the templates in run/ see it."""

    catalog: JoinedCatalog

    def has_section(self, name: str) -> bool:
        return name in _SECTIONS

    def reference(self, trial: Trial) -> str:
        run, stored = self.catalog.origins[trial.index]
        return words.trial_reference(stored, run)

    @property
    def origin(self) -> str:
        return f"build {self.run.build}: the latest result of each case, from {count(len(self.catalog.sources), 'run')}"

    @property
    def latest_run(self) -> Run:
        return self.source_runs[-1]

    @cached_property
    def source_runs(self) -> list[Run]:
        """The runs that gave the results, and the build's others, oldest first."""
        sources = {run.id for run in self.catalog.sources}
        runs = self.catalog.runs(with_trials=True)
        return [run for run in runs if run.id in sources or run.build == self.run.build]

    @cached_property
    def changes(self) -> Diff | None:
        return self.history.changes(self.catalog.build)
