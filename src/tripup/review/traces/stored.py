"""Judge a stored run again, with today's checks."""

from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tripup.config.schema import Config
from tripup.core.registry import load_all
from tripup.core.verdicts import FAILING, Outcome, Trial
from tripup.errors import TripupError
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.intent.deviation import deviation
from tripup.grading.diagnosis.diagnose import diagnosed
from tripup.grading.team.spread import spread
from tripup.review.grader import Grader
from tripup.store.catalog.store import Catalog, Run
from tripup.store.recording import file as recording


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
    for trial in filter(only, catalog.trials(run.id)):
        evidence = Evidence(catalog.history(run.id, trial.index), *scenarios[trial.scenario])
        verdict = grader.rule(evidence, digest=trial.evidence)
        travels = spread(evidence, verdict.outcome, verdict.findings)
        findings = [*verdict.findings, *(travels.warnings() if travels else ())]
        now = replace(
            trial,
            needs_review=verdict.needs_review,
            review=verdict.review,
            evidence=verdict.evidence,
            deviation=deviation(evidence, verdict.findings),
            spread=msgspec.to_builtins(travels),
        )
        if verdict.needs_review and trial.review and trial.review.by_model and not grader.judge:
            now = trial  # the evidence is the same, so what the run's judge said of it holds
        elif verdict.outcome is trial.outcome:  # so whatever it was expected to be, it still is or is not
            unmet = [finding for finding in trial.findings if finding.check == "unmet-expectation"]
            now = replace(now, findings=[*unmet, *findings])
        else:
            passes = verdict.outcome in trial.expected if trial.expected else verdict.outcome not in FAILING
            passed = None if verdict.outcome is Outcome.INCONCLUSIVE else passes
            now = replace(now, outcome=verdict.outcome, passed=passed, findings=findings)
        yield trial, diagnosed(now, evidence, now.findings)


def _volatile(folder: Path, scenario: str) -> dict[str, list[str]]:
    """The arguments that differ in every run, which the rehearsal learnt and the recording keeps."""
    if not (path := next(folder.glob(f"*-{scenario}.jsonl"), None)):
        raise TripupError(f"the recording of this run is not in {folder}. Restore it, or run the sweep again.")
    facts = [record for record in recording.read(path) if isinstance(record, recording.ScenarioFacts)]
    return facts[-1].volatile_fields if facts else {}
