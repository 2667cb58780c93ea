"""Reads the incident that `tripup reproduce` is given: a saved case, or one trace of a file."""

import sys
from pathlib import Path

from tripup.config.schema import Config
from tripup.core.findings import main_finding
from tripup.core.incident import Incident
from tripup.core.registry import load_all
from tripup.core.terminal import Style, say
from tripup.core.text import clip, count
from tripup.core.verdicts import Trial
from tripup.errors import TripupError
from tripup.review.grader import rules_of
from tripup.review.traces.failures import failures_in
from tripup.review.traces.files import read_text, read_traces
from tripup.review.traces.grading import grade
from tripup.review.traces.incidents import Scrub, incident_of
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.trace import SHAPE, Trace, UnreadablePart
from tripup.store import incidents

_MOST_LISTED = 10


def read_incident(file: str, wanted: str | None, config: Config, root: Path, scrub: Scrub) -> Incident:
    """Returns the incident in a file, without its secrets. `wanted` is the id of a trace, or the start of one."""
    text = read_text(file)
    if incidents.is_saved_case(text):
        return incidents.load(Path(file))
    load_all(root / plugin for plugin in config.plugins)
    kinds = ToolKinds(tuple(config.reads), tuple(config.writes), tuple(config.idempotent))
    traces = _traces_in(file, text)
    if wanted:
        traces = _named(traces, wanted, file)
    rules = rules_of(config, {})
    trace, trial = _chosen([(trace, grade(trace, 0, kinds, rules)) for trace in traces], kinds, file, scrub)
    incident = incident_of(trace, trial, kinds, scrub)
    if not incident.turns:
        raise TripupError(
            f"trace {clip(trace.id)} holds no message of the user, so its task is not known. "
            "Export it with the content of its messages."
        )
    return incident


def _traces_in(file: str, text: str) -> list[Trace]:
    items = list(read_traces(file, text))
    traces = [item for item in items if isinstance(item, Trace)]
    unread = [f"{file}, line {item.line}: {item.problem}" for item in items if isinstance(item, UnreadablePart)]
    if not traces:
        raise TripupError(unread[0] if unread else f"no trace was found in {file}. {SHAPE}")
    if unread:
        _note(f"{count(len(unread), 'part')} of the file could not be read. The first: {unread[0]}")
    return traces


def _named(traces: list[Trace], wanted: str, file: str) -> list[Trace]:
    found = [trace for trace in traces if trace.id == wanted]
    found = found or [trace for trace in traces if trace.id.startswith(wanted)]
    if not found:
        raise TripupError(f'--trace: no id in {file} starts with "{wanted}". `tripup grade {file}` lists them.')
    return found


def _chosen(graded: list[tuple[Trace, Trial]], kinds: ToolKinds, file: str, scrub: Scrub) -> tuple[Trace, Trial]:
    """Returns the only trace, or the only one in which something went wrong. Raises TripupError if that is unclear."""
    if len(graded) == 1:
        return graded[0]
    suspects = [(trace, trial) for trace, trial in graded if not trial.passed]
    suspects = suspects or [(trace, trial) for trace, trial in graded if failures_in(trace, kinds)]
    if len(suspects) == 1:
        _note(f"Of the {len(graded):,} traces in {file}, only {suspects[0][0].id} went wrong, so that one is run.")
        return suspects[0]
    listed = suspects or graded
    lines = [f"\n  {trace.id}  {trial.outcome}  {clip(scrub(_gist(trial)), 80)}" for trace, trial in listed]
    more = f"\n  and {len(lines) - _MOST_LISTED:,} more" if len(lines) > _MOST_LISTED else ""
    raise TripupError(
        f"{file} holds {len(graded):,} traces. Choose one with --trace ID:{''.join(lines[:_MOST_LISTED])}{more}"
    )


def _gist(trial: Trial) -> str:
    return main_finding(trial).message or trial.answer


def _note(text: str) -> None:
    say(sys.stderr, [Style.of(sys.stderr).field("note", text, indent=0)])
