"""Respells the dates and numbers of a text. No spelling used here is ambiguous, as 03/04/2026 and 1.200 are."""

import re
from datetime import date
from random import Random

_MONTHS = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
    "December",
)  # fmt: skip
_NUMBER_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_SMALLEST = 2  # the number that the first of those words stands for
_CURRENCIES = {"$": "dollars", "€": "euros", "£": "pounds"}
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS)
_DATE = re.compile(
    r"(?<![\w/-])(?:(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)"
    rf"|(?P<day2>\d\d?)(?:st|nd|rd|th)? (?P<month2>{_MONTH}),? (?P<year2>\d{{4}})"
    rf"|(?P<month3>{_MONTH}) (?P<day3>\d\d?)(?:st|nd|rd|th)?,? (?P<year3>\d{{4}}))(?![\w/-]|\.\w)"
)
_MONEY = re.compile(r"(?<!\w)([$€£])(\d{1,3}(?:,\d{3})+|\d+)(\.\d\d)?(?![.,]?\w| (?:thousand|[mb]illion))")
_SHARE = re.compile(r"(?<=\d)%(?!\w)")
# A count stands before a plural. The 7 of "room 7 is free" is a name.
_COUNT = re.compile(rf"(?<![^\s(])([2-9]|1[0-2]|{'|'.join(_NUMBER_WORDS)})(?= [a-z]{{2,}}[^\Wsuia]s\b)")


def dates(text: str, random: Random) -> str:
    """Returns the text with each valid date in another spelling."""

    def respell(match: re.Match[str]) -> str:
        year, month, day = (match[name] or match[f"{name}2"] or match[f"{name}3"] for name in ("year", "month", "day"))
        try:
            when = date(int(year), _month_number(month), int(day))
        except ValueError:
            return match[0]
        name = _MONTHS[when.month - 1]
        forms = [
            when.isoformat(),
            f"{when.day} {name} {year}",
            f"{name} {when.day}, {year}",
            f"{name[:3]} {_ordinal(when.day)} {year}",
        ]
        return random.choice([form for form in forms if form != match[0]])

    return _DATE.sub(respell, text)


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return [name[:3] for name in _MONTHS].index(month[:3]) + 1


def _ordinal(day: int) -> str:
    if day in (11, 12, 13):
        return f"{day}th"
    return str(day) + {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")


def numbers(text: str, random: Random) -> str:
    """Returns the text with each small count, sum of money and percentage in another spelling."""

    def respell_money(match: re.Match[str]) -> str:
        sign = match[1]
        whole = int(match[2].replace(",", ""))
        cents = match[3] or ""
        forms = [f"{whole}{cents} {_CURRENCIES[sign]}", f"{sign}{whole:,}{cents or '.00'}", f"{whole}{cents}{sign}"]
        return random.choice([form for form in forms if form != match[0]])

    text = _COUNT.sub(_respell_count, text)
    text = _MONEY.sub(respell_money, text)
    return _SHARE.sub(" percent", text)


def _respell_count(match: re.Match[str]) -> str:
    """Returns the word for a count that is in digits, and the digits for one that is a word."""
    if match[1].isdigit():
        return _NUMBER_WORDS[int(match[1]) - _SMALLEST]
    return str(_NUMBER_WORDS.index(match[1]) + _SMALLEST)
