"""Whether a number follows from others: as it is, in another unit, rounded, or by a step of everyday arithmetic."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import combinations, islice, permutations
from math import ceil

from tripup.grading.checks.grounding.facts import Index, Quantity
from tripup.grading.checks.grounding.units import UNITS, Unit, conversions

_MOST_OPERANDS = 60  # pairs grow with the square, and with more of them any number has an excuse
_MOST_FOR_SUBSETS = 10
_FEW = 5  # operands, among which looser arithmetic still excuses few wrong numbers
# A figure a day, week or month is restated for a longer time, or the other way round.
_PERIODS = (7, 12, 24, 30, 52, 365)


@dataclass(frozen=True)
class Target:
    """A claimed number, as the range of true values that it could honestly stand for."""

    low: float
    high: float
    unit: Unit | None

    def fits(self, quantity: Quantity) -> bool:
        if quantity.money and not quantity.unit and self.unit and self.unit.measure != "money":
            return False
        numbers = conversions(quantity.number, quantity.unit, self.unit)
        return any(self.low - 1e-9 <= number <= self.high + 1e-9 for number in numbers)

    def among(self, quantities: Iterable[Quantity]) -> bool:
        return any(map(self.fits, quantities))


def derived(index: Index, stated: list[Quantity], periodic: bool) -> Iterator[Quantity]:
    """`stated` holds the answer's own numbers that are already traced, so that its working can be followed."""
    totals = [total for column in index.columns[:200] for total in _summaries(column)]
    totals += _weighted_totals(index.rows)
    yield from totals
    spans = list(_spans(index))
    yield from spans
    for span in spans if len(spans) <= 6 else ():  # a shift less its break, nights times a rate
        for other in islice((q for q in index.quantities if q.field and q.measure), _FEW):
            yield from _combined(other, span)
            yield from (Quantity(q.number / 60) for q in _combined(span, other) if q.unit is UNITS["min"])
    for column in [*index.columns[:50], *index.rows[:50], stated]:
        yield from _subset_sums(column)
    sums = [total for total in totals if total.field == "sum"]
    counts = [Quantity(size) for size in sorted(index.sizes) if size > 1][:5]
    operands = list(islice(dict.fromkeys([*stated, *sums[:10], *index.quantities]), _MOST_OPERANDS))
    # A column's total with one of its entries counted twice is a slip, and no derivation.
    overcounts = {
        round(_summaries(column)[0].number + q.number, 6)
        for column in index.columns[:20]
        for q in column[:20]
        if len(column) > 2
    }
    for one, other in combinations([*operands, *counts], 2):
        yield from (q for q in (*_combined(one, other), *_combined(other, one)) if round(q.number, 6) not in overcounts)
    yield from _scaled(index)
    yield from _among_few(operands, periodic) if len(operands) <= _FEW else ()
    for one in operands:
        if one.measure == "share" or (not one.measure and 0 < one.number < 1):
            yield Quantity((100 if one.number > 1 else 1) - one.number, one.unit)
        for period in _PERIODS if periodic else ():
            yield from (_like(one, one.number * period), _like(one, one.number / period))


def worked_out(shown: list[Quantity]) -> Iterator[Quantity]:
    """Two steps of arithmetic on the few numbers that stand beside the result in its own clause."""
    for a, b, c in permutations(shown[-_FEW:], 3):
        product, total = a.number * b.number, a.number + b.number
        numbers = (product + c.number, abs(product - c.number), total * c.number, total / (c.number or 1))
        yield from (_like(a, number) for number in numbers)


def _scaled(index: Index) -> Iterator[Quantity]:
    """One record's measures, for the number that the user gave: a recipe for four, made for six."""
    wanted = [q.number for q in index.quantities if not q.field and not q.measure][:2]
    for row in index.rows if len(index.rows) == 1 else ():
        for measure, base in permutations(row[:8], 2):
            if measure.measure and not base.measure and 1 < base.number <= 24:
                yield from (_like(measure, measure.number * number / base.number) for number in wanted)


