"""Lays out two pictures: how far trials deviated from the intent, and a fault's path between agents."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from tripup.core.text import clip
from tripup.core.verdicts import Trial
from tripup.grading.checks.intent.deviation import ACTIONS, BANDS
from tripup.grading.team.spread import Spread

_LANE_WIDTH = 230  # pixels, as are the next two
_ROW_HEIGHT = 46
_TOP_MARGIN = 70
_MOST_ROWS = 14
_MOST_PATHS = 3
_LAST = float("inf")  # sorts an event after every step


class Band(NamedTuple):
    """One band of the deviation scale, with its place on the scale and what to do about a score in it."""

    name: str
    start: float  # per cent
    width: float
    action: str


def bands() -> list[Band]:
    """Returns the bands of the deviation scale, from the lowest to the highest."""
    ends = [100 * min(1.0, bound) for bound in BANDS.values()]
    return [
        Band(name, round(start), round(end - start), ACTIONS[name])
        for name, start, end in zip(BANDS, [0.0, *ends], ends, strict=False)
    ]


def by_band(trials: list[Trial]) -> Counter[str]:
    """Counts the judged trials in each band."""
    return Counter(trial.deviation["band"] for trial in trials if trial.deviation and trial.passed is not None)


def furthest(trials: list[Trial]) -> Trial | None:
    """Returns the judged trial with the highest deviation score, if any.

    `trials` must come worst first, so that of equal scores it is the one with the worst outcome.
    """
    scored = [trial for trial in trials if trial.deviation and trial.passed is not None]
    return max(scored, key=lambda trial: (trial.deviation or {})["score"], default=None)


class DiagramRow(NamedTuple):
    """One event in a diagram: an arrow between two lanes, or a label on one."""

    y: int
    start: int
    end: int  # the same as `start` for what happens within one agent
    text: str
    tone: str  # "bad", "caught" or "plain"


class Diagram(NamedTuple):
    """A sequence diagram of a fault's path, with a lane for each agent."""

    width: int
    height: int
    lanes: dict[str, int]  # the x of each agent's lane
    rows: list[DiagramRow]
    spread: Spread


class _Event(NamedTuple):
    step: float
    sender: str
    receiver: str
    text: str
    tone: str


def _events(spread: Spread, trial: Trial) -> Iterator[_Event]:
    """Yields the hand-offs that carried nothing bad, then the bad value's path, and where it entered or stopped."""
    on_path = {(hop.sender, hop.agent) for hop in spread.path}
    for link in spread.handoffs:
        if (link.sender, link.receiver) not in on_path:
            text = link.by
            if link.times > 1:
                text += f" ×{link.times}"
            yield _Event(link.step, link.sender, link.receiver, text, "plain")
    yield from _path_events(spread)
    if spread.caught_by:
        yield _Event(_LAST, spread.caught_by, spread.caught_by, "it goes no further", "caught")
    fault = next((fault for fault in trial.faults if fault.step), None)
    if fault and spread.entered_at and not spread.path:
        just_after = (fault.step or 0) + 0.5
        yield _Event(just_after, spread.entered_at, spread.entered_at, fault.name, "bad")


def _path_events(spread: Spread) -> Iterator[_Event]:
    value = clip(", ".join(spread.values), 18)
    for number, hop in enumerate(spread.path):
        step = hop.step or _LAST
        if hop.sender:
            verb = "passes on" if number else "arrives as"
            yield _Event(step, hop.sender, hop.agent, f"{verb} {value}", "bad")
        elif hop.did != "passed on":
            texts = {"received": f"{value} from {hop.via}", "wrote": f"writes it: {hop.via}"}
            yield _Event(step, hop.agent, hop.agent, texts.get(hop.did, "answers with it"), "bad")


def diagram(trial: Trial) -> Diagram | None:
    """Returns the diagram of a trial's path between agents, or None if it has no such path."""
    if not trial.spread:
        return None
    spread = msgspec.convert(trial.spread, Spread)
    lanes = {agent: _LANE_WIDTH * place + _LANE_WIDTH // 2 for place, agent in enumerate(spread.agents)}
    events = sorted(_events(spread, trial), key=lambda event: event.step)[:_MOST_ROWS]
    rows = [
        DiagramRow(_TOP_MARGIN + _ROW_HEIGHT * number, lanes[sender], lanes[receiver], clip(text, 32), tone)
        for number, (_, sender, receiver, text, tone) in enumerate(events)
        if sender in lanes and receiver in lanes
    ]
    height = _TOP_MARGIN + _ROW_HEIGHT * len(events) - _ROW_HEIGHT // 3
    return Diagram(_LANE_WIDTH * len(lanes), height, lanes, rows, spread)


def example_paths(trials: list[Trial]) -> list[Trial]:
    """Returns a few trials whose paths differ: those whose bad values went furthest, and then a composition gap."""
    chosen: dict[str, Trial] = {}
    ranked = sorted(trials, key=lambda trial: -len((trial.spread or {}).get("path", ())))
    for trial in ranked:
        if trial.spread and (trial.spread["path"] or not chosen):
            chosen.setdefault(f"{trial.spread['entered_at']} {trial.spread['caught_by']}", trial)
    examples = list(chosen.values())[:_MOST_PATHS] + gaps(trials)[:1]
    without_repeats = {trial.index: trial for trial in examples}
    return list(without_repeats.values())


def gaps(trials: list[Trial]) -> list[Trial]:
    """Returns the trials with a composition gap: the system failed, though each agent passes alone."""
    return [trial for trial in trials if trial.spread and trial.spread["composition_gap"]]
