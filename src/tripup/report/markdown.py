"""Writes the report in Markdown, for a pull request's comment or a CI job's summary."""

from collections.abc import Iterator

from tripup.core import words
from tripup.core.text import clip, count
from tripup.report import changed_writes, diff, drift, exploration, incidents, soak, tables
from tripup.report.comparison import Diff
from tripup.report.markup import block, bullets, code, prose, table
from tripup.report.problems import FailureGroup
from tripup.report.summary import Summary

_ROOM = 40_000  # characters for the problems; GitHub refuses a comment of more than 65,536


def dump(summary: Summary, since: Diff | None = None) -> list[bytes]:
    """Returns the report, in chunks for `files.write`. `since` is how the run differs from earlier builds."""
    return ["\n\n".join(_blocks(summary, since)).encode(), b"\n"]


def _blocks(summary: Summary, since: Diff | None) -> Iterator[str]:
    yield f"## tripup: {summary.label}, {summary.verdict}"
    yield f"Build {code(summary.run.build)}. {words.tally_line(summary.tally)}."
    yield from drift.markdown(summary.gate_record)
    changed = [*diff.markdown(since), *changed_writes.markdown(summary.changed_baselines)]
    yield from changed
    labelled = [(problem.outcome.upper(), problem) for problem in summary.problems + summary.inconclusive]
    labelled += [("WARNING", problem) for problem in summary.warnings]
    room = _ROOM - sum(map(len, changed))
    for number, (label, problem) in enumerate(labelled):
        text = _problem(label, problem, summary.run.id)
        room -= len(text)
        if room < 0:
            yield f"The JSON and HTML reports hold {count(len(labelled) - number, 'more problem')}."
            break
        yield text
    yield from incidents.markdown([trial for trial, _ in summary.incidents])
    yield from exploration.markdown(summary.scenarios, summary.run.id)
    yield from soak.markdown(summary.scenarios)
    lists = {
        "Fixed": [entry.line for entry in summary.fixed],
        "Accepted": [problem.line for problem in summary.accepted],
        "Thresholds": [threshold.text for threshold in summary.thresholds],
        "How far to trust this": [f"{label}: {text}" for label, text in summary.guard.lines],
        "Flaky": tables.flaky_lines(summary.statistics),
    }
    for title, lines in lists.items():
        if lines:
            yield from (f"### {title}", bullets(lines))
    yield "<details><summary>Rates and costs</summary>"
    for head, rows in tables.every_table(summary.statistics):
        yield table(list(map(prose, head)), [[prose(cell) for cell in row] for row in rows])
    yield from (tables.READING, "</details>", "<details><summary>Question, inputs and limits</summary>")
    yield from (prose(summary.question), "Inputs:", bullets(summary.inputs))
    if summary.limits:
        yield from ("Limits:", bullets(summary.limits))
    yield "</details>"


def _problem(label: str, problem: FailureGroup, run: str) -> str:
    lines = [*problem.evidence(), words.next_step(problem.example, words.trial_reference(problem.example, run))]
    title = f"### {label} {prose(problem.title)}".rstrip() + f", {count(problem.trials, 'trial')}"
    blocks = [title, block(f"{name:<10}{clip(text, 400)}" for name, text in lines)]
    proven = problem.proven_fix
    if proven:
        summary = f"<details><summary>Proven fix: {proven.title}</summary>"
        blocks += [summary, block(proven.diff, "diff"), "</details>"]
    return "\n\n".join(blocks)
