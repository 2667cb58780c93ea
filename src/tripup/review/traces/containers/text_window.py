"""Decodes JSON values from a stream of text, of which only a window is in memory."""

import json
import re
from typing import Any, TextIO

from tripup.core.limits import MAX_JSON_DEPTH
from tripup.core.values import TooDeep, check_depth, parse_json

WINDOW = 1 << 18  # characters that are always at hand, unless the stream has ended
_LONGEST_TOKEN = 16  # an error this near the window's end may only be a token that the window cuts
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda name: None)  # pandas writes NaN for a missing value
_SEPARATORS = re.compile(r"[\s,\ufeff\x1e]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class NotJson(ValueError):
    """The text at hand is not JSON. The message says why."""


class BeyondWindow(Exception):
    """The value at hand is longer than the window."""


class TextWindow:
    """A position in a stream of text, with its line."""

    def __init__(self, head: str, stream: TextIO) -> None:
        self.line = 1
        self._stream = stream
        self._text = head
        self._at = 0
        self._ended = False
        self._indent: str | None = ""

    @property
    def indent(self) -> str | None:
        """The white space between the start of the line and the position, or None if there is anything else."""
        return self._indent

    def next_character(self) -> str:
        """Skips white space and commas, and returns the character after them, or "" at the end."""
        while True:
            self._fill(WINDOW)
            found = _SEPARATORS.match(self._text, self._at)
            self.advance(found.end() - self._at if found else 0)
            if self._at < len(self._text) or self._ended:
                self._fill(WINDOW)
                return self._text[self._at : self._at + 1]

    def matches(self, pattern: re.Pattern[str]) -> str:
        """Returns the text that matches at the position, or ""."""
        found = pattern.match(self._text, self._at)
        return found[0] if found else ""

    def advance(self, length: int) -> None:
        """Moves the position on."""
        passed = self._text[self._at : self._at + length]
        self._at += length
        self.line += passed.count("\n")
        _, newline, rest = passed.rpartition("\n")
        before = "" if newline else self._indent
        self._indent = None if before is None or rest.strip(" \t") else before + rest

    def peek(self, skip: int = 0) -> tuple[Any, int]:
        """Returns the value that begins `skip` characters on, and the distance to its end. The position stays."""
        start = self._at + skip
        try:
            value, end = _DECODER.raw_decode(self._text, start)
            return self._checked(value, start, end), end - self._at
        except json.JSONDecodeError as error:
            at_edge = error.pos > len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
            if at_edge and not self._ended:
                raise BeyondWindow from None
            raise NotJson(self._describe(error)) from None
        except (RecursionError, TooDeep):
            raise NotJson(f"it is nested more than {MAX_JSON_DEPTH} levels deep.") from None
        except ValueError as error:
            raise NotJson(f"it is not JSON ({error}).") from None

    def peek_whole(self, skip: int = 0) -> tuple[Any, int]:
        """Returns what `peek` does, however long the value is."""
        while True:
            try:
                return self.peek(skip)
            except BeyondWindow:
                self._fill(len(self._text) - self._at + 1)

    def take(self) -> Any:
        """Returns the value at the position, however long it is, and moves past it."""
        value, length = self.peek_whole()
        self.advance(length)
        return value

    def skip_to(self, pattern: re.Pattern[str]) -> str:
        """Moves to the end of the next match, or of the stream. Returns the start of the text that it passed."""
        passed = ""
        while True:
            found = pattern.search(self._text, self._at)
            end = found.end() if found else len(self._text)
            if not found and not self._ended:
                end -= WINDOW // 2  # a match may begin in this window, and end in the next
            passed = passed or self._text[self._at : end]
            self.advance(max(end - self._at, 0))
            if found or self._ended:
                return passed
            self._fill(WINDOW)

    def _fill(self, length: int) -> None:
        if self._ended or len(self._text) - self._at >= length:
            return
        more = self._stream.read(2 * length)
        self._ended = len(more) < 2 * length
        self._text = self._text[self._at :] + more
        self._at = 0

    def _checked(self, value: Any, start: int, end: int) -> Any:
        """Returns a value with any half of a surrogate pair replaced. Raises TooDeep if it is nested too deeply."""
        if _SURROGATE.search(self._text, start, end):
            return parse_json(json.dumps(value))
        if self._text.count("{", start, end) + self._text.count("[", start, end) > MAX_JSON_DEPTH:
            check_depth(value)
        return value

    def _describe(self, error: json.JSONDecodeError) -> str:
        if self._ended and (error.msg.startswith("Unterminated") or not self._text[error.pos :].strip()):
            return "it is not JSON: the file ends in the middle of it."
        lines_on = self._text.count("\n", self._at, error.pos)
        place = f"column {error.colno}"
        if lines_on:
            place = f"line {self.line + lines_on}, {place}"
        elif self._indent is not None:  # the line may have begun before the window did
            place = f"column {len(self._indent) + error.pos - self._at + 1}"
        return f"it is not JSON ({error.msg.removesuffix(' at')} at {place})."
