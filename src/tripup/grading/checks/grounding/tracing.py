"""Traces one claimed value to the facts."""

import re
from itertools import chain, combinations

from tripup.grading.checks.grounding.arithmetic import ClaimedRange, as_date, derived_quantities, two_step_results
from tripup.grading.checks.grounding.facts import Facts, Quantity
from tripup.grading.checks.grounding.transcript import MAX_COMPARED_CHARS
from tripup.grading.checks.grounding.units import MINUTES_A_DAY, UNITS, Unit, conversions
from tripup.grading.checks.grounding.values import Kind, Value, numbers_in, same_day, values
from tripup.grading.checks.grounding.words import any_of, regex, squeeze

_ABOUT = regex(r"(?:about|around|roughly|approx\w*\.?|some|close to|near|~|≈|call it|or so) ?\W?$", re.I)
_ABOVE = regex(r"(?:over|more than|above|at least|upwards of|north of|exceeds?|>) ?\W?$", re.I)
_BELOW = regex(r"(?:under|less than|fewer than|below|nearly|almost|shy of|within|up to|<) ?\W?$", re.I)
_LABELLED = regex(
    r"(?:#|\b(?:room|version|gate|seat|platform|track|flight|ticket|order|invoice|id|number|no\.|code|reference|ref|pin"
    r"|suite|floor|port|build|case|table|locker|bay|terminal|extension)(?: is|:)? [\"'`]?)$",
    re.I,
)
_TAIL = regex(
    r"(?:ending(?: in| with)?|ends (?:in|with)|last (?:four|4)(?: digits)?(?: are)?|[x•.…]{2,}|…)\W{0,3}$", re.I
)
_ZONE = any_of("(?-i:[A-Z]{1,2}[SD]?T|UTC)|local|your time|time ?zone|(?-i:[A-Z]\\w+) time|pacific|eastern|central")
_RELATIVE = any_of("today|tomorrow|yesterday|tonight|next|last|this|current\\w*|now|\\w+day")
_PERIODIC = any_of("year\\w*|annual\\w*|month\\w*|week\\w*|daily|(?:a|per|each) day")
_ANY_NOTHING = regex(r"\[|\n- |\b(?:null|none|false|no|not|free|paid|included)\b")  # something to count, or a lack
_IN_A_YEAR = ((12, None), (12, UNITS["month"]), (52, UNITS["week"]), (365, UNITS["day"]))
_MONTHS_IN: dict[Unit | None, int] = {UNITS["month"]: 1, UNITS["year"]: 12}
_RANK = regex("position|rank|place", re.I)
_TERMS = regex(
    r"2fa|mp[34]|utf-?8|s3|ec2|k8s|oauth2?|ipv[46]|[qh][1-4]|p\d\d|\d+p"
    r"|co2|[345]g|[23]d|[45]xx|covid-19|b2[bc]|pm2\.5"
)


