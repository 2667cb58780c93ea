"""What turns a run red: failures that nobody accepted, and thresholds."""

import math
from typing import Literal

from msgspec import Struct

from tripup.config.gate import Threshold
from tripup.core.verdicts import Trial
from tripup.errors import did_you_mean
from tripup.report.accepted import Acceptances
from tripup.report.statistics import Rate, Statistics, Z

Standing = Literal["passed", "inconclusive", "accepted", "failed"]


def standing(trial: Trial, accepted: Acceptances) -> Standing:
    if trial.passed is not False:
        return "passed" if trial.passed else "inconclusive"
    entry = accepted.get((trial.id, trial.model))
    return "accepted" if entry and entry.covers(trial) else "failed"


class ThresholdResult(Struct):
    met: bool | None  # None: the interval holds the bound
    text: str


def judge(threshold: Threshold, statistics: Statistics) -> ThresholdResult:
    lower = threshold.at_least is not None
    bound = threshold.at_least or threshold.at_most or 0.0
    scope = f" under {threshold.family} faults" if threshold.family else ""
    claim = f"{threshold.rate} rate{scope} at {'least' if lower else 'most'} {bound * 100:g}%"
    figures = statistics.families.get(threshold.family) if threshold.family else statistics.overall
    if figures is None:
        hint = did_you_mean(threshold.family, statistics.families)
        return ThresholdResult(None, f"{claim}: no trial had a fault of that class. {hint}")
    rate = figures.rates.get(threshold.rate, Rate())
    if not lower:  # the same question, asked of the trials that are not counted
        good, needed = Rate(rate.of - rate.count, rate.of, 1 - rate.high, 1 - rate.low), 1 - bound
    else:
        good, needed = rate, bound
    # No interval ever reaches 100%, so that bound can only mean "no exception seen".
    if good.low >= needed or (needed == 1 and good.count == good.of > 0):
        return ThresholdResult(True, f"{claim}: met, {rate}")
    if good.high < needed or (needed == 1 and good.of):
        return ThresholdResult(False, f"{claim}: missed, {rate}")
    fewest = math.ceil(Z**2 * needed / (1 - needed)) if needed < 1 else 1
    advice = f"it takes at least {fewest:,}" if fewest > rate.of else "raise --repeat"
    return ThresholdResult(None, f"{claim}: too few runs to tell, {rate}; {advice}")
