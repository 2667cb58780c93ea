"""Where a lasting decline begins.

The statistic is the best log-likelihood ratio of "one pass rate, and then a lower one" against "one rate throughout".
Its p-value comes from shuffling, so it assumes no pass rate and pays for having tried every place. Whole
conversations are shuffled, since one that has gone wrong tends to fail all its probes.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from random import Random

from tripup.history.soak import Decline, Turn

ALPHA = 0.001  # a nightly soak of a steady agent then cries wolf once in three years
FEWEST = 20  # judged probes; with fewer, only a collapse could reach ALPHA
_SHUFFLES = 2999
_SHORTEST = 5  # probes on either side
_FEWEST_BLOCKS = 20
_RECOVERY = 4.5  # the ratio at which a later rise is taken to be real


@cache
def _x_log_x(x: int) -> float:
    return x * math.log(x) if x else 0.0


def _likelihood(passed: int, asked: int) -> float:
    return _x_log_x(passed) + _x_log_x(asked - passed) - _x_log_x(asked)


def _falls(results: Sequence[bool]) -> dict[int, float]:
    """For each place after which the pass rate is lower, the ratio."""
    asked, sums = len(results), [0, *itertools.accumulate(results)]
    steady = _likelihood(sums[-1], asked)
    return {
        at: _likelihood(sums[at], at) + _likelihood(sums[-1] - sums[at], asked - at) - steady
        for at in range(_SHORTEST, asked - _SHORTEST + 1)
        if sums[at] * asked > sums[-1] * at
    }


def _blocks(probes: Sequence[Turn]) -> list[list[bool]]:
    """Conversations; or where they are too few to shuffle, stretches of equal length."""
    groups = itertools.groupby(probes, lambda turn: turn.conversation)
    blocks = [[bool(turn.passed) for turn in turns] for _, turns in groups]
    if len(blocks) >= _FEWEST_BLOCKS:
        return blocks
    results, size = list(itertools.chain(*blocks)), len(probes) // _FEWEST_BLOCKS
    return [results[start : start + size] for start in range(0, len(results), size)]


def _p_value(blocks: list[list[bool]], observed: float, random: Random) -> float:
    """Exact up to ALPHA. It stops as soon as it is known to be more."""
    as_great = 1
    for _ in range(_SHUFFLES):
        random.shuffle(blocks)
        as_great += max(_falls(list(itertools.chain(*blocks))).values(), default=0) >= observed - 1e-9
        if as_great > ALPHA * (_SHUFFLES + 1):
            return 1.0
    return as_great / (_SHUFFLES + 1)


def _recovers(before: Sequence[bool], after: Sequence[bool]) -> bool:
    """Whether the rate rises again, most of the way to what it was."""
    rises = _falls([not passed for passed in after])
    at = max(rises, key=rises.__getitem__, default=0)
    if not at or rises[at] < _RECOVERY:
        return False
    was, low, now = (sum(part) / len(part) for part in (before, after[:at], after[at:]))
    return now - low > 0.75 * (was - low)


def find_decline(turns: Sequence[Turn], seed: int = 0) -> Decline | None:
    probes = [turn for turn in turns if turn.passed is not None]
    results = [bool(turn.passed) for turn in probes]
    falls = _falls(results) if len(probes) >= FEWEST else {}
    if not falls:
        return None
    best = max(falls.values())
    if (p_value := _p_value(_blocks(probes), best, Random(seed))) > ALPHA:
        return None
    weights = list(itertools.accumulate(math.exp(ratio - best) for ratio in falls.values()))
    first, at, last = (
        next(place for place, weight in zip(falls, weights, strict=True) if weight >= share * weights[-1])
        for share in (0.05, 0.5, 0.95)
    )
    if _recovers(results[:at], results[at:]):
        return None
    before, after = (sum(results[:at]), at), (sum(results[at:]), len(results) - at)
    return Decline(probes[at].number, probes[first - 1].number + 1, probes[last].number, before, after, p_value)
