"""Compares two builds case by case, for `tripup diff`."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

from tripup.core import words
from tripup.core.findings import EXPECTATION_CHECKS, main_finding
from tripup.core.terminal import Style
from tripup.core.text import count
from tripup.core.verdicts import Scenario, Trial, passes
from tripup.core.writes import BaselineWrites, WriteChange
from tripup.grading.snapshots.comparison import compare_snapshots
from tripup.report import changed_writes
from tripup.report.accepted import entry_for
from tripup.report.builds import Build, Case, CaseKey
from tripup.report.problems import badness
from tripup.store.catalog.causes import Cause, causes, pair_scenarios

FORMAT = 1
Kind = Literal["new_failures", "worse", "fixed", "changed"]
_HEADINGS: dict[Kind, tuple[str, str]] = {
    "new_failures": ("NEW FAILURES", "red"),
    "worse": ("WORSE", "red"),
    "fixed": ("FIXED", "green"),
    "changed": ("CHANGED", "yellow"),
}
_MOST_ROWS = 40


class OutcomeChange(Struct):
    """One case's results in two builds. `before` is None if the first build did not try it."""

    before: Case | None
    after: Case


class WriteDifferences(Struct):
    """How the writes of one baseline differ in the second build."""

    scenario: str  # its id
    name: str
    model: str
    approved: bool  # they were when the second build ran; if not, they are held against those approved then
    changes: list[WriteChange]


class Diff(Struct):
    """What differs between two builds. `before` and `after` are their labels."""

    before: str
    after: str
    causes: list[Cause]
    changes: dict[Kind, list[OutcomeChange]]
    unchanged: int = 0
    added: int = 0  # cases that only the second build tried, and did not fail
    dropped: list[Trial] = []  # cases that only the first build tried
    writes: list[WriteDifferences] = []

    @property
    def regressions(self) -> int:
        """How many cases newly fail, or fail in a worse way, and how many writes changed without approval."""
        unapproved = sum(len(found.changes) for found in self.writes if not found.approved)
        return len(self.changes["new_failures"]) + len(self.changes["worse"]) + unapproved


def compare(before: Build, after: Build) -> Diff:
    """Returns the differences between two builds, with the worst changes of each kind first."""
    changes_by_kind: dict[Kind, list[OutcomeChange]] = {kind: [] for kind in _HEADINGS}
    diff = Diff(before.label, after.label, causes(before.fingerprints, after.fingerprints), changes_by_kind)
    # A renamed agent or a reworded task gives every case a new id. Its faults still say which case it was.
    old_scenario_ids = pair_scenarios(before.fingerprints, after.fingerprints)
    unmatched = _test_cases(before)
    by_spec = {
        (case.trial.scenario, case.trial.spec, case.trial.model): key
        for key, case in unmatched.items()
        if key not in after.cases
    }
    for key, case in _test_cases(after).items():
        trial = case.trial
        old_scenario = old_scenario_ids.get(trial.scenario, trial.scenario)
        if key not in before.cases and old_scenario != trial.scenario:
            key = by_spec.get((old_scenario, trial.spec, trial.model), key)
        old = unmatched.pop(key, None)
        kind = _kind_of_change(old.trial if old else None, trial)
        if kind:
            diff.changes[kind].append(OutcomeChange(old, case))
        elif old:
            diff.unchanged += 1
        else:
            diff.added += 1
    diff.dropped = [case.trial for case in unmatched.values()]
    for scenario in after.scenarios.values():
        diff.writes += _write_differences(
            before.scenarios.get(old_scenario_ids.get(scenario.id, scenario.id)), scenario
        )
    for changes in diff.changes.values():
        changes.sort(key=lambda change: (badness(change.after.trial), change.after.trial.index))
    return diff


def _write_differences(old: Scenario | None, new: Scenario) -> Iterator[WriteDifferences]:
    """Yields, for each of a scenario's baselines, the writes that changed between two builds."""
    earlier = {writes.model: writes for writes in old.writes} if old else {}
    for writes in new.writes:
        before = earlier.get(writes.model, BaselineWrites(file=""))
        changes = [change for change in writes.changes if change not in before.changes]
        if not writes.changes and before.snapshot and writes.snapshot:
            changes = compare_snapshots(before.snapshot, writes.snapshot).changes
        if changes:
            yield WriteDifferences(new.id, words.scenario_name(new), writes.model, not writes.changes, changes)


def _test_cases(build: Build) -> dict[CaseKey, Case]:
    """Returns a build's cases other than real jobs. A real job that failed is no regression of the build."""
    return {key: case for key, case in build.cases.items() if case.trial.kind != "rescue"}


