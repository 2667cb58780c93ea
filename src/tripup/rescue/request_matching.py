"""Decides when two requests are the same one.

A real job is not run twice to learn what varies, so times and ids are recognised by their form.
"""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import MARK, Masked, Masker, digest_of

_CLOCK_READING = r"(?<![\d:])\d\d?:\d\d:\d\d(?:[.,]\d+)?|\b1\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b"
_VARYING = re.compile(
    rf"{_CLOCK_READING}|(?<![\d:])\d\d?:\d\d(?!\d)|\d+\.\d{{6,}}"
    r"|(?<![0-9A-Za-z])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{8,}|(?=[A-Za-z]*\d)[0-9A-Za-z]{16,})"
    r"(?![0-9A-Za-z])"
)


@lru_cache(maxsize=8192)
def _mask_varying(line: str) -> tuple[str, tuple[str, ...]]:
    """Returns the line with its times and ids masked, and the values that were masked."""
    return _VARYING.sub(MARK, line), tuple(_VARYING.findall(line))


def varying_in(text: str) -> list[str]:
    """Returns the times and ids in a text."""
    return _VARYING.findall(text)


def is_clock_reading(value: str) -> bool:
    """Returns whether a value looks as if it was read from a clock. A round time is more likely an appointment."""
    if not re.search(_CLOCK_READING, value):
        return False
    return not re.search(r":00:00|:\d[05]:00(?![.,]\d*[1-9])", value)


class RequestMatcher:
    """Prepares requests for matching, by masking the ports, folders and dates that differ between starts."""

    def __init__(self, days: Iterable[str], folders: Iterable[str]) -> None:
        self._place_masker = Masker((), folders)
        self._date_masker = Masker(days, ())

    def of(self, lines: Lines) -> "MatchableRequest":
        """Returns the request that has these lines, with its ports and folders masked."""
        return MatchableRequest(self._place_masker.mask("", lines).lines, self._date_masker)


class MatchableRequest:
    """A request with two keys. Times and ids count in `exact`, and not in `loose`."""

    def __init__(self, lines: Lines, date_masker: Masker) -> None:
        self.lines = lines
        self._date_masker = date_masker
        self.exact = digest_of(*lines)

    @cached_property
    def masked(self) -> Masked:
        """The request without its dates, times and ids, and those values."""
        undated = self._date_masker.mask("", self.lines)
        parts = [_mask_varying(line) for line in undated.lines]
        values = (*undated.values, *(value for _, found in parts for value in found))
        return Masked(tuple(text for text, _ in parts), values)

    @cached_property
    def loose(self) -> str:
        return self.masked.key

    def values_beyond(self, other: "MatchableRequest") -> set[str]:
        """Returns the dates, times and ids that this request has and the other lacks."""
        return set(self.masked.values) - set(other.masked.values)
