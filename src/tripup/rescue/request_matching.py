"""When two requests are the same one. A real job has no rehearsal, so what may vary is known by its look."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import MARK, Masked, Masker, digest_of

_READING = r"(?<![\d:])\d\d?:\d\d:\d\d(?:[.,]\d+)?|\b1\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b"
_VARYING = re.compile(
    rf"{_READING}|(?<![\d:])\d\d?:\d\d(?!\d)|\d+\.\d{{6,}}"
    r"|(?<![0-9A-Za-z])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{8,}|(?=[A-Za-z]*\d)[0-9A-Za-z]{16,})"
    r"(?![0-9A-Za-z])"
)


@lru_cache(maxsize=8192)
def _loosened(line: str) -> tuple[str, tuple[str, ...]]:
    return _VARYING.sub(MARK, line), tuple(_VARYING.findall(line))


def varying_in(text: str) -> list[str]:
    return _VARYING.findall(text)


def is_reading(value: str) -> bool:
    """Of a clock. A round time is more likely an appointment."""
    return re.search(_READING, value) is not None and not re.search(r":00:00|:\d[05]:00(?![.,]\d*[1-9])", value)


class RequestMatcher:
    """Ports and folders never count. Times and ids count in `exact`, and not in `loose`."""

    def __init__(self, days: Iterable[str], folders: Iterable[str]) -> None:
        self._placeless = Masker((), folders)
        self._dateless = Masker(days, ())

    def of(self, lines: Lines) -> "MatchableRequest":
        return MatchableRequest(self._placeless.mask("", lines).lines, self._dateless)


class MatchableRequest:
    def __init__(self, lines: Lines, dateless: Masker) -> None:
        self.lines, self._dateless = lines, dateless
        self.exact = digest_of(*lines)

    @cached_property
    def masked(self) -> Masked:
        undated = self._dateless.mask("", self.lines)
        parts = [_loosened(line) for line in undated.lines]
        values = (*undated.values, *(value for _, found in parts for value in found))
        return Masked(tuple(text for text, _ in parts), values)

    @cached_property
    def loose(self) -> str:
        return self.masked.key

    def values_beyond(self, other: "MatchableRequest") -> set[str]:
        return set(self.masked.values) - set(other.masked.values)
