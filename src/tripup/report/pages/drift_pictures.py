"""The geometry of two pictures: how far trials drifted, and a fault's path between agents."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from tripup.core.text import clip
from tripup.core.verdicts import Trial
from tripup.grading.checks.intent.deviation import ACTIONS, BANDS
from tripup.grading.team.spread import Spread

_LANE, _ROW, _TOP = 230, 46, 70
_MOST_ROWS, _MOST_PATHS = 14, 3


class Band(NamedTuple):
    name: str
    start: float  # per cent
    width: float
    action: str


def bands() -> list[Band]:
    ends = [100 * min(1.0, bound) for bound in BANDS.values()]
    return [
        Band(name, round(start), round(end - start), ACTIONS[name])
        for name, start, end in zip(BANDS, [0.0, *ends], ends, strict=False)
    ]


def by_band(trials: list[Trial]) -> Counter[str]:
    return Counter(trial.deviation["band"] for trial in trials if trial.deviation and trial.passed is not None)


def furthest(trials: list[Trial]) -> Trial | None:
    """`trials` are worst first, so of equal scores this is the one with the worst outcome."""
    scored = [trial for trial in trials if trial.deviation and trial.passed is not None]
    return max(scored, key=lambda trial: (trial.deviation or {})["score"], default=None)


class DiagramRow(NamedTuple):
    y: int
    start: int
    end: int  # the same as `start` for what happens within one agent
    text: str
    tone: str  # "bad", "caught" or "plain"


class Diagram(NamedTuple):
    width: int
    height: int
    lanes: dict[str, int]
    rows: list[DiagramRow]
    spread: Spread


def _events(spread: Spread, trial: Trial) -> Iterator[tuple[float, str, str, str, str]]:
    value, last = clip(", ".join(spread.values), 18), float("inf")
    drawn = {(hop.sender, hop.agent) for hop in spread.path}
    for link in spread.handoffs:
        if (link.sender, link.receiver) not in drawn:
            yield (
                link.step,
                link.sender,
                link.receiver,
                link.by + (f" ×{link.times}" if link.times > 1 else ""),
                "plain",
            )
    for number, hop in enumerate(spread.path):
        if hop.sender:
            yield hop.step or last, hop.sender, hop.agent, f"{'passes on' if number else 'arrives as'} {value}", "bad"
        elif hop.did != "passed on":
            text = {"received": f"{value} from {hop.via}", "wrote": f"writes it: {hop.via}"}
            yield hop.step or last, hop.agent, hop.agent, text.get(hop.did, "answers with it"), "bad"
    if spread.caught_by:
        yield last, spread.caught_by, spread.caught_by, "it goes no further", "caught"
    fault = next((fault for fault in trial.faults if fault.step), None)
    if fault and spread.entered_at and not spread.path:
        yield (fault.step or 0) + 0.5, spread.entered_at, spread.entered_at, fault.name, "bad"


def diagram(trial: Trial) -> Diagram | None:
    if not trial.spread:
        return None
    spread = msgspec.convert(trial.spread, Spread)
    lanes = {agent: _LANE * place + _LANE // 2 for place, agent in enumerate(spread.agents)}
    events = sorted(_events(spread, trial), key=lambda event: event[0])[:_MOST_ROWS]
    rows = [
        DiagramRow(_TOP + _ROW * number, lanes[sender], lanes[receiver], clip(text, 32), tone)
        for number, (_, sender, receiver, text, tone) in enumerate(events)
        if sender in lanes and receiver in lanes
    ]
    return Diagram(_LANE * len(lanes), _TOP + _ROW * len(events) - _ROW // 3, lanes, rows, spread)


def telling_paths(trials: list[Trial]) -> list[Trial]:
    """A few that differ: the bad values that went furthest first, and then the composition gaps."""
    chosen: dict[str, Trial] = {}
    ranked = sorted(trials, key=lambda trial: -len((trial.spread or {}).get("path", ())))
    for trial in ranked:
        if trial.spread and (trial.spread["path"] or not chosen):
            chosen.setdefault(f"{trial.spread['entered_at']} {trial.spread['caught_by']}", trial)
    return list({trial.index: trial for trial in [*list(chosen.values())[:_MOST_PATHS], *gaps(trials)[:1]]}.values())


def gaps(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.spread and trial.spread["composition_gap"]]