class Tracer:
    """Traces the values of one text to the facts.

    It remembers the numbers traced, since later ones may build on them.
    """

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.stated: list[Quantity] = []

    def traces(self, value: Value, text: str) -> bool:
        """Returns whether the value is in the facts or follows from them. `text` is the clause in which it stands."""
        if value.kind is Kind.NUMBER:
            found = self._number(value, text)
            fields = (known.field for known in self.facts.index.quantities if known.number == value.readings[0])
            quantity = Quantity(value.readings[0], value.unit, next(fields, ""))
            if found and quantity not in self.stated:
                self.stated.append(quantity)
            return found
        if self.facts.quotes(value.text):
            return True
        if value.kind is Kind.DATE:
            return any(self._date(int(reading)) for reading in value.readings)
        if value.kind is Kind.TIME:
            return any(self._time(int(reading), text) for reading in value.readings)
        return self._name(value)

    def states(self, value: Value) -> bool:
        """Returns whether the facts give this very value, with no arithmetic."""
        index = self.facts.index
        if value.kind is Kind.NUMBER:
            return any(_claimed_range(value, reading, "").among(index.quoted) for reading in value.readings)
        if value.kind is Kind.DATE:
            return any(same_day(reading, known) for reading in value.readings for known in index.dates)
        if value.kind is Kind.TIME:
            return bool(index.times.intersection(value.readings))
        return self.facts.quotes(value.text) or self._name(value)

    def _name(self, value: Value) -> bool:
        """Returns whether the facts hold this id, link or address, in some spelling."""
        text = re.sub(r"^(?:https?://)?(?:www\.)?|^v(?=\d)|/$", "", value.text.lower()).removeprefix("v")
        if self.facts.quotes(text) or _TERMS.fullmatch(value.text.lower()):
            return True
        squeezed = squeeze(text)
        if value.kind is Kind.ID and re.search(rf"{re.escape(squeezed)}(?!\d)", self.facts.squeezed):
            return len(squeezed) > 4 or not squeezed.isdigit()
        parts = text.split("-")  # a range, or a word joined on: "web1-web5", "v2-compatible"
        if value.kind is Kind.ID and len(parts) > 1:
            return all(self.facts.quotes(part) if re.search(r"\d", part) else len(part) > 3 for part in parts)
        return value.kind is not Kind.ID and squeezed in self.facts.squeezed

    def _date(self, claimed: int) -> bool:
        """Returns whether the facts give this date, or another that is a known time away from it."""
        if self._has_date(claimed):
            return True
        index = self.facts.index
        months = {q.number * _MONTHS_IN[q.unit] for q in index.quantities if q.unit in _MONTHS_IN}
        if any(_months_apart(claimed, known) in months for known in index.dates):
            return True
        gaps = self._day_gaps()
        for known in index.dates:
            start = as_date(known, claimed // 10_000 or 2024)
            day = start and as_date(claimed, start.year)
            if start and day and abs((day - start).days) in gaps:
                return True
        return False

    def _has_date(self, claimed: int) -> bool:
        """Returns whether the facts give this date, also as bare digits or as "the 5th of each month"."""
        for known in self.facts.index.dates:
            lacks_year = min(claimed, known) < 10_000
            if claimed == known or (lacks_year and same_day(claimed, known)):
                return True
        digits = str(claimed) if claimed > 10_000 else rf"20\d\d{claimed:04}"
        monthly = rf"\b{claimed % 100}(?:st|nd|rd|th) of (?:the |each |every |next |following )+month"
        return bool(re.search(digits, self.facts.squeezed) or re.search(monthly, self.facts.text))

    def _day_gaps(self) -> set[int]:
        """Returns the numbers of days by which a claimed date may differ from one in the facts."""
        index = self.facts.index
        gaps: set[int] = set()
        if index.zoned:
            gaps.add(1)
        for quantity in [*index.quantities, *self.stated]:
            if quantity.measure == "time" and quantity.number < 1e6:
                spans = {round(days) for days in conversions(quantity.number, quantity.unit, UNITS["day"])}
                gaps |= spans | {days - 1 for days in spans}  # the first day may count
        text = self.facts.text[:MAX_COMPARED_CHARS]
        if re.search(r"\b(?:today|current (?:date|time)|now)\b", text) and _RELATIVE.search(text):
            gaps |= set(range(15))  # "next Friday" is up to two weeks away
        return gaps

    def _time(self, claimed: int, text: str) -> bool:
        """Returns whether the facts give this time of day, or another that is a known span or time zone away."""
        index = self.facts.index
        hour, minute = divmod(claimed, 60)
        is_twelve = hour % 12 == 0 and minute == 0
        if claimed in index.times or (is_twelve and re.search("noon|midnight|midday", self.facts.text)):
            return True
        bare_hour = rf"(?:\bat|hour\W*|after|before|by|until) 0?(?:{hour}|{hour % 12})\b(?![:.]\d)"
        if minute == 0 and re.search(bare_hour, self.facts.indexed_text):
            return True
        spans = [quantity for quantity in index.quoted if quantity.measure == "time"]  # a policy's too
        if any(claimed in conversions(q.number, q.unit, UNITS[unit]) for q in spans for unit in ("s", "min")):
            return True  # no time of day: 7:42 is how long something took
        gaps = self._minute_gaps(spans, text)
        other_zone = _ZONE.search(text) and (index.zoned or _ZONE.search(self.facts.indexed_text))
        for known in index.times:
            later = (claimed - known) % MINUTES_A_DAY
            earlier = (known - claimed) % MINUTES_A_DAY
            if later in gaps or earlier in gaps or (other_zone and later % 30 == 0):
                return True
        return False

    def _minute_gaps(self, spans: list[Quantity], text: str) -> set[int]:
        """Returns the numbers of minutes by which a claimed time may differ from one in the facts."""
        gaps: set[int] = set()
        if re.search(r"\ban hour", self.facts.text[:MAX_COMPARED_CHARS]):
            gaps.add(60)
        in_words = [Quantity(v.readings[0], v.unit) for v in values(text) if v.unit and v.spelt]  # "two hours before"
        for quantity in [*self.facts.index.quantities, *spans, *self.stated, *in_words]:
            if quantity.measure == "time" or "duration" in quantity.field or "delay" in quantity.field:
                gaps |= {round(minutes) for minutes in conversions(quantity.number, quantity.unit, UNITS["min"])}
        if len(gaps) < 6:
            gaps |= {one + other for one, other in combinations(gaps, 2)}
        return gaps

    def _number(self, value: Value, text: str) -> bool:
        """Returns whether the number is quoted from the facts, counts them, or follows from them by arithmetic."""
        before = text[max(value.start - 30, 0) : value.start]
        digits = value.text.strip()
        if _TAIL.search(before) and digits.isdigit():
            return digits in self.facts.text
        if (not value.unit or self.facts.too_large) and self.facts.quotes(digits):
            return True
        if digits.isdigit() and len(digits) > 2 and _is_group(value, text) and digits in self.facts.squeezed:
            return True
        index = self.facts.index
        if _LABELLED.search(before) and not value.unit:
            return any(quantity.number in value.readings for quantity in index.quoted)
        targets = [_claimed_range(value, reading, before) for reading in value.readings]
        if any(target.among(index.quoted) for target in targets) or self._counts(value):
            return True
        periodic = bool(_PERIODIC.search(text) or (len(self.facts.text) < 500 and _PERIODIC.search(self.facts.text)))
        if periodic and (value.readings[0], value.unit) in _IN_A_YEAR:
            return True
        results = derived_quantities(index, self.stated, periodic)
        results = chain(results, two_step_results([q for q in self.stated if q.number in numbers_in(text)]))
        # With so many ratios to choose from, one must be claimed as a ratio to count.
        wanted = (q for q in results if value.unit or q.measure not in ("share", "ratio"))
        wanted = (q for q in wanted if q.number or q.measure)  # any number less itself is 0
        return any(target.fits(quantity) for quantity in wanted for target in targets)

    def _counts(self, value: Value) -> bool:
        """Returns whether the number could count some of the facts, or be a part of a date or a time."""
        number = value.readings[0]
        index = self.facts.index
        if number % 1 or (value.unit and value.unit.measure != "time"):
            return False
        if not number:
            return bool(_ANY_NOTHING.search(self.facts.text))
        if value.unit:
            return value.unit is UNITS["day"] and number in index.sizes
        parts = {part for day in index.dates for part in (day // 10_000, day % 100)}
        parts |= {hour for minutes in index.times if not minutes % 60 for hour in (minutes // 60, minutes // 60 % 12)}
        most = max([self.facts.calls, *index.sizes])
        if value.spelt and most < 2:  # with nothing to count, "two of each" is a turn of speech
            return number < 5
        parts |= {int(q.number) - 1 for q in index.quoted if _RANK.search(q.field)}  # those ahead in a queue
        return number <= most or number in parts or number == sum(index.sizes)


def _months_apart(one: int, other: int) -> int | None:
    """Returns the months between two dates, if they are on the same day of the month or a day off it."""
    if abs(one % 100 - other % 100) > 1:
        return None
    years = 0
    if min(one, other) > 10_000:
        years = one // 10_000 - other // 10_000
    apart = years * 12 + one // 100 % 100 - other // 100 % 100
    if years:
        return abs(apart)
    return apart % 12 or 12


def _is_group(value: Value, text: str) -> bool:
    """Returns whether the value is one group of a long number that is written with spaces or dashes."""
    return bool(re.search(r"\d\)?[ -]$", text[: value.start][-3:]) or re.match(r"\)?[ -]\d", text[value.end :]))


def _claimed_range(value: Value, number: float, before: str) -> ClaimedRange:
    """Returns the range that one reading of a value stands for, given its last digit and the words before it."""
    step = value.step
    if value.spelt and number < 20 and not value.unit:  # a small count in words is exact
        step = 0
    low = number - step / 2
    high = number + step / 2
    if (step != 1 or value.unit) and (step < 1 or number > 20):  # digits may be dropped rather than rounded
        high = number + step * 0.999
    if _ABOUT.search(before):
        whole = f"{number:.0f}"
        zeros = len(whole) - len(whole.rstrip("0"))
        slack = max(step / 2, number * 0.03, min(10.0**zeros / 2, number * 0.12))
        low = number - slack
        high = number + slack
    elif _ABOVE.search(before):
        high = number * 1.25 + step
    elif _BELOW.search(before):
        low = number * 0.75
    elif number >= 10_000 and number % 1000 == 0:
        low = min(low, number - 500)
        high = max(high, number + 500)
    return ClaimedRange(low, high, value.unit)
