"""Two builds, case by case."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

from tripup.core import words
from tripup.core.findings import main_finding
from tripup.core.terminal import Style
from tripup.core.text import count
from tripup.core.verdicts import Trial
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
    before: Case | None
    after: Case


class Diff(Struct):
    before: str
    after: str
    causes: list[Cause]
    changes: dict[Kind, list[OutcomeChange]]
    unchanged: int = 0
    added: int = 0  # cases that only the second build tried, and did not fail
    dropped: list[Trial] = []  # cases that only the first build tried

    @property
    def regressions(self) -> int:
        return len(self.changes["new_failures"]) + len(self.changes["worse"])


def compare(before: Build, after: Build) -> Diff:
    diff = Diff(before.label, after.label, causes(before.fingerprints, after.fingerprints), {k: [] for k in _HEADINGS})
    # A renamed agent or a reworded task gives every case a new id. Its faults still say which case it was.
    was = pair_scenarios(before.fingerprints, after.fingerprints)
    left = _tests(before)
    by_spec = {
        (case.trial.scenario, case.trial.spec, case.trial.model): key
        for key, case in left.items()
        if key not in after.cases
    }
    for key, case in _tests(after).items():
        trial = case.trial
        if key not in before.cases and was.get(trial.scenario, trial.scenario) != trial.scenario:
            key = by_spec.get((was[trial.scenario], trial.spec, trial.model), key)
        old = left.pop(key, None)
        if kind := _kind(old.trial if old else None, trial):
            diff.changes[kind].append(OutcomeChange(old, case))
        elif old:
            diff.unchanged += 1
        else:
            diff.added += 1
    diff.dropped = [case.trial for case in left.values()]
    for changes in diff.changes.values():
        changes.sort(key=lambda change: (badness(change.after.trial), change.after.trial.index))
    return diff


def _tests(build: Build) -> dict[CaseKey, Case]:
    """A real job that failed is no regression of the build that it ran on."""
    return {key: case for key, case in build.cases.items() if case.trial.kind != "rescue"}


def _kind(old: Trial | None, new: Trial) -> Kind | None:
    if old is None or old.passed is not False:
        if new.passed is False:
            return "new_failures"
    elif new.passed:
        return "fixed"
    elif new.passed is False and not entry_for(old).covers(new):
        return "worse"
    return "changed" if old and old.outcome is not new.outcome else None


def render(diff: Diff, style: Style, short_id: Callable[[str], str] = str) -> Iterator[str]:
    yield style.field("builds", f"{diff.before} -> {diff.after}", indent=0)
    beneath = [cause.text for cause in diff.causes] or ["nothing that tripup fingerprints has changed"]
    yield from style.labelled("beneath", beneath, most=12)
    for kind, changes in diff.changes.items():
        if changes:
            yield from ("", f"{style(*_HEADINGS[kind])}  {count(len(changes), 'case')}")
            rows = [_row(change, short_id) for change in changes[:_MOST_ROWS]]
            yield from (f"  {line}" for line in style.table(["trial", "was", "now", "fault"], rows))
            if len(changes) > _MOST_ROWS:
                yield f"  and {len(changes) - _MOST_ROWS:,} more, which --json lists"
    failing = sum(trial.passed is False for trial in diff.dropped)
    rest = {
        f"{count(diff.unchanged, 'case')} unchanged": True,
        f"{diff.added:,} tried only in {diff.after}": diff.added,
        f"{len(diff.dropped):,} tried only in {diff.before}, of which {failing:,} failed": diff.dropped,
    }
    yield from ("", style.field("others", "; ".join(text for text, applies in rest.items() if applies), indent=0))
    verdict = f"{count(diff.regressions, 'regression')}, {len(diff.changes['fixed']):,} fixed"
    yield (style("FAIL".ljust(10), "red") if diff.regressions else style("PASS".ljust(10), "green")) + verdict


def as_json(diff: Diff) -> dict[str, Any]:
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
        **{kind: list(map(entry, changes)) for kind, changes in diff.changes.items()},
        "unchanged": diff.unchanged,
        "added": diff.added,
        "dropped": [{"id": trial.id, "spec": trial.spec, "before": trial.outcome} for trial in diff.dropped],
    }


def _row(change: OutcomeChange, short_id: Callable[[str], str]) -> list[str]:
    trial = change.after.trial
    return [short_id(trial.id), _state(change.before), _state(change.after), words.faults_line(trial)]


def _state(case: Case | None) -> str:
    if case is None:
        return "not tried"
    trial = case.trial
    check = main_finding(trial).check if trial.passed is False else ""
    notes = [] if check in ("", trial.outcome) else [check]
    if case.flaky:
        notes.append(f"flaky, {case.samples[trial.outcome]} of {case.samples.total()}")
    return trial.outcome + (f" ({'; '.join(notes)})" if notes else "")
