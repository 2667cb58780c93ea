"""Prepares a stored run to be graded again with today's checks, and updates its trials."""

from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tripup.config.schema import Config
from tripup.core.reading import RULES
from tripup.core.registry import load_all
from tripup.core.verdicts import Outcome, Trial
from tripup.errors import TripupError
from tripup.grading.checks.base import Evidence
from tripup.review.decisions import Decisions
from tripup.review.grader import Expectation, Grader, Submission, fail_on_of, rules_of
from tripup.store.catalog.store import Catalog, Run
from tripup.store.recording import file as recording

# The fields of a trial that grading gives. The others say which trial it is, and what happened in it.
_GRADED = (
    "outcome",
    "passed",
    "findings",
    "needs_review",
    "review",
    "read_by",
    "evidence",
    "deviation",
    "spread",
    "diagnosis",
    "root_cause",
)


def find_run(catalog: Catalog, name: str) -> Run:
    """Returns the run with this id or start of an id, or the latest with this build label. `last` is the latest."""
    if name == "last":
        return catalog.last_run()
    runs = catalog.runs()
    by_id = [run for run in runs if run.id.startswith(name)]
    if len(by_id) > 1:
        raise TripupError(f'"{name}" starts the ids of {len(by_id)} runs. Give more of it.')
    found = by_id or [run for run in runs if run.build == name]
    if not found:
        raise TripupError(f'the catalog has no run or build named "{name}". `--run last` takes the latest.')
    return found[-1]


def grader_of(run: Run, decided: Decisions) -> Grader:
    """Returns a grader with today's decisions, that fails the outcomes which the run did."""
    return Grader(decided, fail_on_of(_config_of(run)))


def submissions(
    catalog: Catalog, run: Run, root: Path, only: Callable[[Trial], bool] | None = None
) -> Iterator[tuple[Trial, Submission]]:
    """Yields each trial of a stored run, with its history as the grader takes it."""
    config = _config_of(run)
    load_all(root / plugin for plugin in config.plugins)
    folder = root / run.settings.get("recordings", config.recordings)
    baselines = {}
    rules = {}
    for scenario in catalog.scenarios(run.id):
        baselines[scenario.id] = catalog.baseline(run.id, scenario.id)
        rules[scenario.id] = rules_of(config, _volatile_fields(folder, scenario.id))
    for trial in filter(only, catalog.trials(run.id)):
        baseline = None if trial.incident and trial.incident.graded_alone else baselines[trial.scenario]
        evidence = Evidence(catalog.history(run.id, trial.index), baseline, rules[trial.scenario])
        expectation = Expectation(tuple(trial.expected), task_is_to_refuse=trial.expected == [Outcome.ESCALATED])
        yield trial, Submission(evidence, trial.id, expectation, digest=trial.evidence)


def updated(trial: Trial, regraded: Trial) -> Trial:
    """Returns a stored trial with the verdict of `regraded`, unless grading it again cannot replace its own."""
    if trial.kind != "case":  # a soak's verdict is about all its turns, and a real job has none
        return trial
    settled_by_format_1_judge = trial.review and trial.review.by_model and trial.read_by == RULES
    if regraded.needs_review and settled_by_format_1_judge:  # the evidence is the same, so its reply still holds
        return trial
    if regraded.outcome is trial.outcome and regraded.passed != trial.passed:  # a gate held it to more than its outcome
        return trial
    return replace(trial, **{name: getattr(regraded, name) for name in _GRADED})


def _config_of(run: Run) -> Config:
    return msgspec.convert(run.settings.get("config", {}), Config)


def _volatile_fields(folder: Path, scenario: str) -> dict[str, list[str]]:
    """Returns the arguments that differ in every run, which the rehearsal learnt and the recording keeps."""
    path = next(folder.glob(f"*-{scenario}.jsonl"), None)
    if not path:
        raise TripupError(f"the recording of this run is not in {folder}. Restore it, or run the sweep again.")
    facts = [record for record in recording.read(path) if isinstance(record, recording.ScenarioFacts)]
    return facts[-1].volatile_fields if facts else {}
