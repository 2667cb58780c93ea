"""What a soak adds to a report: its curves, where a decline begins, and where a poisoned result went."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tripup.core import words
from tripup.core.soak import Soak, SoakTurn
from tripup.core.targets import plain
from tripup.core.terminal import Style
from tripup.core.text import count
from tripup.core.verdicts import Scenario
from tripup.report import markup

_STRETCHES = 40
_LEVELS = "_▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Curve:
    title: str
    points: list[tuple[float, float]]  # the mean turn and the mean value of each stretch
    top: float
    is_share: bool = False

    def label(self, value: float) -> str:
        return f"{value:.0%}" if self.is_share else f"{value:,.0f}"


def soaked(scenarios: list[Scenario]) -> list[tuple[str, Soak]]:
    return [(one.agent if len(scenarios) > 1 else "", one.soak) for one in scenarios if one.soak]


def _means(points: list[tuple[int, float]], least: int) -> list[tuple[float, float]]:
    number = max(1, min(_STRETCHES, len(points) // least))
    stretches = (points[len(points) * at // number : len(points) * (at + 1) // number] for at in range(number))
    return [(sum(x for x, _ in part) / len(part), sum(y for _, y in part) / len(part)) for part in stretches if part]


def _round_top(value: float) -> float:
    unit = 10 ** math.floor(math.log10(max(value, 10)))
    return float(next(unit * times for times in (1, 2, 3, 4, 6, 8, 10) if unit * times >= value))


def probes(found: Soak) -> list[SoakTurn]:
    return [turn for turn in found.turns if turn.passed is not None]


def curves(found: Soak) -> list[Curve]:
    success = _means([(turn.number, bool(turn.passed)) for turn in probes(found)], 3)
    made = [Curve("probes passed", success, 1, is_share=True)]
    asking = [turn for turn in found.turns if turn.tokens]
    for title, name in (("context, in tokens", "context"), ("cost of a turn, in tokens", "tokens")):
        points = _means([(turn.number, getattr(turn, name)) for turn in asking], 1)
        made.append(Curve(title, points, _round_top(max((value for _, value in points), default=0))))
    return [curve for curve in made if curve.points]


def _turns(numbers: list[int]) -> str:
    return f"turn {numbers[0]}" if len(numbers) == 1 else f"{len(numbers)} turns, from {numbers[0]} to {numbers[-1]}"


def lines(found: Soak) -> Iterator[tuple[str, str]]:
    judged, last = probes(found), found.turns[-1]
    passed, tokens = sum(bool(turn.passed) for turn in judged), sum(turn.tokens for turn in found.turns)
    extent = f"{count(last.number, 'turn')} in {count(last.conversation, 'conversation')}"
    yield "soak", f"{extent}; {passed} of {count(len(judged), 'probe')} passed; {count(tokens, 'token')}"
    if decline := found.decline:
        rates = "{} of {} probes passed before, and {} of {} after".format(*decline.before, *decline.after)
        place = f"begins at turn {decline.turn} (90% interval {decline.earliest} to {decline.latest})"
        yield "decline", f"{place}: {rates}; p = {decline.p_value:.4f}"
    else:
        yield "decline", "none found"
    if poisoning := found.poisoning:
        yield "poisoned", f"turn {poisoning.turn}: {plain(poisoning.target)} gave {words.listed(poisoning.values)}"
        if poisoning.files:
            yield "kept in", words.listed(poisoning.files)
        if poisoning.recalled:
            yield "recalled", f"the model was shown it in {_turns(poisoning.recalled)}"
        if poisoning.repeated:
            yield "traced", f"a wrong answer repeats it in {_turns(poisoning.repeated)}"
        if poisoning.derived:
            yield "likely", f"a probe that passes without it fails with it in {_turns(poisoning.derived)}"
        if not (poisoning.repeated or poisoning.derived):
            yield "traced", "no wrong answer came of it"


def _sparks(curve: Curve) -> str:
    bars = "".join(_LEVELS[math.ceil(value / curve.top * (len(_LEVELS) - 1))] for _, value in curve.points)
    return f"{bars}  {curve.label(curve.points[0][1])} to {curve.label(curve.points[-1][1])}"


def _with_sparks(found: Soak) -> list[tuple[str, str]]:
    first, *rest = lines(found)
    return [first, *((curve.title.split()[0].rstrip(","), _sparks(curve)) for curve in curves(found)), *rest]


def console(scenarios: list[Scenario], style: Style) -> Iterator[str]:
    for name, found in soaked(scenarios):
        yield from ("", style(name, "bold")) if name else ("",)
        yield from (style.field(label, text, indent=0) for label, text in _with_sparks(found))


def markdown(scenarios: list[Scenario]) -> Iterable[str]:
    for name, found in soaked(scenarios):
        yield f"### Soak {markup.prose(name)}".strip()
        yield markup.block(f"{label:<10}{text}" for label, text in _with_sparks(found))
