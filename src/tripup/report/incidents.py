"""Renders what a trial shows about its production incident, with the two timelines side by side."""

import textwrap
from collections.abc import Iterator
from itertools import zip_longest

from tripup.core import words
from tripup.core.calls import History
from tripup.core.terminal import Style
from tripup.core.text import clip, printable
from tripup.core.verdicts import Trial
from tripup.report.markup import bullets, prose
from tripup.report.pages.side_by_side import Pair, incident_pairs
from tripup.report.timeline import TimelineStep

_WIDTH = 120  # where the output is no terminal
_GUTTER = " | "
_MOST_LINES = 3  # of one text
_LOOKS = {"again": "red", "other-failure": "red", "not-again": "green", "not-reproduced": "yellow"}


def facts(trial: Trial) -> list[tuple[str, str]]:
    """Returns labelled lines about a trial's incident, other than its result."""
    found = trial.incident
    if found is None:
        return []
    source = found.source
    lines = [("trace", f"{source.trace}, from production".removeprefix(", ")), ("showed", source.finding)]
    lines += [("faults" if not number else "", words.fault_line(fault)) for number, fault in enumerate(trial.faults)]
    if found.matters and found.matters != trial.spec:
        lines.append(("matters", f"this alone makes it fail: {found.matters}"))
    if found.parts_at:
        lines.append(("parts at", f"step {found.parts_at} of production"))
    answered = [f"{words.listed(targets, 4)} by {who}" for who, targets in found.answered_by.items()]
    lines += [("answered", "; ".join(answered)), ("saved in", found.saved_in)]
    return [(label, text) for label, text in lines if text]


def console(trial: Trial, history: History | None, style: Style) -> Iterator[str]:
    """Yields the block about a trial's incident. Given its history, that holds the timelines."""
    found = trial.incident
    if found is None:
        return
    yield ""
    if trial.passed and history is None:
        yield style.field("incident", f"{found.source.name}, from production, does not happen again", indent=0)
        return
    yield f"{style('INCIDENT', 'bold')}  {style(found.source.name)}"
    yield from (style.field(label, text, longest=300) for label, text in facts(trial))
    if history:
        yield from ("", *_columns(incident_pairs(trial, history), style), "")
    yield style(clip(found.summary, 600), _LOOKS[found.result])


def markdown(trials: list[Trial]) -> Iterator[str]:
    """Yields the blocks about the incidents of a run."""
    for trial in trials:
        if trial.incident:
            yield f"### From production: {prose(trial.incident.source.name)}"
            yield prose(trial.incident.summary)
            yield bullets([f"{label or 'and'}: {clip(text, 300)}" for label, text in facts(trial)])


def _columns(pairs: list[Pair], style: Style) -> Iterator[str]:
    width = ((style.width or _WIDTH) - len(_GUTTER) - 2) // 2
    yield "  " + style(f"{'production':<{width}}{_GUTTER}today", "dim")
    for pair in pairs:
        if pair.skipped:
            yield "  " + style(f"({pair.skipped:,} more steps)", "dim")
            continue
        for left, right in zip_longest(_cell(pair.baseline, width), _cell(pair.trial, width), fillvalue=""):
            yield f"  {left:<{width}}{style(_GUTTER, 'dim')}{right}".rstrip()


def _cell(step: TimelineStep | None, width: int) -> list[str]:
    """Returns a step's lines. A tool's result is left out of the next prompt, since it stands just above."""
    if step is None:
        return []
    title = f"{step.number:>2} {step.title}"
    if step.fault:
        title += f"  << {step.fault}"
    lines = textwrap.wrap(printable(title), width, subsequent_indent="   ")
    for label, text in step.details:
        if label != "original" and (label != "prompt" or text.startswith("user: ")):
            line = printable(clip(f"{label} {text}".removeprefix("prompt "), _MOST_LINES * (width - 12)))
            lines += textwrap.wrap(line, width, initial_indent="     ", subsequent_indent="       ")
    return lines
