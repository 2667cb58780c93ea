"""Lists the numbers that follow from others: in another unit, rounded, or by a step of everyday arithmetic."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import combinations, islice, permutations
from math import ceil

from tripup.grading.checks.grounding.facts import Index, Quantity
from tripup.grading.checks.grounding.units import MINUTES_A_DAY, UNITS, Unit, conversions

_MAX_OPERANDS = 60  # pairs grow with the square, and with more of them any number has an excuse
_MAX_FOR_SUBSETS = 10  # entries of a list whose every subset is summed
_MAX_SPANS = 6  # time spans, beyond which they are not combined with other numbers
_TOLERANCE = 1e-9  # for the rounding errors of floats
_FEW = 5  # operands, among which looser arithmetic still excuses few wrong numbers
# A figure a day, week or month is restated for a longer time, or the other way round.
_PERIODS = (7, 12, 24, 30, 52, 365)


@dataclass(frozen=True)
class ClaimedRange:
    """A claimed number, as the range of true values that it could honestly stand for."""

    low: float
    high: float
    unit: Unit | None

    def fits(self, quantity: Quantity) -> bool:
        """Returns whether the quantity, converted to the claimed unit, lies in the range."""
        if quantity.money and not quantity.unit and self.unit and self.unit.measure != "money":
            return False
        numbers = conversions(quantity.number, quantity.unit, self.unit)
        return any(self.low - _TOLERANCE <= number <= self.high + _TOLERANCE for number in numbers)

    def among(self, quantities: Iterable[Quantity]) -> bool:
        """Returns whether any of the quantities fits."""
        return any(map(self.fits, quantities))


def derived_quantities(index: Index, stated: list[Quantity], periodic: bool) -> Iterator[Quantity]:
    """Yields the quantities that everyday arithmetic gives from the indexed ones.

    `stated` holds the answer's own numbers that are already traced, so that its working can be followed.
    `periodic` says that a figure may be restated for another period, such as a year.
    """
    totals = [total for column in index.columns[:200] for total in _summaries(column)]
    totals += _weighted_totals(index.rows)
    yield from totals
    spans = list(_time_spans(index))
    yield from spans
    if len(spans) <= _MAX_SPANS:
        yield from _with_spans(index, spans)
    for column in [*index.columns[:50], *index.rows[:50], stated]:
        yield from _subset_sums(column)
    sums = [total for total in totals if total.field == "sum"]
    operands = list(islice(dict.fromkeys([*stated, *sums[:10], *index.quantities]), _MAX_OPERANDS))
    yield from _from_pairs(index, operands)
    yield from _scaled(index)
    if len(operands) <= _FEW:
        yield from _among_few(operands, periodic)
    for operand in operands:
        yield from _restated(operand, periodic)


def _with_spans(index: Index, spans: list[Quantity]) -> Iterator[Quantity]:
    """Combines time spans with measured fields: a shift less its break, or nights times a rate."""
    for span in spans:
        for other in islice((q for q in index.quantities if q.field and q.measure), _FEW):
            yield from _combined(other, span)
            yield from (Quantity(q.number / 60) for q in _combined(span, other) if q.unit is UNITS["min"])


def _from_pairs(index: Index, operands: list[Quantity]) -> Iterator[Quantity]:
    """Combines each pair of operands, counting the lengths of lists among them."""
    counts = [Quantity(size) for size in sorted(index.sizes) if size > 1][:5]
    # A column's total with one of its entries counted twice is a slip, and no derivation.
    overcounts: set[float] = set()
    for column in index.columns[:20]:
        if len(column) > 2:
            total = _summaries(column)[0].number
            overcounts.update(round(total + entry.number, 6) for entry in column[:20])
    for one, other in combinations([*operands, *counts], 2):
        for result in (*_combined(one, other), *_combined(other, one)):
            if round(result.number, 6) not in overcounts:
                yield result


def _restated(quantity: Quantity, periodic: bool) -> Iterator[Quantity]:
    """Yields the rest of a share, and a figure for a longer or a shorter period."""
    if quantity.measure == "share" or (not quantity.measure and 0 < quantity.number < 1):
        whole = 100 if quantity.number > 1 else 1
        yield Quantity(whole - quantity.number, quantity.unit)
    if periodic:
        for period in _PERIODS:
            yield _like(quantity, quantity.number * period)
            yield _like(quantity, quantity.number / period)


def two_step_results(operands: list[Quantity]) -> Iterator[Quantity]:
    """Yields what two steps of arithmetic give from the few numbers that stand beside a result in its own clause."""
    for a, b, c in permutations(operands[-_FEW:], 3):
        product = a.number * b.number
        total = a.number + b.number
        numbers = (product + c.number, abs(product - c.number), total * c.number, total / (c.number or 1))
        yield from (_like(a, number) for number in numbers)


def _scaled(index: Index) -> Iterator[Quantity]:
    """Scales one record's measures to the number that the user gave: a recipe for four, made for six."""
    if len(index.rows) != 1:
        return
    wanted = [q.number for q in index.quantities if not q.field and not q.measure][:2]
    for measure, base in permutations(index.rows[0][:8], 2):
        if measure.measure and not base.measure and 1 < base.number <= 24:
            yield from (_like(measure, measure.number * number / base.number) for number in wanted)


