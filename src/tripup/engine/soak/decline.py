"""Where a lasting decline begins.

The statistic is the likelihood ratio of "one pass rate, and then a lower one" against "one rate throughout", averaged
over where the fall is, how deep it is, and whether it hits every probe or one. Each probe has a rate of its own. The
p-value comes from shuffling, so it assumes no pass rate. Whole conversations are shuffled, since one that has gone
wrong tends to fail all its probes.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cache
from random import Random

from tripup.core.soak import Decline, SoakTurn

ALPHA = 0.001  # a nightly soak of a steady agent then cries wolf once in three years
FEWEST = 20  # judged probes; with fewer, only a collapse could reach ALPHA
_SHUFFLES = 2999
_FIRST_LOOK = ALPHA / 3  # where a soak may go on, the rest of ALPHA is kept for its second look
_DOUBT, _QUICK_SHUFFLES = 0.05, 199  # a fall this unlikely is worth more turns
_DEPTHS = (0.9, 1.5, 3.0)  # falls in the log odds of passing: from 90% to about 79%, 67% and 31%
_OF_ONE = 0.2  # the weight of "one probe falls" beside "all do"
_FEWEST_ASKINGS = 8  # of the average probe, for each to have its own rate
_FEWEST_BLOCKS, _MOST_PLACES = 20, 20
_SHORTEST = 5  # probes on either side of a rise
_RECOVERY = 4.5  # the log ratio at which a later rise is taken to be real

Tally = tuple[int, int]  # probes passed, and asked
Block = Sequence[SoakTurn]


def _log_mean(logs: Sequence[float]) -> float:
    top = max(logs)
    return top + math.log(sum(math.exp(one - top) for one in logs) / len(logs))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@cache
def _normalisers(total: Tally, early: int) -> tuple[float, ...]:
    """Of Fisher's noncentral hypergeometric distribution: the passes among the early probes, given all the passes."""
    passed, asked = total
    counts = range(max(0, passed - asked + early), min(early, passed) + 1)
    ways = [(count, _log_choose(early, count) + _log_choose(asked - early, passed - count)) for count in counts]
    steady = _log_mean([log for _, log in ways])
    return tuple(_log_mean([log + depth * count for count, log in ways]) - steady for depth in _DEPTHS)


@cache
def _ratios(total: Tally, early: Tally) -> tuple[float, ...]:
    """For each depth, the log ratio of a fall after the early probes. It needs no pass rate."""
    return tuple(depth * early[0] - one for depth, one in zip(_DEPTHS, _normalisers(total, early[1]), strict=True))


def _tally(turns: Iterable[SoakTurn]) -> Tally:
    results = [bool(turn.passed) for turn in turns]
    return sum(results), len(results)


