"""Describes runs for a list of them: whose each was, of what kind, and how it ended."""

from typing import NamedTuple

from tripup.config.gate import Threshold
from tripup.core import words
from tripup.core.verdicts import Scenario
from tripup.report.accepted import Acceptances
from tripup.report.summary import Summary, summarize
from tripup.store.catalog.store import Catalog, Run
from tripup.store.gate_record import FORMAT, NOTE_KIND, GateRecord

_MOST_VERDICTS = 100  # each takes a reading of all the run's trials


class RunLine(NamedTuple):
    """One run in a list. The oldest of a long list have no summary."""

    run: Run
    agents: str
    kind: str
    trials: int
    failed: int
    summary: Summary | None

    @property
    def fail_on(self) -> str:
        """What failed the run, if that was not the usual outcomes."""
        return ",".join(self.run.settings.get("config", {}).get("gate", {}).get("fail_on") or ())


def lines(catalog: Catalog, runs: list[Run], accepted: Acceptances, thresholds: list[Threshold]) -> list[RunLine]:
    """Returns a line for each of these runs, which come oldest first. The newest line is first."""
    counts = catalog.counts()
    found = []
    for place, run in enumerate(reversed(runs)):
        scenarios = catalog.scenarios(run.id)
        agents = words.listed(dict.fromkeys(scenario.agent.removesuffix(" (rescue)") for scenario in scenarios), 2)
        summary = summarize(catalog, run, accepted, thresholds) if place < _MOST_VERDICTS else None
        found.append(RunLine(run, agents, _kind(catalog, run, scenarios), *counts[run.id], summary))
    return found


def _kind(catalog: Catalog, run: Run, scenarios: list[Scenario]) -> str:
    """Names the kind of a run, such as "quick sweep" or "real job"."""
    if next(catalog.trials(run.id)).kind == "rescue":
        return "real job"
    if catalog.notes.get(NOTE_KIND, run.id, GateRecord, format=FORMAT):
        return "gate"
    if any(scenario.soak for scenario in scenarios):
        return "soak"
    if any(scenario.exploration for scenario in scenarios):
        return "exploration"
    if not run.settings:  # a report does not say how its trials were chosen
        return "from a report"
    if run.settings.get("command") == "reproduce":
        return "incident"
    if run.settings.get("cases"):
        return "named faults"
    return "quick sweep" if run.settings.get("quick") else "sweep"
