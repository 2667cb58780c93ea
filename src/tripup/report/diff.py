"""Writes the differences between builds for the console, as Markdown and as JSON."""

from collections.abc import Callable, Iterator
from typing import Any

from tripup.core import words
from tripup.core.findings import main_finding
from tripup.core.terminal import Style
from tripup.core.text import count
from tripup.report import changed_writes
from tripup.report.comparison import HEADINGS, Diff, Kind, OutcomeChange
from tripup.report.markup import code, prose, table

FORMAT = 1
_COLOURS: dict[Kind, str] = {"new_failures": "red", "worse": "red", "fixed": "green"}
_LABELS = {0: ("PASS", "green"), 1: ("FAIL", "red"), 3: ("UNSURE", "yellow")}
_MOST_ROWS = 40
_MOST_MARKDOWN_ROWS = 20


def render(diff: Diff, style: Style, short_id: Callable[[str], str] = str) -> Iterator[str]:
    """Yields the lines of a diff for the console. `short_id` abbreviates a trial's id."""
    yield style.field("builds", f"{diff.before} -> {diff.after}", indent=0)
    yield from style.labelled("changes", diff.cause_lines, most=12)
    for found in diff.writes:
        heading = style("APPROVED WRITES", "yellow") if found.approved else style("UNAPPROVED WRITES", "red")
        yield from ("", f"{heading}  {style(', '.join(filter(None, (found.name, found.model))))}")
        was = "was" if found.approved else "approved"
        yield from (style.field(label, text) for label, text in changed_writes.lines_of(found.changes, was))
    for kind, changes in diff.changes.items():
        if changes:
            heading = style(HEADINGS[kind].upper(), _COLOURS.get(kind, "yellow"))
            yield from ("", f"{heading}  {count(len(changes), 'case')}")
            rows = [_row(diff, change, short_id) for change in changes[:_MOST_ROWS]]
            yield from (f"  {line}" for line in style.table(["trial", "was", "now", "fault"], rows))
            if len(changes) > _MOST_ROWS:
                yield f"  and {len(changes) - _MOST_ROWS:,} more, which --json lists"
    yield ""
    if diff.regressed:
        worst = diff.regressed[0].after
        yield style.field("look", f"tripup show {words.trial_reference(worst.trial, worst.run)}", indent=0)
    yield style.field("others", _other_cases_line(diff), indent=0)
    label, colour = _LABELS[diff.exit_code]
    yield style(label.ljust(10), colour) + diff.verdict


def _row(diff: Diff, change: OutcomeChange, short_id: Callable[[str], str]) -> list[str]:
    trial = change.after.trial
    return [short_id(trial.id), _was(diff, change), change.now, words.faults_line(trial)]


def _was(diff: Diff, change: OutcomeChange) -> str:
    """Returns the earlier result, with its build if that is not the one that the heading names."""
    if change.before and change.before.build != diff.before:
        return f"{change.was} in {change.before.build}"
    return change.was


def _other_cases_line(diff: Diff) -> str:
    parts = [f"{count(diff.unchanged, 'case')} unchanged"]
    if diff.added:
        parts.append(f"{diff.added:,} tried only in {diff.after}")
    if diff.dropped:
        failing = sum(case.trial.passed is False for case in diff.dropped)
        parts.append(f"{len(diff.dropped):,} tried only in {diff.before}, of which {failing:,} failed")
    return "; ".join(parts)


def markdown(diff: Diff | None) -> Iterator[str]:
    """Yields the Markdown blocks about what a run changed, or nothing if no build came before it."""
    if diff is None:
        return
    yield f"Since build {code(diff.before)}: {diff.verdict}."
    changes = diff.regressed + diff.changes["fixed"]
    if not changes:
        return
    rows = []
    for change in changes[:_MOST_MARKDOWN_ROWS]:
        trial = change.after.trial
        texts = [words.faults_line(trial), _was(diff, change), change.now, change.first_seen or ""]
        rows.append([code(trial.id), *(prose(text, 160) for text in texts)])
    yield table(["Trial", "Fault", "Was", "Now", "First seen"], rows)
    if len(changes) > len(rows):
        yield f"`tripup diff` lists {len(changes) - len(rows):,} more."
    yield prose(f"What changed: {'; '.join(diff.cause_lines)}.")


def entry(change: OutcomeChange) -> dict[str, Any]:
    """Returns one case of a diff as JSON."""
    trial = change.after.trial
    return {
        "id": trial.id,
        "spec": trial.spec,
        "model": trial.model,
        "faults": trial.faults,
        "before": change.before.trial.outcome if change.before else None,
        "after": trial.outcome,
        "check": main_finding(trial).check,
        "flaky": change.flaky,
        "before_build": change.before.build if change.before else None,
        "first_seen": change.first_seen,
        "run": change.after.run,
        "index": trial.index,
    }


def as_json(diff: Diff) -> dict[str, Any]:
    """Returns the diff as `tripup diff --json` prints it."""
    dropped = [case.trial for case in diff.dropped]
    return {
        "format": FORMAT,
        "before": diff.before,
        "after": diff.after,
        "regressions": diff.regressions,
        "causes": diff.causes,
        "writes": diff.writes,
        **{kind: list(map(entry, changes)) for kind, changes in diff.changes.items()},
        "unchanged": diff.unchanged,
        "still_failing": diff.still_failing,
        "added": diff.added,
        "dropped": [{"id": trial.id, "spec": trial.spec, "before": trial.outcome} for trial in dropped],
    }
