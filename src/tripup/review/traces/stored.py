"""Judge a stored run again, with today's checks."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tripup.config.schema import Config
from tripup.core.registry import load_all
from tripup.core.verdicts import Outcome, Trial
from tripup.errors import TripupError
from tripup.grading.checks.base import Evidence, Rules
from tripup.review.grader import Expectation, Grader, fail_on_of
from tripup.store.catalog.store import Catalog, Run
from tripup.store.recording import file as recording

# The fields of a trial that grading gives. The others say which trial it is, and what happened in it.
_GRADED = (
    "outcome",
    "passed",
    "findings",
    "needs_review",
    "review",
    "evidence",
    "deviation",
    "spread",
    "diagnosis",
    "root_cause",
)


def find_run(catalog: Catalog, name: str) -> Run:
    """By its id or the start of it, by its build's label, or `last`."""
    if name == "last":
        return catalog.last_run()
    runs = catalog.runs()
    named = [run for run in runs if run.id.startswith(name)]
    if len(named) > 1:
        raise TripupError(f'"{name}" starts the ids of {len(named)} runs. Give more of it.')
    if not (found := named or [run for run in runs if run.build == name]):
        raise TripupError(f'the catalog has no run or build named "{name}". `--run last` takes the latest.')
    return found[-1]


def regrade(
    catalog: Catalog, run: Run, root: Path, grader: Grader, only: Callable[[Trial], bool] | None = None
) -> Iterator[tuple[Trial, Trial]]:
    """Each trial as it was, and as it is judged now. The catalog is left as it is."""
    config = msgspec.convert(run.settings.get("config", {}), Config)
    load_all(root / plugin for plugin in config.plugins)
    folder = root / run.settings.get("recordings", config.recordings)
    tools, codes = tuple(config.escalation.tools), tuple(config.escalation.exit_codes)
    scenarios = {
        scenario.id: (
            catalog.baseline(run.id, scenario.id),
            Rules(tools, codes, _volatile(folder, scenario.id), config.sections),
        )
        for scenario in catalog.scenarios(run.id)
    }
    grader = dataclasses.replace(grader, fail_on=fail_on_of(config))
    for trial in filter(only, catalog.trials(run.id)):
        evidence = Evidence(catalog.history(run.id, trial.index), *scenarios[trial.scenario])
        yield trial, _graded_again(trial, evidence, grader)


def _graded_again(trial: Trial, evidence: Evidence, grader: Grader) -> Trial:
    if trial.kind != "case":  # a soak's verdict is about all its turns, and a real job has none
        return trial
    expectation = Expectation(tuple(trial.expected), task_is_to_refuse=trial.expected == [Outcome.ESCALATED])
    now = grader.grade(evidence, trial.id, expectation, digest=trial.evidence)
    if now.needs_review and trial.review and trial.review.by_model and not grader.judge:
        return trial  # the evidence is the same, so what the run's judge said of it holds
    if now.outcome is trial.outcome and now.passed != trial.passed:  # a gate held it to more than its outcome
        return trial
    return replace(trial, **{name: getattr(now, name) for name in _GRADED})


def _volatile(folder: Path, scenario: str) -> dict[str, list[str]]:
    """The arguments that differ in every run, which the rehearsal learnt and the recording keeps."""
    if not (path := next(folder.glob(f"*-{scenario}.jsonl"), None)):
        raise TripupError(f"the recording of this run is not in {folder}. Restore it, or run the sweep again.")
    facts = [record for record in recording.read(path) if isinstance(record, recording.ScenarioFacts)]
    return facts[-1].volatile_fields if facts else {}
