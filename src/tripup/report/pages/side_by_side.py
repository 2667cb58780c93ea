"""A trial's steps lined up with the baseline's."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, zip_longest

from msgspec import Struct

from tripup.core.calls import Call, History
from tripup.core.verdicts import Trial
from tripup.report import timeline
from tripup.report.timeline import TimelineStep

_MOST_ROWS = 80  # a longer timeline keeps only what lies near its ends, its faults and its first wrong step
_NEAR = 8
_MOST_MATCHED = 3000  # steps or words; matching can take the square of that
_WORD = re.compile(r" ?(?:\w+(?:[.,]\d+)*|.)")
_ENDING = re.compile(r", exit -?\d+(?:, [\w ]+)?$")  # a finding's aside on how the agent ended


class Pair(Struct):
    baseline: TimelineStep | None = None
    trial: TimelineStep | None = None
    same: bool = False
    skipped: int = 0  # stands for this many rows


def pairs(baseline: History, history: History, trial: Trial) -> list[Pair]:
    old, new = list(timeline.steps(baseline)), list(timeline.steps(history, trial))
    before, after = ([_gist(call) for call in one.calls[:_MOST_MATCHED]] for one in (baseline, history))
    rows = []
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        rows += [Pair(*steps, kind == "equal") for steps in zip_longest(old[old_start:old_end], new[new_start:new_end])]
    rows += [Pair(*steps) for steps in zip_longest(old[_MOST_MATCHED:], new[_MOST_MATCHED:])]
    return rows if len(rows) <= _MOST_ROWS else list(_abridged(rows))


def differences(text: str, other: str) -> Iterator[tuple[str, bool]]:
    """The text in pieces, each with whether the other lacks it. Texts that have little in common come whole."""
    compared = _ENDING.sub("", text)
    ours, theirs = _WORD.findall(compared), _WORD.findall(_ENDING.sub("", other))
    matcher = SequenceMatcher(None, theirs, ours, autojunk=False)
    if len(text) + len(other) > _MOST_MATCHED or matcher.ratio() < 0.5:
        yield text, False
        return
    for kind, _, _, start, end in matcher.get_opcodes():
        piece = "".join(ours[start:end])
        if piece.startswith(" "):
            yield " ", False
        if piece.strip():
            yield piece.removeprefix(" "), kind != "equal"
    yield text[len(compared) :], False


def _gist(call: Call) -> str:
    said = (call.reply.text, [(one.name, one.arguments) for one in call.reply.tool_calls]) if call.reply else None
    return repr((call.target, call.fault, call.arguments, call.result, said))


def _abridged(rows: list[Pair]) -> Iterator[Pair]:
    faults = [number for number, row in enumerate(rows) if row.trial and row.trial.fault]
    wrong = [number for number, row in enumerate(rows) if row.trial and row.trial.first_wrong]
    marks = [0, *faults[:3], *faults[-1:], *wrong, len(rows) - 1]
    for kept, run in groupby(enumerate(rows), key=lambda one: any(abs(one[0] - mark) <= _NEAR for mark in marks)):
        stretch = [row for _, row in run]
        yield from stretch if kept else [Pair(skipped=len(stretch))]
