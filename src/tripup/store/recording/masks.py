"""Masks the parts of a request that differ from run to run, so that it matches its recording.

The masked values are kept, so that a recorded reply can be updated with the current ones.
"""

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
    """A learnt mask, which says that the text between `before` and `after` differs from run to run."""

    scope: str  # "model", or a tool's target
    before: str
    shape: str  # a regular expression
    after: str = ""


class Masked(NamedTuple):
    """A request's lines with the varying values replaced by `MARK`, and those values."""

    lines: Lines
    values: tuple[str, ...]

    @property
    def key(self) -> str:
        """A digest that is equal for requests that match."""
        return digest_of(*self.lines)


class _MaskedLine(NamedTuple):
    text: str
    values: tuple[str, ...]  # all that was left out
    learnt: tuple[str, ...]  # the distinctive values among them that a rule caught


def digest_of(*texts: str) -> str:
    """Returns a short hash of a sequence of texts."""
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]


def in_order(text: str) -> str:
    """Returns the text's words, sorted, which is equal for two texts that list the same things in any order."""
    return " ".join(sorted(re.split(r"(?:[\s,\[\]{}]|\\n)+", text)))


def _date_pattern(days: Iterable[str]) -> str:
    """Returns a pattern for each day and its neighbours, since the agent may keep another time zone."""
    padded = {day.strftime(form) for day in _with_neighbours(days) for form in _DATE_FORMS}
    spellings = padded | {re.sub(r"(^|[ /.])0(?=\d)", r"\1", text) for text in padded}
    longest_first = sorted(spellings, key=lambda text: (-len(text), text))
    return "|".join(map(re.escape, longest_first)) or "(?!)"  # with no days, it never matches


def _with_neighbours(days: Iterable[str]) -> set[date]:
    return {date.fromisoformat(day) + timedelta(shift) for day in days for shift in (-1, 0, 1)}


class Masker:
    """Masks the given days and folders, loopback ports, memory addresses, and whatever its rules name."""

    def __init__(self, days: Iterable[str], folders: Iterable[str], rules: Iterable[Rule] = ()) -> None:
        days = list(days)
        self._years = {str(day.year) for day in _with_neighbours(days)}
        self._dated = re.compile(rf"{_WEEKDAY}(?<!\d)(?:{_date_pattern(days)})(?!\d){_TIME_OF_DAY}")
        paths = sorted((folder for folder in folders if folder.count("/") > 1), key=len, reverse=True)
        self._built_in = [re.compile(_PORT), re.compile(_ADDRESS)]
        self._built_in += [re.compile(re.escape(path) + r"(?![\w-])") for path in paths]
        self._uuid = re.compile(_UUID)
        self._rules: list[tuple[Rule, re.Pattern[str]]] = []
        self._cache: dict[tuple[str, str], _MaskedLine] = {}  # by scope and line
        for rule in rules:
            self.add(rule)

    def add(self, rule: Rule) -> None:
        """Adds a rule, which applies to every later call of `mask`."""
        pattern = f"(?<={re.escape(rule.before)})(?:{rule.shape})(?={re.escape(rule.after)})"
        self._rules.append((rule, re.compile(pattern)))
        self._cache.clear()

    def mask(self, scope: str, lines: Lines) -> Masked:
        """Returns a request's lines, masked by the built-in patterns and by the rules of this scope."""
        parts = [self._cache.get((scope, line)) or self._mask_line(scope, line) for line in lines]
        texts = [part.text for part in parts]
        # A value that a rule caught is left out wherever else it is repeated, as in an error message.
        for value in dict.fromkeys(value for part in parts for value in part.learnt):
            texts = [text.replace(value, MARK) for text in texts]
        return Masked(tuple(texts), tuple(value for part in parts for value in part.values))

    def _mask_line(self, scope: str, line: str) -> _MaskedLine:
        values: list[str] = []

        def leave_out(found: re.Match[str]) -> str:
            values.append(found[0])
            return MARK

        text = line
        if any(year in line for year in self._years):  # a quick look before the slow pattern
            text = self._dated.sub(leave_out, text)
        for pattern in self._built_in:
            text = pattern.sub(leave_out, text)
        if scope == MODEL_SCOPE and "-" in text:  # in a tool's request, an id may be all that tells two records apart
            text = self._uuid.sub(leave_out, text)
        built_in_count = len(values)
        for rule, pattern in self._rules:
            if rule.scope == scope and rule.before in text and rule.shape != UNORDERED:
                text = pattern.sub(leave_out, text)
        if self._is_unordered(scope, line):
            text = in_order(text)
        learnt = tuple(value for value in values[built_in_count:] if len(value) >= DISTINCTIVE and MARK not in value)
        if len(self._cache) >= _CACHED_LINES:
            self._cache.clear()
        masked = _MaskedLine(text, tuple(values), learnt)
        self._cache[scope, line] = masked
        return masked

    def _is_unordered(self, scope: str, line: str) -> bool:
        return any(
            rule.shape == UNORDERED and rule.scope == scope and line.startswith(rule.before) for rule, _ in self._rules
        )


def swaps_between(recorded: tuple[str, ...], current: tuple[str, ...]) -> dict[str, str]:
    """Returns what to replace in a recorded reply, so that it holds the current request's masked values."""
    if len(recorded) != len(current):
        return {}
    pairs = list(zip(recorded, current, strict=True))
    still_there = set(current)
    return {old: new for old, new in pairs if old not in still_there and len(old) >= DISTINCTIVE and MARK not in old}


def swap(text: str, swaps: dict[str, str]) -> str:
    """Returns the text with each key of `swaps` replaced by its value, in one pass."""
    if not swaps:
        return text
    pattern = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
    return re.sub(pattern, lambda found: swaps[found[0]], text)
