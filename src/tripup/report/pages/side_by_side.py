"""Lines up a trial's steps with the baseline's, and marks the words in which two texts differ."""

import operator
import re
from collections import Counter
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
    return _lined_up(baseline, history, trial, _alignment_keys)


def incident_pairs(trial: Trial, history: History) -> list[Pair]:
    """Returns the rows of an incident's trial, with the production timeline in the baseline's place.

    A trace shows tools and not their requests, so the steps are lined up by what was asked for alone.
    """
    production = trial.incident.source.as_history() if trial.incident else History()
    rows = _lined_up(production, history, trial, lambda calls: list(map(_request_key, calls)))
    for row in rows:
        row.same = False
    return rows


def _lined_up(baseline: History, history: History, trial: Trial, keys: Callable[[list[Call]], list[str]]) -> list[Pair]:
    old = list(timeline.steps(baseline))
    new = list(timeline.steps(history, trial))
    before = keys(baseline.calls[:_MOST_MATCHED])
    after = keys(history.calls[:_MOST_MATCHED])
    rows = []
    for left, right in _aligned(before, after):
        if left is None or right is None:
            rows.append(Pair(None if left is None else old[left], None if right is None else new[right]))
        else:
            is_same = _comparison_key(baseline.calls[left]) == _comparison_key(history.calls[right])
            rows.append(Pair(old[left], new[right], is_same and before[left] == after[right]))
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


def _aligned(before: list[str], after: list[str]) -> Iterator[tuple[int | None, int | None]]:
    """Yields the indexes of the keys that stand side by side. One that has no counterpart stands beside None."""
    # The steps before the first difference belong together, though a retry that repeats them may match more.
    shared = len(list(takewhile(bool, map(operator.eq, before, after))))
    yield from ((index, index) for index in range(shared))
    matcher = SequenceMatcher(None, before[shared:], after[shared:])
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from zip_longest(range(shared + old_start, shared + old_end), range(shared + new_start, shared + new_end))


def _alignment_keys(calls: list[Call]) -> list[str]:
    """Returns a key for each call, which is equal for two calls that belong side by side.

    A write that committed is known by what it did and how often, so that a repeat never passes for the baseline's.
    """
    made: Counter[str] = Counter()
    keys = []
    for call in calls:
        if call.write and call.committed:
            write = repr((call.target, call.arguments))
            made[write] += 1
            keys.append(f"{write} {made[write]}")
        else:
            keys.append(_comparison_key(call))
    return keys


def _comparison_key(call: Call) -> str:
    """Returns a text that is equal for two calls that should be shown as the same."""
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
