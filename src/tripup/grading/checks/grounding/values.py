"""Takes the specific values out of a text: links, addresses, dates, times, ids and numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from tripup.grading.checks.grounding.units import CURRENCY_SIGNS, UNITS, Unit, unit_of
from tripup.grading.checks.grounding.words import regex


class Kind(StrEnum):
    """The kind of a value. An address is an email address."""

    LINK = "link"
    ADDRESS = "address"
    DATE = "date"
    TIME = "time"
    ID = "id"
    NUMBER = "number"


@dataclass(frozen=True)
class Value:
    """A specific value, and where it stands in its text."""

    kind: Kind
    text: str
    start: int = 0
    # Each way to read it. A time is minutes into the day, and a date is yyyymmdd, with year 0 where none is given.
    readings: tuple[float, ...] = ()
    unit: Unit | None = None
    step: float = 1.0  # the place of a number's last digit
    spelt: bool = False  # a number in words

    @property
    def measure(self) -> str:
        """What its unit measures, such as "money"; empty if it has no unit."""
        return self.unit.measure if self.unit else ""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May)|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?:19|20)\d\d\b)?"
_SPACED = r"[^\W\u2e80-\uffff]"  # a letter or digit of a script that puts spaces between its words
_HALF = r"[ap]\.?m\b"
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_SPELT = {word: float(at) for at, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_TENS = {
    word: 10.0 * at
    for at, word in enumerate(["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"], 2)
}
_SCALES = {"k": 1e3, "thousand": 1e3, "grand": 1e3, "hundred": 1e2, "M": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
# A plain space parts thousands only before a currency: elsewhere it as often parts two numbers.
_SPACED_OUT = (
    r"\d{1,3}(?:[\xa0\u202f]\d{3})+(?:,\d\d)?|\d{1,3}(?:[ ]\d{3})+(?:,\d\d)?(?=[ ]?(?:[€₽]|(?:kr|zł|Kč|Ft)\b))"
)
_DIGITS = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d{1,3}(?:\.\d{3})+,\d+|\d+,\d{1,2}(?![\d,])|\d+(?:\.\d+)?"
_GLUED = "|".join(sorted((re.escape(name) for name in UNITS if name.isalpha()), key=len, reverse=True))
_VALUE = regex(
    rf"""(?P<link>\b(?:https?://|www\.)[^\s<>"'`)\]\\]*[^\s<>"'`)\].,;:!?\\])
    |(?<![\w.+-])(?P<address>[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+)
    |(?<![\w-])(?P<iso>\d{{4}}[-/]\d\d[-/]\d\d)(?!\d)T?
    |(?P<eastern>(?:\d{{4}}[年년][ ]?)?\d\d?[月월][ ]?\d\d?[日일号])
    |(?<![\w/.])(?P<slashed>\d\d?/\d\d?/(?:\d\d){{1,2}}|\d\d?\.\d\d?\.\d{{4}})\b
    |\b(?P<named>{_MONTH}\.?[ ](?:the[ ])?{_DAY}\b(?!:\d)(?:[ ]?[-–][ ]?{_DAY}\b(?!:))?{_YEAR.replace(" ", "[ ]")}
        |{_DAY}(?:[ ]?(?:[-–]|to|and)[ ]?{_DAY})?[ ](?:of[ ])?{_MONTH}{_YEAR.replace(" ", "[ ]")})
    |(?<![\d:.])(?P<time>(?:2[0-4]|[01]?\d):[0-5]\d(?::\d\d(?:\.\d+)?)?
            (?:[ ]?{_HALF}|Z|(?<=:\d\d:\d\d)[+-]\d\d:\d\d)?(?!\d)
        |(?:2[0-4]|[01]?\d)[時点](?!間)(?:半|[0-5]?\d分)?
        |\b(?:1[0-2]|0?[1-9])(?:\.[0-5]\d)?(?:[ ]?{_HALF}|[ ]o'clock
            |(?=[ ]?(?:[-–]|to|and)[ ]?\d\d?(?::\d\d)?[ ]?{_HALF})))
    |(?:(?<!{_SPACED})(?<!\.)|(?<=\dh))(?P<number>(?P<sign>[{CURRENCY_SIGNS}][ ]?)?(?P<digits>{_SPACED_OUT}|{_DIGITS})
        (?:[ ]?(?P<scale>(?-i:k|K|M|bn)|thousand|million|billion|grand)\b|(?P<myriad>[万만]))?
        (?:(?P<glued>{_GLUED}|st|nd|rd|th|x)(?:\b|(?<=h)(?=\d\d?m))|(?!{_SPACED}|\.\d|-\d+-\d|-[A-Z]*\d*(?-i:[A-Z])\w*\d)))
    |(?<![a-z\d])(?P<id>(?=[a-z_.-]{{0,40}}\d)[a-z\d]+(?:[_.-][a-z\d]+)*
        |[\w-]{{1,80}}\.(?:pdf|docx?|xlsx?|csv|txt|png|jpe?g|zip|log|json|ya?ml|pptx?|md|com|org|net|io)\b)
    |\b(?P<spelt>(?:(?:{"|".join(_TENS)})(?:[- ](?:{"|".join(list(_SPELT)[1:10])}))?|{"|".join(_SPELT)})
        (?:[ ](?:hundred|thousand|million))?)\b""",
    re.I | re.X,
)
_NEXT_WORD = regex(rf"[ -]?(%|°[ ]?[CF]?|[¢秒分분{CURRENCY_SIGNS}]|時間|小时|시간|[A-Za-z]+(?:/[a-z]+)?)(?: (days?))?")
_A_UNIT = regex(r"\b(an?) (hour|minute|day|foot) and $", re.I)
_RANGE = regex(r" ?(?:[-–]|to|or|and) ?[\d.,]+")


def values(text: str) -> list[Value]:
    """Returns the values in a text, in order."""
    found: list[Value] = []
    for match in _VALUE.finditer(text):
        start = match.start()
        if match["link"]:
            found.append(Value(Kind.LINK, match[0], start))
        elif match["address"]:
            found.append(Value(Kind.ADDRESS, match[0], start))
        elif match["id"]:
            found.append(Value(Kind.ID, match[0], start))
        elif match["time"]:
            found.append(Value(Kind.TIME, match[0], start, _minutes(match[0])))
        elif match["number"] or match["spelt"]:
            _add_number(found, _number(match, text), text)
        else:
            found += [Value(Kind.DATE, match[0].rstrip("T"), start, readings) for readings in _dates(match)]
    return found


def numbers_in(text: str) -> list[float]:
    """Returns the usual reading of each number in a text."""
    return [value.readings[0] for value in values(text) if value.kind is Kind.NUMBER]


def id_shape(value: Value) -> str:
    """Returns the pattern of an id's letters and digits: "a-0" for both INV-204 and PO-7."""
    return re.sub(r"[a-z]+", "a", re.sub(r"\d+", "0", value.text.lower().removeprefix("v")))


def same(one: Value, other: Value) -> bool:
    """Returns whether two numbers or times share a reading, or two dates fall on the same day of the year."""
    if one.kind is not other.kind:
        return False
    if one.kind is Kind.DATE:
        return same_day(one.readings[0], other.readings[0])
    return bool(set(one.readings) & set(other.readings))


def is_among(value: Value, others: Iterable[Value]) -> bool:
    """Returns whether the value is the same as one of the others."""
    return any(same(value, other) for other in others)


def same_day(one: float, other: float) -> bool:
    """Returns whether two yyyymmdd dates have the same month and day."""
    return one % 10_000 == other % 10_000


def _add_number(found: list[Value], value: Value, text: str) -> None:
    """Appends a number, or joins it to the one before: "2 hours 25 minutes" or "5 ft 11 in" is one value."""
    one = _A_UNIT.search(text, max(value.start - 20, 0), value.start)  # "an hour and 5 minutes"
    if value.unit and one:
        found.append(Value(Kind.NUMBER, one[1], one.start(), (1,), unit_of(one[2]), spelt=True))
    last = found[-1] if found else None
    if last and last.unit and value.unit and re.fullmatch(r" ?[a-z]*,? ?(?:and )?", text[last.end : value.start]):
        unit = UNITS["min"] if value.unit is UNITS["m"] else value.unit
        ratio = last.unit.sizes[0] / unit.sizes[0]
        if last.unit.measure == unit.measure != "money" and 1 < ratio <= 60 and value.readings[0] < ratio:
            total = last.readings[0] * ratio + value.readings[0]
            found[-1] = Value(Kind.NUMBER, text[last.start : value.end], last.start, (total,), unit, value.step)
            return
    found.append(value)


def _dates(match: re.Match[str]) -> list[tuple[float, ...]]:
    """Returns the readings of each date in the match. A range has two dates, and 03/04/2024 has two readings."""
    numbers = [int(digits) for digits in re.findall(r"\d+", match[0])]
    if match["iso"] or match["eastern"]:
        year, month, day = [0, *numbers][-3:]
        return [(year * 10_000 + month * 100 + day,)]
    if match["slashed"]:
        first, second, year = numbers
        if year < 100:
            year += 2000
        return [(year * 10_000 + first * 100 + second, year * 10_000 + second * 100 + first)]
    month = next(at for at, name in enumerate(_MONTHS, 1) if name in match[0].lower())
    year = numbers.pop() if numbers[-1] > 31 else 0
    return [(year * 10_000 + month * 100 + day,) for day in numbers]


def _minutes(text: str) -> tuple[float, ...]:
    """Returns the readings of a time, as minutes into the day. "6:30" has two."""
    hour, minute = [*map(int, re.findall(r"\d+", text)), 30 * ("半" in text)][:2]
    half = re.search(r"([ap])\.?m", text, re.I)
    if half:
        return ((hour % 12 + 12 * (half[1] in "pP")) * 60 + minute,)
    if hour > 12 or text.startswith("0") or text.count(":") > 1:
        return (hour % 24 * 60 + minute,)
    return (hour * 60 + minute, (hour + 12) % 24 * 60 + minute)


def _number(match: re.Match[str], text: str) -> Value:
    unit = _unit_beside(match, text)
    if match["spelt"]:
        parts = re.split("[- ]", match[0].lower())
        scale = _SCALES.get(parts[-1], 1)
        number = sum(_SPELT.get(part) or _TENS.get(part, 0) for part in parts) * scale
        return Value(Kind.NUMBER, match[0], match.start(), (number,), unit, scale, spelt=True)
    digits = "".join(match["digits"][:300].split())
    scale = _scale(match)
    usual = digits.replace(",", "")
    if re.search(r",\d{1,2}$|\.\d{3},", digits):  # a decimal comma
        usual = digits.replace(".", "").replace(",", ".")
    readings = [float(usual) * scale]
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits):  # the point may part thousands
        readings.append(float(digits.replace(".", "")) * scale)
    step = 10.0 ** -len(usual.partition(".")[2]) * scale
    return Value(Kind.NUMBER, match[0], match.start(), tuple(readings), unit, step)


def _scale(match: re.Match[str]) -> float:
    """Returns the factor that a word after the digits gives, such as "k" or "million"."""
    if match["myriad"]:
        return 1e4
    word = match["scale"] or ""
    return _SCALES.get(word) or _SCALES.get(word.lower(), 1)


def _unit_beside(match: re.Match[str], text: str) -> Unit | None:
    """Returns a number's unit: its sign, the word after it, or a currency code before it."""
    after = match.end()
    ranged = _RANGE.match(text, after)  # "3-5 days" gives both ends the unit
    if ranged:
        after = ranged.end()
    name = match["sign"] or match["glued"] or ""
    follower = _NEXT_WORD.match(text, after)
    if not name and follower:
        name = follower[2] or follower[1]
    unit = unit_of(name)
    before = text[max(match.start() - 4, 0) : match.start()]
    if not unit and re.fullmatch(r"[A-Z]{3} ", before):
        return unit_of(before)
    return unit
