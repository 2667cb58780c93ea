"""Leaves out of a match what differs from run to run, and notes the values so that replies can follow them."""

import hashlib
import re
from collections.abc import Iterable
from datetime import date, timedelta
from typing import NamedTuple

from msgspec import Struct

from tripup.store.recording.identity import Lines

MARK = "\u2060"  # stands for whatever was left out
MODEL_SCOPE = "model"
TOKEN = r"[A-Za-z0-9](?:[A-Za-z0-9_]|[-:.+](?=[A-Za-z0-9]))*"
_PORT = r"(?:127\.0\.0\.1|localhost|\[::1\])(?::|%3A|', ?port=|', )\d{1,5}(?:/_tripup/[0-9a-f]+)?"
_ADDRESS = r"0x[0-9a-f]{8,16}\b"
_UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
_TIME_OF_DAY = r"(?:(?:[T ,]|, | at )\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?:Z|[+-]\d\d:?\d\d)?)?"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_DATE_FORMS = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y",
    "%B %d, %Y", "%b %d, %Y", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y",
)  # fmt: skip
_CACHED_LINES = 20_000
UNORDERED = "(?#in any order)"  # the shape of a rule for messages that begin with `before`, and hold a list
DISTINCTIVE = 6  # a shorter value turns up by chance


class Rule(Struct, frozen=True):
    """What stands between `before` and `after` differs from run to run."""

    scope: str  # "model", or a tool's target
    before: str
    shape: str  # a regular expression
    after: str = ""


class Masked(NamedTuple):
    lines: Lines
    values: tuple[str, ...]

    @property
    def key(self) -> str:
        return digest_of(*self.lines)


def digest_of(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]


def in_order(text: str) -> str:
    """Its words, sorted: equal for two texts that list the same things in another order."""
    return " ".join(sorted(re.split(r"(?:[\s,\[\]{}]|\\n)+", text)))


def _dates(days: Iterable[str]) -> str:
    """Each day and its neighbours, since the agent may keep another time zone."""
    near = {date.fromisoformat(day) + timedelta(shift) for day in days for shift in (-1, 0, 1)}
    padded = {day.strftime(form) for day in near for form in _DATE_FORMS}
    spellings = padded | {re.sub(r"(^|[ /.])0(?=\d)", r"\1", text) for text in padded}
    return "|".join(map(re.escape, sorted(spellings, key=lambda text: (-len(text), text)))) or "(?!)"


class Masker:
    """Always leaves out the given days and folders, loopback ports and memory addresses; and what the rules name."""

    def __init__(self, days: Iterable[str], folders: Iterable[str], rules: Iterable[Rule] = ()) -> None:
        days = list(days)
        self._years = {str((date.fromisoformat(day) + timedelta(shift)).year) for day in days for shift in (-1, 1)}
        self._dated = re.compile(rf"{_WEEKDAY}(?<!\d)(?:{_dates(days)})(?!\d){_TIME_OF_DAY}")
        paths = sorted((folder for folder in folders if folder.count("/") > 1), key=len, reverse=True)
        self._ambient = [re.compile(_PORT), re.compile(_ADDRESS)]
        self._ambient += [re.compile(re.escape(path) + r"(?![\w-])") for path in paths]
        self._uuid = re.compile(_UUID)
        self._rules: list[tuple[Rule, re.Pattern[str]]] = []
        self._cache: dict[tuple[str, str], tuple[str, tuple[str, ...], tuple[str, ...]]] = {}
        for rule in rules:
            self.add(rule)

    def add(self, rule: Rule) -> None:
        pattern = f"(?<={re.escape(rule.before)})(?:{rule.shape})(?={re.escape(rule.after)})"
        self._rules.append((rule, re.compile(pattern)))
        self._cache.clear()

    def mask(self, scope: str, lines: Lines) -> Masked:
        parts = [self._cache.get((scope, line)) or self._mask_line(scope, line) for line in lines]
        texts = [part[0] for part in parts]
        # A value that a rule caught is left out wherever else it is repeated, as in an error message.
        for value in dict.fromkeys(value for part in parts for value in part[2]):
            texts = [text.replace(value, MARK) for text in texts]
        return Masked(tuple(texts), tuple(value for part in parts for value in part[1]))

    def _mask_line(self, scope: str, line: str) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
        values: list[str] = []

        def leave_out(found: re.Match[str]) -> str:
            values.append(found[0])
            return MARK

        text = self._dated.sub(leave_out, line) if any(year in line for year in self._years) else line
        for pattern in self._ambient:
            text = pattern.sub(leave_out, text)
        if scope == MODEL_SCOPE and "-" in text:  # in a tool's request, an id may be all that tells two records apart
            text = self._uuid.sub(leave_out, text)
        ambient = len(values)
        for rule, pattern in self._rules:
            if rule.scope == scope and rule.before in text and rule.shape != UNORDERED:
                text = pattern.sub(leave_out, text)
        if any(
            rule.shape == UNORDERED and rule.scope == scope and line.startswith(rule.before) for rule, _ in self._rules
        ):
            text = in_order(text)
        learnt = tuple(value for value in values[ambient:] if len(value) >= DISTINCTIVE and MARK not in value)
        if len(self._cache) >= _CACHED_LINES:
            self._cache.clear()
        self._cache[scope, line] = result = (text, tuple(values), learnt)
        return result


def swaps_between(recorded: tuple[str, ...], current: tuple[str, ...]) -> dict[str, str]:
    """What to replace in a recorded reply so that it speaks of the current request's values."""
    if len(recorded) != len(current):
        return {}
    pairs = list(zip(recorded, current, strict=True))
    still_there = set(current)
    return {old: new for old, new in pairs if old not in still_there and len(old) >= DISTINCTIVE and MARK not in old}


def swap(text: str, swaps: dict[str, str]) -> str:
    if not swaps:
        return text
    pattern = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
    return re.sub(pattern, lambda found: swaps[found[0]], text)
