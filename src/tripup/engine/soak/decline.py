"""Finds whether a soak's probes show a lasting decline, and where it begins.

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

ALPHA = 0.001  # a nightly soak of a steady agent then raises a false alarm once in three years
FEWEST = 20  # judged probes; with fewer, only a collapse could reach ALPHA
_SHUFFLES = 2999
_FIRST_LOOK = ALPHA / 3  # where a soak may go on, the rest of ALPHA is kept for its second look
_DOUBT = 0.05  # a fall this unlikely is worth more turns
_QUICK_SHUFFLES = 199
_DEPTHS = (0.9, 1.5, 3.0)  # falls in the log odds of passing: from 90% to about 79%, 67% and 31%
_OF_ONE = 0.2  # the weight of "one probe falls" beside "all do"
_FEWEST_ASKINGS = 8  # of the average probe, for each to have its own rate
_FEWEST_BLOCKS = 20  # that are worth shuffling
_MOST_PLACES = 20  # at which a fall is tested for
_SHORTEST = 5  # probes on either side of a rise
_RECOVERY = 4.5  # the log ratio at which a later rise is taken to be real
_RECOVERED_SHARE = 0.75  # of the fall, which a rise must make up
_TOLERANCE = 1e-9  # for the rounding of floats

Tally = tuple[int, int]  # probes passed, and asked
Block = Sequence[SoakTurn]


def _log_mean(logs: Sequence[float]) -> float:
    """Returns the log of the mean of some numbers, given their logs."""
    top = max(logs)
    return top + math.log(sum(math.exp(one - top) for one in logs) / len(logs))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@cache
def _normalisers(total: Tally, early: int) -> tuple[float, ...]:
    """Returns, for each depth, the log normaliser of Fisher's noncentral hypergeometric distribution.

    That is the distribution of the passes among the `early` probes, given all the passes.
    """
    passed, asked = total
    counts = range(max(0, passed - asked + early), min(early, passed) + 1)
    log_choices = [(count, _log_choose(early, count) + _log_choose(asked - early, passed - count)) for count in counts]
    steady = _log_mean([log for _, log in log_choices])
    return tuple(_log_mean([log + depth * count for count, log in log_choices]) - steady for depth in _DEPTHS)


@cache
def _ratios(total: Tally, early: Tally) -> tuple[float, ...]:
    """Returns, for each depth, the log ratio of a fall after the early probes. It needs no pass rate."""
    return tuple(depth * early[0] - one for depth, one in zip(_DEPTHS, _normalisers(total, early[1]), strict=True))


def _tally(turns: Iterable[SoakTurn]) -> Tally:
    results = [bool(turn.passed) for turn in turns]
    return sum(results), len(results)


class _Series:
    """Blocks of probes, which may be put in any order."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        turns = list(itertools.chain(*blocks))
        probes = sorted({turn.probe or 0 for turn in turns})
        # The probes of a group share one pass rate.
        self.groups = [{one} for one in probes] if len(turns) >= _FEWEST_ASKINGS * len(probes) else [set(probes)]
        self._tallies = [_tallies_by_block(blocks, group) for group in self.groups]
        self._stride = math.ceil(len(blocks) / _MOST_PLACES)

    def weights(self, order: Sequence[int]) -> list[float]:
        """Returns the log of how well a fall explains the blocks in this order: of all probes, then of each group."""
        by_group = [self._fall_ratios(passed, asked, order) for passed, asked in self._tallies]
        of_all = [sum(ratios) for ratios in zip(*by_group, strict=True)]
        log_prior = math.log(_OF_ONE / len(self.groups))
        return [_log_mean(of_all), *(_log_mean(ratios) + log_prior for ratios in by_group)]

    def _fall_ratios(self, passed: Sequence[int], asked: Sequence[int], order: Sequence[int]) -> list[float]:
        """Returns one group's log ratio for each depth of a fall, at each place where it may be."""
        passed_so_far = itertools.accumulate(map(passed.__getitem__, order))
        asked_so_far = itertools.accumulate(map(asked.__getitem__, order))
        *early, total = zip(passed_so_far, asked_so_far, strict=True)
        by_place = [_ratios(total, tally) for tally in early[:: self._stride]]
        by_depth = zip(*by_place, strict=True)
        return list(itertools.chain(*by_depth))


def _tallies_by_block(blocks: Sequence[Block], probes: set[int]) -> tuple[list[int], list[int]]:
    """Returns how many of these probes passed in each block, and how many were asked in each."""
    tallies = []
    for block in blocks:
        tallies.append(_tally(turn for turn in block if (turn.probe or 0) in probes))
    return [passed for passed, _ in tallies], [asked for _, asked in tallies]


def _blocks(probes: Sequence[SoakTurn]) -> list[Block]:
    """Splits the probes into conversations, or where those are too few to shuffle, into stretches of equal length."""
    blocks: list[Block] = [list(turns) for _, turns in itertools.groupby(probes, lambda turn: turn.conversation)]
    if len(blocks) >= _FEWEST_BLOCKS:
        return blocks
    size = len(probes) // _FEWEST_BLOCKS
    return [probes[start : start + size] for start in range(0, len(probes), size)]


