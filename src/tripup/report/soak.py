"""Renders what a soak test showed: its curves, where a decline begins, and where a poisoned result went."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tripup.core import words
from tripup.core.soak import Soak, SoakTurn
from tripup.core.targets import target_name
from tripup.core.terminal import Style
from tripup.core.text import count
from tripup.core.verdicts import Scenario
from tripup.report import markup

_MOST_POINTS = 40  # of one curve
_FEWEST_PROBES = 3  # that one point of the success curve averages
_LEVELS = "_▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Curve:
    """One measure of a soak test, plotted against the turn."""

    title: str
    points: list[tuple[float, float]]  # the mean turn and the mean value of each stretch
    top: float  # the upper end of the axis
    is_share: bool = False

    def label(self, value: float) -> str:
        """Formats a value of this curve."""
        return f"{value:.0%}" if self.is_share else f"{value:,.0f}"


def soaks(scenarios: list[Scenario]) -> list[tuple[str, Soak]]:
    """Returns each soak with the name of its agent, which is "" if there is only one scenario."""
    return [(scenario.agent if len(scenarios) > 1 else "", scenario.soak) for scenario in scenarios if scenario.soak]


def _means(points: list[tuple[int, float]], least: int) -> list[tuple[float, float]]:
    """Splits the points into equal stretches, of `least` or more where it can, and returns the mean of each."""
    stretches = max(1, min(_MOST_POINTS, len(points) // least))
    means = []
    for index in range(stretches):
        start = len(points) * index // stretches
        end = len(points) * (index + 1) // stretches
        stretch = points[start:end]
        if stretch:
            mean_turn = sum(turn for turn, _ in stretch) / len(stretch)
            mean_value = sum(value for _, value in stretch) / len(stretch)
            means.append((mean_turn, mean_value))
    return means


def _round_top(value: float) -> float:
    """Returns a round number that is no less than the value, for the top of an axis."""
    unit = 10 ** math.floor(math.log10(max(value, 10)))
    return float(next(unit * times for times in (1, 2, 3, 4, 6, 8, 10) if unit * times >= value))


def probes(soak: Soak) -> list[SoakTurn]:
    """Returns the turns whose answer was checked."""
    return [turn for turn in soak.turns if turn.passed is not None]


def curves(soak: Soak) -> list[Curve]:
    """Returns the curves of probes passed, context size and cost, leaving out any that has no points."""
    success = _means([(turn.number, bool(turn.passed)) for turn in probes(soak)], _FEWEST_PROBES)
    all_curves = [Curve("probes passed", success, 1, is_share=True)]
    model_turns = [turn for turn in soak.turns if turn.tokens]
    for title, name in (("context, in tokens", "context"), ("cost of a turn, in tokens", "tokens")):
        points = _means([(turn.number, getattr(turn, name)) for turn in model_turns], 1)
        all_curves.append(Curve(title, points, _round_top(max((value for _, value in points), default=0))))
    return [curve for curve in all_curves if curve.points]


def _turns(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"turn {numbers[0]}"
    return f"{len(numbers)} turns, from {numbers[0]} to {numbers[-1]}"


def lines(soak: Soak) -> Iterator[tuple[str, str]]:
    """Yields labelled lines about a soak: its extent, any decline, and what came of a poisoned result."""
    judged = probes(soak)
    last = soak.turns[-1]
    passed = sum(bool(turn.passed) for turn in judged)
    tokens = sum(turn.tokens for turn in soak.turns)
    extent = f"{count(last.number, 'turn')} in {count(last.conversation, 'conversation')}"
    yield "soak", f"{extent}; {passed} of {count(len(judged), 'probe')} passed; {count(tokens, 'token')}"
    decline = soak.decline
    if decline:
        rates = "{} of {} probes passed before, and {} of {} after".format(*decline.before, *decline.after)
        place = f"begins at turn {decline.turn} (90% interval {decline.earliest} to {decline.latest})"
        yield "decline", f"{place}: {rates}; p = {decline.p_value:.4f}"
    else:
        yield "decline", "none found"
    poisoning = soak.poisoning
    if not poisoning:
        return
    yield "poisoned", f"turn {poisoning.turn}: {target_name(poisoning.target)} gave {words.listed(poisoning.values)}"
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


def _sparkline(curve: Curve) -> str:
    bars = "".join(_LEVELS[math.ceil(value / curve.top * (len(_LEVELS) - 1))] for _, value in curve.points)
    return f"{bars}  {curve.label(curve.points[0][1])} to {curve.label(curve.points[-1][1])}"


def _lines_with_sparklines(soak: Soak) -> list[tuple[str, str]]:
    first, *rest = lines(soak)
    sparklines = [(curve.title.split()[0].rstrip(","), _sparkline(curve)) for curve in curves(soak)]
    return [first, *sparklines, *rest]


def console(scenarios: list[Scenario], style: Style) -> Iterator[str]:
    """Yields the console's lines for each soak."""
    for name, soak in soaks(scenarios):
        yield ""
        if name:
            yield style(name, "bold")
        yield from (style.field(label, text, indent=0) for label, text in _lines_with_sparklines(soak))


def markdown(scenarios: list[Scenario]) -> Iterable[str]:
    """Yields the Markdown blocks for each soak."""
    for name, soak in soaks(scenarios):
        yield f"### Soak {markup.prose(name)}".strip()
        yield markup.block(f"{label:<10}{text}" for label, text in _lines_with_sparklines(soak))