def _kind_of_change(old: Trial | None, new: Trial) -> Kind | None:
    if old is not None and old.passed is False:
        if new.passed and passes(new.outcome, new.expected) and not _has_the_failure_of(old, new):
            return "fixed"
        if new.passed is False and not entry_for(old).covers(new):
            return "worse"
    elif new.passed is False and not (old and old.passed and _has_the_failure_of(new, old)):
        return "new_failures"
    if old is not None and old.outcome is not new.outcome:
        return "changed"
    return None


def _has_the_failure_of(failed: Trial, passed: Trial) -> bool:
    """Returns whether a trial passed only because its run had another `--fail-on` than that of one that failed."""
    if failed.failed_checks:
        return any(finding.check in failed.failed_checks for finding in passed.findings)
    missed_an_expectation = any(finding.check in EXPECTATION_CHECKS for finding in failed.findings)
    return failed.outcome is passed.outcome and not missed_an_expectation


def render(diff: Diff, style: Style, short_id: Callable[[str], str] = str) -> Iterator[str]:
    """Yields the lines of a diff for the console. `short_id` abbreviates a trial's id."""
    yield style.field("builds", f"{diff.before} -> {diff.after}", indent=0)
    cause_lines = [cause.text for cause in diff.causes] or ["nothing that tripup fingerprints has changed"]
    yield from style.labelled("changes", cause_lines, most=12)
    for found in diff.writes:
        heading = style("APPROVED WRITES", "yellow") if found.approved else style("UNAPPROVED WRITES", "red")
        yield from ("", f"{heading}  {style(', '.join(filter(None, (found.name, found.model))))}")
        was = "was" if found.approved else "approved"
        yield from (style.field(label, text) for label, text in changed_writes.lines_of(found.changes, was))
    for kind, changes in diff.changes.items():
        if changes:
            yield from ("", f"{style(*_HEADINGS[kind])}  {count(len(changes), 'case')}")
            rows = [_row(change, short_id) for change in changes[:_MOST_ROWS]]
            yield from (f"  {line}" for line in style.table(["trial", "was", "now", "fault"], rows))
            if len(changes) > _MOST_ROWS:
                yield f"  and {len(changes) - _MOST_ROWS:,} more, which --json lists"
    yield ""
    yield style.field("others", _other_cases_line(diff), indent=0)
    verdict = f"{count(diff.regressions, 'regression')}, {len(diff.changes['fixed']):,} fixed"
    if diff.regressions:
        yield style("FAIL".ljust(10), "red") + verdict
    else:
        yield style("PASS".ljust(10), "green") + verdict


def _other_cases_line(diff: Diff) -> str:
    parts = [f"{count(diff.unchanged, 'case')} unchanged"]
    if diff.added:
        parts.append(f"{diff.added:,} tried only in {diff.after}")
    if diff.dropped:
        failing = sum(trial.passed is False for trial in diff.dropped)
        parts.append(f"{len(diff.dropped):,} tried only in {diff.before}, of which {failing:,} failed")
    return "; ".join(parts)


def as_json(diff: Diff) -> dict[str, Any]:
    """Returns the diff as `tripup diff --json` prints it."""

    def entry(change: OutcomeChange) -> dict[str, Any]:
        trial = change.after.trial
        return {
            "id": trial.id,
            "spec": trial.spec,
            "model": trial.model,
            "faults": trial.faults,
            "before": change.before.trial.outcome if change.before else None,
            "after": trial.outcome,
            "check": main_finding(trial).check,
            "flaky": change.after.flaky or bool(change.before and change.before.flaky),
        }

    return {
        "format": FORMAT,
        "before": diff.before,
        "after": diff.after,
        "regressions": diff.regressions,
        "causes": diff.causes,
        "writes": diff.writes,
        **{kind: list(map(entry, changes)) for kind, changes in diff.changes.items()},
        "unchanged": diff.unchanged,
        "added": diff.added,
        "dropped": [{"id": trial.id, "spec": trial.spec, "before": trial.outcome} for trial in diff.dropped],
    }


def _row(change: OutcomeChange, short_id: Callable[[str], str]) -> list[str]:
    trial = change.after.trial
    return [short_id(trial.id), _outcome_text(change.before), _outcome_text(change.after), words.faults_line(trial)]


def _outcome_text(case: Case | None) -> str:
    if case is None:
        return "not tried"
    trial = case.trial
    notes = []
    check = main_finding(trial).check
    if trial.passed is False and check not in ("", trial.outcome):
        notes.append(check)
    if case.flaky:
        notes.append(f"flaky, {case.samples[trial.outcome]} of {case.samples.total()}")
    if notes:
        return f"{trial.outcome} ({'; '.join(notes)})"
    return trial.outcome.value