def _p_value(blocks: list[Block], alpha: float, shuffles: int, random: Random) -> float:
    """Returns the p-value of a fall, by shuffling the blocks. It is 1 as soon as it is sure to exceed `alpha`."""
    series = _Series(blocks)
    order = list(range(len(blocks)))
    observed = _log_mean(series.weights(order))
    as_great = 1  # orders whose statistic is at least the observed one, which counts itself
    for _ in range(shuffles):
        random.shuffle(order)
        if _log_mean(series.weights(order)) >= observed - _TOLERANCE:
            as_great += 1
        if as_great > round(alpha * (shuffles + 1)):
            return 1.0
    return as_great / (shuffles + 1)


def _log_likelihood(passed: int, asked: int) -> float:
    return sum(count * math.log(count / asked) for count in (passed, asked - passed) if count)


def _ratios_by_place(results: Sequence[bool]) -> dict[int, float]:
    """Returns, for each place after which the rate is lower, the log ratio of a fall at the rates that fit best."""
    asked = len(results)
    passes_before = [0, *itertools.accumulate(results)]
    passed = passes_before[-1]
    ratios = {}
    for at in range(1, asked):
        early = passes_before[at]
        if early * asked > passed * at:
            two_rates = _log_likelihood(early, at) + _log_likelihood(passed - early, asked - at)
            ratios[at] = two_rates - _log_likelihood(passed, asked)
    return ratios


def _rate(results: Sequence[bool]) -> float:
    return sum(results) / len(results)


def _recovers(before: Sequence[bool], after: Sequence[bool]) -> bool:
    """Returns whether the rate rises again after a fall, most of the way to what it was."""
    ratios = _ratios_by_place([not passed for passed in after])
    rises = {at: ratio for at, ratio in ratios.items() if _SHORTEST <= at <= len(after) - _SHORTEST}
    at = max(rises, key=rises.__getitem__, default=0)
    if not at or rises[at] < _RECOVERY:
        return False
    was = _rate(before)
    low = _rate(after[:at])
    now = _rate(after[at:])
    return now - low > _RECOVERED_SHARE * (was - low)


def _fallen_turns(blocks: list[Block]) -> list[SoakTurn]:
    """Returns the turns of the one probe that fell, or those of all probes if all did."""
    series = _Series(blocks)
    weights = series.weights(range(len(blocks)))
    likeliest = weights.index(max(weights))
    turns = list(itertools.chain(*blocks))
    if likeliest == 0:
        return turns
    return [turn for turn in turns if (turn.probe or 0) in series.groups[likeliest - 1]]


def _quantile(ratios: dict[int, float], share: float) -> int:
    """Returns the place by which this share of the likelihood of a fall has built up, given each place's log ratio."""
    best = max(ratios.values())
    totals = list(itertools.accumulate(math.exp(ratio - best) for ratio in ratios.values()))
    return next(place for place, total in zip(ratios, totals, strict=True) if total >= share * totals[-1])


def _decline(turns: Sequence[SoakTurn], seed: int, alpha: float, shuffles: int = _SHUFFLES) -> Decline | None:
    """Returns the decline that is significant at `alpha`, if there is one and it lasts."""
    probes = [turn for turn in turns if turn.passed is not None]
    if len(probes) < FEWEST:
        return None
    blocks = _blocks(probes)
    p_value = _p_value(blocks, alpha, shuffles, Random(seed))
    if p_value > alpha:
        return None
    fallen = _fallen_turns(blocks)
    results = [bool(turn.passed) for turn in fallen]
    ratios = _ratios_by_place(results)
    if not ratios:
        return None
    first = _quantile(ratios, 0.05)
    at = _quantile(ratios, 0.5)
    last = _quantile(ratios, 0.95)
    if _recovers(results[:at], results[at:]):
        return None
    before = _tally(fallen[:at])
    after = _tally(fallen[at:])
    return Decline(fallen[at].number, fallen[first - 1].number + 1, fallen[last].number, before, after, p_value)


def possible_decline(turns: Sequence[SoakTurn], seed: int = 0) -> Decline | None:
    """Returns a decline that may well be chance: one steady agent in twenty shows one."""
    return _decline(turns, seed, _DOUBT, _QUICK_SHUFFLES)


def needs_a_second_look(turns: Sequence[SoakTurn], seed: int = 0) -> bool:
    """Returns whether a decline is possible but not sure, so that more turns would tell."""
    return bool(possible_decline(turns, seed)) and not _decline(turns, seed, _FIRST_LOOK)


def find_decline(turns: Sequence[SoakTurn], seed: int = 0, is_second_look: bool = False) -> Decline | None:
    """Returns the lasting decline, if there is one. A soak that went on for a second look gets a stricter test."""
    alpha = ALPHA - _FIRST_LOOK if is_second_look else ALPHA
    return _decline(turns, seed, alpha)