class _Series:
    """Blocks of probes, which may be put in any order."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        turns = list(itertools.chain(*blocks))
        probes = sorted({turn.probe or 0 for turn in turns})
        self.groups = [{one} for one in probes] if len(turns) >= _FEWEST_ASKINGS * len(probes) else [set(probes)]
        self._counts = [
            list(zip(*(_tally(turn for turn in block if (turn.probe or 0) in group) for block in blocks), strict=True))
            for group in self.groups
        ]

    def falls(self, order: Sequence[int], stride: int = 1) -> list[list[list[float]]]:
        """Log ratios by who falls (all, then each group), by depth, and by the block after which they do."""
        each = []
        for columns in self._counts:
            *early, total = zip(*(itertools.accumulate(map(one.__getitem__, order)) for one in columns), strict=True)
            each.append([list(row) for row in zip(*(_ratios(total, one) for one in early[::stride]), strict=True)])
        return [[list(map(sum, zip(*rows, strict=True))) for rows in zip(*each, strict=True)], *each]

    def weights(self, order: Sequence[int], stride: int = 1) -> list[float]:
        """The log of how well each of those who may fall explains the series."""
        logs = [_log_mean(list(itertools.chain(*who))) for who in self.falls(order, stride)]
        return [logs[0], *(log + math.log(_OF_ONE / len(self.groups)) for log in logs[1:])]


def _blocks(probes: Sequence[SoakTurn]) -> list[Block]:
    """Conversations; or where they are too few to shuffle, stretches of equal length."""
    blocks: list[Block] = [list(turns) for _, turns in itertools.groupby(probes, lambda turn: turn.conversation)]
    if len(blocks) >= _FEWEST_BLOCKS:
        return blocks
    size = len(probes) // _FEWEST_BLOCKS
    return [probes[start : start + size] for start in range(0, len(probes), size)]


def _p_value(blocks: list[Block], alpha: float, shuffles: int, random: Random) -> float:
    """Exact up to `alpha`. It stops as soon as it is known to be more."""
    series, order, stride = _Series(blocks), list(range(len(blocks))), math.ceil(len(blocks) / _MOST_PLACES)
    observed, as_great = _log_mean(series.weights(order, stride)), 1
    for _ in range(shuffles):
        random.shuffle(order)
        as_great += _log_mean(series.weights(order, stride)) >= observed - 1e-9
        if as_great > round(alpha * (shuffles + 1)):
            return 1.0
    return as_great / (shuffles + 1)


def _likelihood(passed: int, asked: int) -> float:
    return sum(count * math.log(count / asked) for count in (passed, asked - passed) if count)


def _steps(results: Sequence[bool]) -> dict[int, float]:
    """For each place after which the rate is lower, the log ratio at the rates that fit best."""
    asked, sums = len(results), [0, *itertools.accumulate(results)]
    return {
        at: _likelihood(sums[at], at) + _likelihood(sums[-1] - sums[at], asked - at) - _likelihood(sums[-1], asked)
        for at in range(1, asked)
        if sums[at] * asked > sums[-1] * at
    }


def _recovers(before: Sequence[bool], after: Sequence[bool]) -> bool:
    """Whether the rate rises again, most of the way to what it was."""
    steps = _steps([not passed for passed in after])
    rises = {at: ratio for at, ratio in steps.items() if _SHORTEST <= at <= len(after) - _SHORTEST}
    at = max(rises, key=rises.__getitem__, default=0)
    if not at or rises[at] < _RECOVERY:
        return False
    was, low, now = (sum(part) / len(part) for part in (before, after[:at], after[at:]))
    return now - low > 0.75 * (was - low)


def _fallen(blocks: list[Block]) -> list[SoakTurn]:
    """The askings of the probe that fell, or of all."""
    series = _Series(blocks)
    weights = series.weights(range(len(blocks)), math.ceil(len(blocks) / _MOST_PLACES))
    who = weights.index(max(weights))
    return [turn for turn in itertools.chain(*blocks) if not who or (turn.probe or 0) in series.groups[who - 1]]


def _decline(turns: Sequence[SoakTurn], seed: int, alpha: float, shuffles: int = _SHUFFLES) -> Decline | None:
    probes = [turn for turn in turns if turn.passed is not None]
    if len(probes) < FEWEST:
        return None
    if (p_value := _p_value(blocks := _blocks(probes), alpha, shuffles, Random(seed))) > alpha:
        return None
    fallen = _fallen(blocks)
    results = [bool(turn.passed) for turn in fallen]
    if not (steps := _steps(results)):
        return None
    best = max(steps.values())
    weights = list(itertools.accumulate(math.exp(ratio - best) for ratio in steps.values()))
    first, at, last = (
        next(place for place, weight in zip(steps, weights, strict=True) if weight >= share * weights[-1])
        for share in (0.05, 0.5, 0.95)
    )
    if _recovers(results[:at], results[at:]):
        return None
    before, after = _tally(fallen[:at]), _tally(fallen[at:])
    return Decline(fallen[at].number, fallen[first - 1].number + 1, fallen[last].number, before, after, p_value)


def possible_decline(turns: Sequence[SoakTurn], seed: int = 0) -> Decline | None:
    """One steady agent in twenty shows one."""
    return _decline(turns, seed, _DOUBT, _QUICK_SHUFFLES)


def needs_a_second_look(turns: Sequence[SoakTurn], seed: int = 0) -> bool:
    return bool(possible_decline(turns, seed)) and not _decline(turns, seed, _FIRST_LOOK)


def find_decline(turns: Sequence[SoakTurn], seed: int = 0, is_second_look: bool = False) -> Decline | None:
    return _decline(turns, seed, ALPHA - _FIRST_LOOK * is_second_look)
