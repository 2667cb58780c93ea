"""Trace one claimed value to the facts."""

import re
from itertools import chain, combinations

from tripup.grading.checks.grounding.arithmetic import Target, as_date, derived, worked_out
from tripup.grading.checks.grounding.facts import Facts, Quantity
from tripup.grading.checks.grounding.units import UNITS, conversions
from tripup.grading.checks.grounding.values import Kind, Value, values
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
_LONG = (UNITS["month"], UNITS["year"])
_RANK = regex("position|rank|place", re.I)
_TERMS = regex(
    r"2fa|mp[34]|utf-?8|s3|ec2|k8s|oauth2?|ipv[46]|[qh][1-4]|p\d\d|\d+p"
    r"|co2|[345]g|[23]d|[45]xx|covid-19|b2[bc]|pm2\.5"
)


class Tracer:
    """Follows one text, remembering the numbers that it has traced."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.stated: list[Quantity] = []

    def traces(self, value: Value, text: str) -> bool:
        """`text` is the clause in which the value stands."""
        if value.kind is Kind.NUMBER:
            found = self._number(value, text)
            shown = (known.field for known in self.facts.index.quantities if known.number == value.readings[0])
            quantity = Quantity(value.readings[0], value.unit, next(shown, ""))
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
        """Whether the facts give this very value, with no arithmetic."""
        index = self.facts.index
        if value.kind is Kind.NUMBER:
            return any(_target(value, reading, "").among(index.quoted) for reading in value.readings)
        if value.kind is Kind.DATE:
            return any(reading % 10_000 == shown % 10_000 for reading in value.readings for shown in index.dates)
        if value.kind is Kind.TIME:
            return bool(index.times.intersection(value.readings))
        return self.facts.quotes(value.text) or self._name(value)

    def _name(self, value: Value) -> bool:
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
        index = self.facts.index
        if any(
            claimed % 10_000 == shown % 10_000 and (claimed == shown or min(claimed, shown) < 10_000)
            for shown in index.dates
        ):
            return True
        if (
            str(claimed).zfill(4) in self.facts.squeezed
            if claimed > 10_000
            else re.search(rf"20\d\d{claimed:04}", self.facts.squeezed)
        ):
            return True
        if re.search(
            rf"\b{claimed % 100}(?:st|nd|rd|th) of (?:the |each |every |next |following )+month", self.facts.text
        ):
            return True
        gaps = {1} if index.zoned else set[int]()
        for quantity in [*index.quantities, *self.stated]:
            if quantity.measure == "time" and quantity.number < 1e6:
                spans = {round(days) for days in conversions(quantity.number, quantity.unit, UNITS["day"])}
                gaps |= spans | {days - 1 for days in spans}  # the first day may count
        months = {q.number * (12 if q.unit is UNITS["year"] else 1) for q in index.quantities if q.unit in _LONG}
        if any(_months_apart(claimed, shown) in months for shown in index.dates if months):
            return True
        today = re.search(r"\b(?:today|current (?:date|time)|now)\b", self.facts.text[:20_000])
        if today and _RELATIVE.search(self.facts.text[:20_000]):
            gaps |= set(range(15))
        for shown in index.dates:
            start = as_date(shown, claimed // 10_000 or 2024)
            if start and (day := as_date(claimed, start.year)) and abs((day - start).days) in gaps:
                return True
        return False

    def _time(self, claimed: int, text: str) -> bool:
        index = self.facts.index
        if claimed in index.times or (claimed % 720 == 0 and re.search("noon|midnight|midday", self.facts.text)):
            return True
        hour = claimed // 60
        if claimed % 60 == 0 and re.search(
            rf"(?:\bat|hour\W*|after|before|by|until) 0?(?:{hour}|{hour % 12})\b(?![:.]\d)", self.facts.gist
        ):
            return True
        gaps = {60} if re.search(r"\ban hour", self.facts.text[:20_000]) else set[int]()
        allowed = [Quantity(v.readings[0], v.unit) for v in values(text) if v.unit and v.spelt]  # "two hours before"
        spans = [quantity for quantity in index.quoted if quantity.measure == "time"]  # a policy's too
        if any(claimed in conversions(q.number, q.unit, UNITS[unit]) for q in spans for unit in ("s", "min")):
            return True  # no time of day: 7:42 is how long something took
        for quantity in [*index.quantities, *spans, *self.stated, *allowed]:
            if quantity.measure == "time" or "duration" in quantity.field or "delay" in quantity.field:
                gaps |= {round(minutes) for minutes in conversions(quantity.number, quantity.unit, UNITS["min"])}
        gaps |= {one + other for one, other in combinations(gaps, 2)} if len(gaps) < 6 else set()
        shifted = _ZONE.search(text) and (index.zoned or _ZONE.search(self.facts.gist))
        return any(
            {(claimed - shown) % 1440, (shown - claimed) % 1440} & gaps or (shifted and (claimed - shown) % 30 == 0)
            for shown in index.times
        )

    def _number(self, value: Value, text: str) -> bool:
        before = text[max(value.start - 30, 0) : value.start]
        digits = value.text.strip()
        if _TAIL.search(before) and digits.isdigit():
            return digits in self.facts.text
        if (not value.unit or self.facts.vast) and self.facts.quotes(digits):
            return True
        if digits.isdigit() and len(digits) > 2 and _is_group(value, text) and digits in self.facts.squeezed:
            return True
        index = self.facts.index
        if _LABELLED.search(before) and not value.unit:
            return any(quantity.number in value.readings for quantity in index.quoted)
        targets = [_target(value, reading, before) for reading in value.readings]
        if any(target.among(index.quoted) for target in targets) or self._counts(value):
            return True
        periodic = bool(_PERIODIC.search(text) or (len(self.facts.text) < 500 and _PERIODIC.search(self.facts.text)))
        if periodic and (value.readings[0], value.unit) in _IN_A_YEAR:
            return True
        results = derived(index, self.stated, periodic)
        # With so many ratios to choose from, one must be claimed as a ratio to count.
        results = chain(results, worked_out([q for q in self.stated if _stands_in(q, text)]))
        wanted = (q for q in results if value.unit or q.measure not in ("share", "ratio"))
        wanted = (q for q in wanted if q.number or q.measure)  # any number less itself is 0
        return any(target.fits(quantity) for quantity in wanted for target in targets)

    def _counts(self, value: Value) -> bool:
        """A count of what was shown, or of some of it; or a part of a date or a time."""
        number, index = value.readings[0], self.facts.index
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
    """Of two dates on the same day of the month, or a day off it."""
    years = one // 10_000 - other // 10_000 if min(one, other) > 10_000 else 0
    apart = years * 12 + one // 100 % 100 - other // 100 % 100
    return (abs(apart) if years else apart % 12 or 12) if abs(one % 100 - other % 100) <= 1 else None


def _stands_in(quantity: Quantity, text: str) -> bool:
    return any(value.kind is Kind.NUMBER and value.readings[0] == quantity.number for value in values(text))


def _is_group(value: Value, text: str) -> bool:
    """One group of a long number that is written with spaces or dashes."""
    return bool(re.search(r"\d\)?[ -]$", text[: value.start][-3:]) or re.match(r"\)?[ -]\d", text[value.end :]))


def _target(value: Value, number: float, before: str) -> Target:
    step = 0 if value.spelt and number < 20 and not value.unit else value.step
    low, high = number - step / 2, number + step / 2
    if step != 1 or value.unit:  # digits dropped rather than rounded
        high = number + step * 0.999 if step < 1 or number > 20 else high
    if _ABOUT.search(before):
        zeros = len(whole := f"{number:.0f}") - len(whole.rstrip("0"))
        slack = max(step / 2, number * 0.03, min(10.0**zeros / 2, number * 0.12))
        low, high = number - slack, number + slack
    elif _ABOVE.search(before):
        high = number * 1.25 + step
    elif _BELOW.search(before):
        low = number * 0.75
    elif number >= 10_000 and number % 1000 == 0:
        low, high = min(low, number - 500), max(high, number + 500)
    return Target(low, high, value.unit)