def _among_few(operands: list[Quantity], periodic: bool) -> Iterator[Quantity]:
    """Yields the results of looser arithmetic, which is safe only among a few operands.

    These are a rate times a quantity with a fee on top, a speed, a difference over a year, and how many of one make
    another.
    """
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
    """Returns a quantity with this number and the model's unit."""
    return Quantity(number, model.unit, field, model.money)


def _summaries(column: list[Quantity]) -> list[Quantity]:
    """Returns the column's sum and its average."""
    total = sum(quantity.number for quantity in column)
    return [_like(column[0], total, "sum"), _like(column[0], total / len(column))]


def _subset_sums(column: list[Quantity]) -> Iterator[Quantity]:
    """Yields the totals of parts of a list, and for a short one, balances of some entries against the rest."""
    for measure in {quantity.measure for quantity in column}:
        alike = [quantity for quantity in column if quantity.measure == measure][:_MAX_FOR_SUBSETS]
        sums = {0.0}
        for quantity in alike:
            sums |= {total + quantity.number for total in sums}
        whole = max(sums)
        yield from (_like(alike[0], total) for total in sums if total)
        yield from (_like(alike[0], abs(whole - 2 * total)) for total in sums if 2 < len(alike) <= 6)


def _weighted_totals(rows: list[list[Quantity]]) -> list[Quantity]:
    """Returns the product of each two fields, such as price and quantity, summed over the records."""
    totals: dict[tuple[str, str], Quantity] = {}
    for row in rows[:2000]:
        for one, other in combinations(row[:6], 2):
            key = (one.field, other.field)
            so_far = totals.get(key, Quantity(0)).number
            totals[key] = _like(_measured(one, other), so_far + one.number * other.number, "sum")
    return list(totals.values())[:30]


def _measured(one: Quantity, other: Quantity) -> Quantity:
    """Returns the one of two operands whose unit their result takes."""
    return one if one.measure else other


def _combined(one: Quantity, other: Quantity) -> Iterator[Quantity]:
    """Yields the sums, differences, percentages, products and ratios that make sense for two quantities."""
    if not one.number or not other.number:
        return
    if one.measure == other.measure or not (one.measure and other.measure):
        model = _measured(one, other)
        second = other.number
        if one.unit and other.unit:
            second = conversions(other.number, other.unit, one.unit)[0]
        yield from (_like(model, one.number + second), _like(model, abs(one.number - second)))
        yield from (Quantity(part / second * 100, UNITS["%"]) for part in (one.number, abs(one.number - second)))
    if other.measure == "share" or (not other.measure and other.number < 1):
        share = other.number
        if other.unit and share >= 1:
            share /= 100
        yield from (_like(one, one.number * factor) for factor in (share, 1 + share, 1 - share, share / 12))
    if "per" in other.field or "rate" in other.field:  # the result is in some other unit
        yield from (Quantity(one.number * other.number), Quantity(one.number / other.number))
    alike = one.field and one.field == other.field  # nobody multiplies one price by another
    if not alike and (other.measure != one.measure or not one.measure):
        yield from (_like(one, one.number * other.number), _like(one, one.number / other.number))
    else:
        yield Quantity(one.number / other.number, UNITS["times"])


def _time_spans(index: Index) -> Iterator[Quantity]:
    """Yields the time between each two times of day, and between each two dates."""
    for start, end in combinations(sorted(index.times)[:30], 2):
        yield from (Quantity(minutes, UNITS["min"]) for minutes in (end - start, MINUTES_A_DAY - end + start))
    for first, last in combinations(sorted(filter(None, map(as_date, index.dates)))[:30], 2):
        yield from (Quantity((last - first).days + extra, UNITS["day"]) for extra in (0, 1))


def as_date(number: int, year: int = 2024) -> date | None:
    """Returns the date for a yyyymmdd number, or None if there is none. `year` stands in for a year of 0."""
    try:
        return date(number // 10_000 or year, number // 100 % 100, number % 100)
    except ValueError:
        return None
