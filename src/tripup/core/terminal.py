"""Formats and prints lines for a terminal or a pipe. Text that `Style` formats can hold no escape of its own."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from tripup.core.text import clip, printable
from tripup.core.verdicts import FAILING, Outcome

_CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "33"}
_LONGEST_FIELD = 600  # characters; `tripup show --full` and the JSON hold the rest
_LONGEST_CELL = 100  # characters
_LABEL_WIDTH = 10
_MIN_WIDTH = 60  # of wrapped lines, whatever the terminal's size
_MAX_WIDTH = 140


class Style:
    """A formatter of text for one stream. Its output is plain and unwrapped, unless it is made for a terminal."""

    def __init__(self, colour: bool = False, width: int | None = None) -> None:
        self.colour = colour
        self.width = width

    @classmethod
    def of(cls, stream: TextIO) -> "Style":
        """Returns the style that suits a stream."""
        if not stream.isatty():
            return cls()
        colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        width = max(_MIN_WIDTH, min(shutil.get_terminal_size().columns, _MAX_WIDTH))
        return cls(colour, width)

    def __call__(self, text: str, look: str = "") -> str:
        """Returns the text as one printable line, in a look such as "bold" or "red" if colour is on."""
        text = printable(text).replace("\n", "\\n")
        if self.colour and look and text:
            return f"\x1b[{_CODES[look]}m{text}\x1b[0m"
        return text

    def outcome(self, outcome: Outcome) -> str:
        """Returns an outcome's name in capitals and in its colour."""
        if outcome in FAILING:
            look = "red"
        elif outcome is Outcome.INCONCLUSIVE:
            look = "yellow"
        else:
            look = "green"
        return self(outcome.upper(), look)

    def field(self, label: str, text: str, indent: int = 2, longest: int = _LONGEST_FIELD) -> str:
        """Returns a label and its text, which is cut to `longest` characters and wrapped beside the label."""
        margin = indent + max(_LABEL_WIDTH, len(label) + 1)
        line = printable(clip(text, longest))
        lines = [line]
        if self.width:
            lines = textwrap.wrap(line, self.width - margin, break_on_hyphens=False)
        heading = " " * indent + self(label.ljust(margin - indent), "dim")
        line_break = "\n" + " " * margin
        return heading + line_break.join(lines)

    def labelled(self, label: str, lines: list[str], most: int = 8) -> Iterator[str]:
        """Returns the lines under one label. Of a long list, it gives the first `most` and counts the rest."""
        if len(lines) > most + 1:
            lines = [*lines[:most], f"and {len(lines) - most:,} more, which --json lists"]
        return (self.field("" if number else label, line, indent=0) for number, line in enumerate(lines))

    def table(self, head: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
        """Returns the lines of a table with aligned columns."""
        cells = [[printable(clip(cell, _LONGEST_CELL)) for cell in row] for row in (head, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return [self(lines[0], "dim"), *lines[1:]]


def say(stream: TextIO, lines: Iterable[str]) -> None:
    """Prints lines, escaping the characters that the stream's encoding lacks."""
    encoding = stream.encoding or "utf-8"
    for line in lines:
        stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")
    stream.flush()


def is_interactive() -> bool:
    """Returns whether a person is at a terminal, and so would see a question and could answer it."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
