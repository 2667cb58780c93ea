"""Decides what makes a run fail: failures that nobody accepted, and thresholds that were missed."""

import math
from typing import Literal

from msgspec import Struct

from tripup.config.gate import Threshold
from tripup.core.verdicts import Trial
from tripup.errors import did_you_mean
from tripup.report.accepted import Acceptances
from tripup.report.statistics import Figures, Rate, Statistics, Z

Standing = Literal["passed", "inconclusive", "accepted", "failed"]


def standing(trial: Trial, accepted: Acceptances) -> Standing:
    """Returns how a trial counts towards the run's verdict, given the accepted failures."""
    if trial.passed:
        return "passed"
    entry = accepted.get((trial.id, trial.model))
    if entry and entry.covers(trial):
        return "accepted"
    if trial.passed is None:
        return "inconclusive"
    return "failed"


class ThresholdResult(Struct):
    """Whether a threshold was met, with a line that gives the figures."""

    met: bool | None  # None if there were too few trials to tell
    text: str


def judge(threshold: Threshold, statistics: Statistics) -> ThresholdResult:
    """Judges a threshold by its rate's 95% interval. It is undecided if the bound lies inside the interval."""
    is_minimum = threshold.at_least is not None
    bound = threshold.at_least or threshold.at_most or 0.0
    scope = ""
    figures: Figures | None = statistics.overall
    if threshold.family:
        scope = f" under {threshold.family} faults"
        figures = statistics.families.get(threshold.family)
    direction = "at least" if is_minimum else "at most"
    claim = f"{threshold.rate} rate{scope} {direction} {bound * 100:g}%"
    if figures is None:
        hint = did_you_mean(threshold.family, statistics.families)
        return ThresholdResult(None, f"{claim}: no trial had a fault of that class. {hint}")
    rate = figures.rates.get(threshold.rate, Rate())
    if is_minimum:
        good = rate
        needed = bound
    else:  # a maximum is a minimum for the trials that the rate does not count
        good = Rate(rate.of - rate.count, rate.of, 1 - rate.high, 1 - rate.low)
        needed = 1 - bound
    # No interval ever reaches 100%, so that bound can only mean "no exception seen".
    if good.low >= needed or (needed == 1 and good.count == good.of > 0):
        return ThresholdResult(True, f"{claim}: met, {rate}")
    if good.high < needed or (needed == 1 and good.of):
        return ThresholdResult(False, f"{claim}: missed, {rate}")
    fewest = _fewest_trials(needed)
    advice = f"it takes at least {fewest:,}" if fewest > rate.of else "raise --repeat"
    return ThresholdResult(None, f"{claim}: too few runs to tell, {rate}; {advice}")


def _fewest_trials(needed: float) -> int:
    """Returns how many trials, all of them good, it takes for the interval's lower end to reach `needed`."""
    if needed >= 1:
        return 1
    return math.ceil(Z**2 * needed / (1 - needed))
