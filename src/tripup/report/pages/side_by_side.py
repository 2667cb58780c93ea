"""Lines up a trial's steps with the baseline's, and marks the words in which two texts differ."""

import operator
import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import groupby, takewhile, zip_longest

from msgspec import Struct

from tripup.core.calls import Call, History
from tripup.core.verdicts import Trial
from tripup.report import timeline
from tripup.report.timeline import TimelineStep

_MOST_ROWS = 80  # a longer timeline keeps only what lies near its ends, its faults and its first wrong step
_NEAR = 8  # rows
_LEAST_SIMILARITY = 0.5  # below this, marking the differences between two texts would not help
_MOST_MATCHED = 3000  # steps or words; matching can take the square of that
_WORD = re.compile(r" ?(?:\w+(?:[.,]\d+)*|.)")
_ENDING = re.compile(r", exit -?\d+(?:, [\w ]+)?$")  # a finding's aside on how the agent ended


class Pair(Struct):
    """One row of the timeline: a step of the baseline beside a step of the trial. Either may be missing."""

    baseline: TimelineStep | None = None
    trial: TimelineStep | None = None
    same: bool = False
    skipped: int = 0  # stands for this many rows


def pairs(baseline: History, history: History, trial: Trial) -> list[Pair]:
    """Returns the rows of a trial's timeline, with equal steps side by side. A long one is abridged."""
    return _lined_up(baseline, history, trial, _comparison_key)


def incident_pairs(trial: Trial, history: History) -> list[Pair]:
    """Returns the rows of an incident's trial, with the production timeline in the baseline's place.

    A trace shows tools and not their requests, so the steps are lined up by what was asked for alone.
    """
    production = trial.incident.source.as_history() if trial.incident else History()
    rows = _lined_up(production, history, trial, _request_key)
    for row in rows:
        row.same = False
    return rows


def _lined_up(baseline: History, history: History, trial: Trial, key: Callable[[Call], str]) -> list[Pair]:
    old = list(timeline.steps(baseline))
    new = list(timeline.steps(history, trial))
    before = [key(call) for call in baseline.calls[:_MOST_MATCHED]]
    after = [key(call) for call in history.calls[:_MOST_MATCHED]]
    # The steps before the first difference belong together, though a retry that repeats them may match more.
    shared = len(list(takewhile(bool, map(operator.eq, before, after))))
    rows = [Pair(*steps, True) for steps in zip(old[:shared], new[:shared], strict=True)]
    old_rest = old[shared:]
    new_rest = new[shared:]
    matcher = SequenceMatcher(None, before[shared:], after[shared:])
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        stretch = zip_longest(old_rest[old_start:old_end], new_rest[new_start:new_end])
        rows += [Pair(*steps, kind == "equal") for steps in stretch]
    rows += [Pair(*steps) for steps in zip_longest(old[_MOST_MATCHED:], new[_MOST_MATCHED:])]
    if len(rows) > _MOST_ROWS:
        return list(_abridged(rows))
    return rows


def differences(text: str, other: str) -> Iterator[tuple[str, bool]]:
    """Yields the text in pieces, each with whether `other` lacks it.

    A text that has little in common with it comes whole.
    """
    compared = _ENDING.sub("", text)
    ours = _WORD.findall(compared)
    theirs = _WORD.findall(_ENDING.sub("", other))
    matcher = SequenceMatcher(None, theirs, ours, autojunk=False)
    if len(text) + len(other) > _MOST_MATCHED or matcher.ratio() < _LEAST_SIMILARITY:
        yield text, False
        return
    for kind, _, _, start, end in matcher.get_opcodes():
        piece = "".join(ours[start:end])
        if piece.startswith(" "):
            yield " ", False
        if piece.strip():
            yield piece.removeprefix(" "), kind != "equal"
    yield text[len(compared) :], False


def _comparison_key(call: Call) -> str:
    """Returns a text that is equal for two calls that should be shown side by side as the same."""
    reply = None
    if call.reply:
        reply = (call.reply.text, [(tool_call.name, tool_call.arguments) for tool_call in call.reply.tool_calls])
    return repr((call.target, call.fault, call.arguments, call.result, reply))


def _request_key(call: Call) -> str:
    return repr((call.target, [tool_call.name for tool_call in call.reply.tool_calls] if call.reply else None))


def _abridged(rows: list[Pair]) -> Iterator[Pair]:
    faults = [number for number, row in enumerate(rows) if row.trial and row.trial.fault]
    wrong = [number for number, row in enumerate(rows) if row.trial and row.trial.first_wrong]
    marks = [0, *faults[:3], *faults[-1:], *wrong, len(rows) - 1]

    def is_near_a_mark(number: int) -> bool:
        return any(abs(number - mark) <= _NEAR for mark in marks)

    for is_kept, numbers in groupby(range(len(rows)), key=is_near_a_mark):
        stretch = [rows[number] for number in numbers]
        if is_kept:
            yield from stretch
        else:
            yield Pair(skipped=len(stretch))
