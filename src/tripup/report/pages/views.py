"""What a section's template is given. Each part is read from the catalog only when a template asks for it."""

from dataclasses import dataclass
from functools import cached_property

from tripup.core import words
from tripup.core.calls import History
from tripup.core.verdicts import Scenario, Trial
from tripup.report.pages import heat_map, side_by_side
from tripup.report.problems import badness
from tripup.report.summary import Summary
from tripup.store.catalog.store import Catalog, Run


@dataclass
class RunView:
    catalog: Catalog
    summary: Summary

    @property
    def run(self) -> Run:
        return self.summary.run

    @cached_property
    def scenarios(self) -> dict[str, Scenario]:
        return {scenario.id: scenario for scenario in self.summary.scenarios}

    def names(self, scenarios: list[str]) -> list[str]:
        return [words.scenario_name(self.scenarios[one]) for one in scenarios if one in self.scenarios]

    @cached_property
    def trials(self) -> list[Trial]:
        """Worst first."""
        return sorted(self.catalog.trials(self.run.id), key=badness)

    @property
    def is_sweep(self) -> bool:
        """A soak or a real job is a single trial, of which rates and a map would say nothing."""
        return any(trial.kind == "case" for trial in self.trials)

    @cached_property
    def to_review(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.needs_review and not trial.review]

    @cached_property
    def heat_maps(self) -> list[heat_map.HeatMap]:
        return heat_map.maps(self.trials, self.scenarios) if self.is_sweep else []


@dataclass
class TrialView:
    catalog: Catalog
    run: Run
    trial: Trial

    @cached_property
    def scenario(self) -> Scenario | None:
        return next((one for one in self.catalog.scenarios(self.run.id) if one.id == self.trial.scenario), None)

    @cached_property
    def history(self) -> History | None:
        return self.catalog.find_history(self.run.id, self.trial.index)

    @cached_property
    def baseline(self) -> History | None:
        return self.catalog.find_baseline(self.run.id, self.trial.scenario)

    @cached_property
    def pairs(self) -> list[side_by_side.Pair]:
        return side_by_side.pairs(self.baseline or History(), self.history, self.trial) if self.history else []
