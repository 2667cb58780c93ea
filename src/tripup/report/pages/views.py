"""The objects that a section's template is given.

Each part is read from the catalog only when a template asks for it.
"""

from dataclasses import dataclass
from functools import cached_property

from tripup.core import words
from tripup.core.calls import History
from tripup.core.verdicts import Finding, Scenario, Trial
from tripup.report.build_history import BuildHistory
from tripup.report.comparison import Diff
from tripup.report.job_events import events_of, findings_of
from tripup.report.pages import heat_map, side_by_side
from tripup.report.pages.search_words import SearchWords
from tripup.report.problems import badness
from tripup.report.summary import Summary
from tripup.report.timeline import TimelineStep
from tripup.store.catalog.store import Catalog, Run

# A reproduction's trials are one incident and what it was shrunk to, of which these sections would mislead.
_ABOUT_A_SWEEP = ("heat-map", "deviation", "rates")


@dataclass
class RunView:
    """A run, as the templates in run/ see it."""

    catalog: Catalog
    summary: Summary
    history: BuildHistory

    def has_section(self, name: str) -> bool:
        """Returns whether the page has the section of this name. Only a build's page lists runs."""
        if self.summary.is_reproduction and name in _ABOUT_A_SWEEP:
            return False
        return name != "runs"

    @property
    def latest_run(self) -> Run | None:
        """The latest of the runs that the page joins, or None if it shows one run."""
        return None

    @property
    def origin(self) -> str:
        """Where the trials come from, in words."""
        return f"run {self.run.id} of build {self.run.build}, with seed {self.run.seed}"

    @cached_property
    def changes(self) -> Diff | None:
        """How the run's cases differ from their results in earlier builds."""
        return self.history.changes_in_run(self.catalog, self.run)

    @property
    def untried_failures(self) -> int:
        """How many failures of the build before are not among the trials."""
        if self.changes is None:
            return 0
        tried = {(trial.id, trial.model) for trial in self.trials}
        dropped = [case.trial for case in self.changes.dropped]
        return sum(trial.passed is False and (trial.id, trial.model) not in tried for trial in dropped)

    @property
    def run(self) -> Run:
        return self.summary.run

    @cached_property
    def scenarios(self) -> dict[str, Scenario]:
        """The run's scenarios, by id."""
        return {scenario.id: scenario for scenario in self.summary.scenarios}

    def names(self, scenarios: list[str]) -> list[str]:
        """Returns the names of the scenarios with these ids."""
        return [words.scenario_name(self.scenarios[id]) for id in scenarios if id in self.scenarios]

    def reference(self, trial: Trial) -> str:
        """Returns the arguments by which a command names one of the trials."""
        return words.trial_reference(trial, self.run.id)

    def search_words(self, trial: Trial) -> str:
        """Returns what a filter should match besides the trial's row: its agent, and the tools that its faults hit."""
        scenario = self.scenarios.get(trial.scenario)
        names = self._search_words[trial.scenario].behind(fault.on for fault in trial.faults) if scenario else []
        if scenario:
            names.append(scenario.agent)
        if trial.spread:
            names.append(trial.spread["entered_at"] or "")
        return " ".join(names)

    @cached_property
    def _search_words(self) -> dict[str, SearchWords]:
        return {name: SearchWords([self.catalog.find_baseline(self.run.id, name)]) for name in self.scenarios}

    @cached_property
    def trials(self) -> list[Trial]:
        """The run's trials, worst first."""
        return sorted(self.catalog.trials(self.run.id), key=badness)

    @property
    def is_sweep(self) -> bool:
        """Whether the run tried faults case by case.

        A soak or a real job is a single trial, of which rates and a map would say nothing.
        """
        return any(trial.kind == "case" for trial in self.trials)

    @cached_property
    def incidents(self) -> list[Trial]:
        """The trial that stands for each production incident."""
        firsts = {trial.index for trial, _ in self.summary.incidents}
        return [trial for trial in self.trials if trial.incident and trial.index in firsts]

    def trial_view(self, trial: Trial) -> "TrialView":
        """Returns one of the run's trials, as the templates in trial/ see it."""
        return TrialView(self.catalog, self.run, trial)

    @cached_property
    def to_review(self) -> list[Trial]:
        """The gray cases that nobody has settled."""
        return [trial for trial in self.trials if trial.needs_review and not trial.review]

    @cached_property
    def heat_maps(self) -> list[heat_map.HeatMap]:
        """A heat map for each agent and model of a sweep."""
        if not self.is_sweep:
            return []
        return heat_map.maps(self.trials, self.scenarios)


@dataclass
class TrialView:
    """A trial, as the templates in trial/ see it. A trial that came from a report may lack its histories."""

    catalog: Catalog
    run: Run
    trial: Trial

    @property
    def reference(self) -> str:
        """The arguments by which a command names this trial."""
        return words.trial_reference(self.trial, self.run.id)

    @property
    def findings(self) -> list[Finding]:
        return findings_of(self.trial)

    @property
    def events(self) -> list[tuple[str, str]]:
        """What happened in a real job, as labels and texts."""
        return events_of(self.trial)

    @cached_property
    def scenario(self) -> Scenario | None:
        scenarios = self.catalog.scenarios(self.run.id)
        return next((scenario for scenario in scenarios if scenario.id == self.trial.scenario), None)

    @cached_property
    def history(self) -> History | None:
        return self.catalog.find_history(self.run.id, self.trial.index)

    @property
    def is_compared(self) -> bool:
        """Whether the trial is held against a baseline. A soak and a real job are not."""
        return self.trial.kind == "case"

    @cached_property
    def baseline(self) -> History | None:
        if not self.is_compared:
            return None
        return self.catalog.find_baseline(self.run.id, self.trial.scenario)

    def why_unpaired(self, step: TimelineStep) -> str:
        """Returns the words that stand beside a step which the other timeline lacks."""
        if not (self.trial.incident and self.history):
            return "not in the baseline"
        if any(step.number in call.carried_by for call in self.history.calls):
            return "a trace shows a tool, but not its requests"
        return "not in the trace"

    @cached_property
    def pairs(self) -> list[side_by_side.Pair]:
        """The trial's steps beside the baseline's, or for an incident, beside those in production."""
        if not self.history:
            return []
        if self.trial.incident:
            return side_by_side.incident_pairs(self.trial, self.history)
        return side_by_side.pairs(self.baseline or History(), self.history, self.trial)
