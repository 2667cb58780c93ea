"""Other ways to write a date or a number. None can be read in two ways, as 03/04/2026 and 1.200 can."""

import re
from datetime import date
from random import Random

_MONTHS = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
    "December",
)  # fmt: skip
_SMALL = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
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
_COUNT = re.compile(rf"(?<![^\s(])([2-9]|1[0-2]|{'|'.join(_SMALL)})(?= [a-z]{{2,}}[^\Wsuia]s\b)")


def dates(text: str, random: Random) -> str:
    def respell(found: re.Match[str]) -> str:
        year, month, day = (found[name] or found[f"{name}2"] or found[f"{name}3"] for name in ("year", "month", "day"))
        number = int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3]) + 1
        try:
            when = date(int(year), number, int(day))
        except ValueError:
            return found[0]
        name, nth = (
            _MONTHS[number - 1],
            "th" if 10 < when.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(when.day % 10, "th"),
        )
        forms = [
            when.isoformat(),
            f"{when.day} {name} {year}",
            f"{name} {when.day}, {year}",
            f"{name[:3]} {when.day}{nth} {year}",
        ]
        return random.choice([form for form in forms if form != found[0]])

    return _DATE.sub(respell, text)


def numbers(text: str, random: Random) -> str:
    def money(found: re.Match[str]) -> str:
        sign, whole, cents = found[1], int(found[2].replace(",", "")), found[3] or ""
        forms = [f"{whole}{cents} {_CURRENCIES[sign]}", f"{sign}{whole:,}{cents or '.00'}", f"{whole}{cents}{sign}"]
        return random.choice([form for form in forms if form != found[0]])

    def counted(found: re.Match[str]) -> str:
        return _SMALL[int(found[1]) - 2] if found[1].isdigit() else str(_SMALL.index(found[1]) + 2)

    return _SHARE.sub(" percent", _MONEY.sub(money, _COUNT.sub(counted, text)))