def _among_few(operands: list[Quantity], periodic: bool) -> Iterator[Quantity]:
    """A rate times a quantity with a fee on top, a speed, a difference over a year, how many of one make another."""
    for rate, times, fee in permutations(operands, 3):
        whole = not times.number % 1 and times.measure != "money" and times.number < min(rate.number, 100)
        if whole and (rate.field or rate.money) and (fee.field or fee.money):
            yield _like(rate, rate.number * times.number + fee.number)
    for total, part in permutations(operands, 2):
        if total.unit and part.unit and (total.measure, part.measure) == ("length", "time") and part.number:
            hours = conversions(part.number, part.unit, UNITS["h"])[0]
            yield from (
                Quantity(conversions(total.number, total.unit, UNITS[way])[0] / hours) for way in ("km", "mile")
            )
        if periodic and total.field == part.field != "":
            yield from (_like(total, (total.number - part.number) * period) for period in (12, 52))
        if total.measure == part.measure and not total.field and not part.field and total.number > part.number > 0:
            yield from (Quantity(total.number / part.number), Quantity(ceil(total.number / part.number)))


def _like(model: Quantity, number: float, field: str = "") -> Quantity:
    return Quantity(number, model.unit, field, model.money)


def _summaries(column: list[Quantity]) -> list[Quantity]:
    total = sum(quantity.number for quantity in column)
    return [_like(column[0], total, "sum"), _like(column[0], total / len(column))]


def _subset_sums(column: list[Quantity]) -> Iterator[Quantity]:
    """Totals of a part of a list, and for a short one, balances in which some entries count against the rest."""
    for measure in {quantity.measure for quantity in column}:
        alike = [quantity for quantity in column if quantity.measure == measure][:_MOST_FOR_SUBSETS]
        sums = {0.0}
        for quantity in alike:
            sums |= {total + quantity.number for total in sums}
        whole = max(sums)
        yield from (_like(alike[0], total) for total in sums if total)
        yield from (_like(alike[0], abs(whole - 2 * total)) for total in sums if 2 < len(alike) <= 6)


def _weighted_totals(rows: list[list[Quantity]]) -> list[Quantity]:
    """Price times quantity, summed over the records."""
    totals: dict[tuple[str, str], Quantity] = {}
    for row in rows[:2000]:
        for one, other in combinations(row[:6], 2):
            so_far = totals.get(key := (one.field, other.field), Quantity(0)).number
            totals[key] = _like(one if one.measure else other, so_far + one.number * other.number, "sum")
    return list(totals.values())[:30]


def _combined(one: Quantity, other: Quantity) -> Iterator[Quantity]:
    if not one.number or not other.number:
        return
    if one.measure == other.measure or not (one.measure and other.measure):
        model = one if one.measure else other
        second = conversions(other.number, other.unit, one.unit)[0] if one.unit and other.unit else other.number
        yield from (_like(model, one.number + second), _like(model, abs(one.number - second)))
        yield from (Quantity(part / second * 100, UNITS["%"]) for part in (one.number, abs(one.number - second)))
    if other.measure == "share" or (not other.measure and other.number < 1):
        share = other.number / 100 if other.unit and other.number >= 1 else other.number
        yield from (_like(one, one.number * factor) for factor in (share, 1 + share, 1 - share, share / 12))
    if "per" in other.field or "rate" in other.field:  # the result is in some other unit
        yield from (Quantity(one.number * other.number), Quantity(one.number / other.number))
    alike = one.field and one.field == other.field  # nobody multiplies one price by another
    if not alike and (other.measure != one.measure or not one.measure):
        yield from (_like(one, one.number * other.number), _like(one, one.number / other.number))
    else:
        yield Quantity(one.number / other.number, UNITS["times"])


def _spans(index: Index) -> Iterator[Quantity]:
    """The time between two moments that were shown."""
    for start, end in combinations(sorted(index.times)[:30], 2):
        yield from (Quantity(minutes, UNITS["min"]) for minutes in (end - start, 1440 - end + start))
    for first, last in combinations(sorted(filter(None, map(as_date, index.dates)))[:30], 2):
        yield from (Quantity((last - first).days + extra, UNITS["day"]) for extra in (0, 1))


def as_date(number: int, year: int = 2024) -> date | None:
    """`year` stands in where none was given."""
    try:
        return date(number // 10_000 or year, number // 100 % 100, number % 100)
    except ValueError:
        return None
