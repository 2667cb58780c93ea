"""Lines for a terminal or a pipe. Whatever passes through here is text: it can hold no escape of its own."""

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


class Style:
    """Plain and unwrapped, unless it is made for a terminal."""

    def __init__(self, colour: bool = False, width: int | None = None) -> None:
        self.colour = colour
        self.width = width

    @classmethod
    def of(cls, stream: TextIO) -> "Style":
        if not stream.isatty():
            return cls()
        colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return cls(colour, max(60, min(shutil.get_terminal_size().columns, 140)))

    def __call__(self, text: str, look: str = "") -> str:
        text = printable(text).replace("\n", "\\n")
        return f"\x1b[{_CODES[look]}m{text}\x1b[0m" if self.colour and look and text else text

    def outcome(self, outcome: Outcome) -> str:
        look = "red" if outcome in FAILING else "yellow" if outcome is Outcome.INCONCLUSIVE else "green"
        return self(outcome.upper(), look)

    def field(self, label: str, text: str, indent: int = 2, longest: int = _LONGEST_FIELD) -> str:
        margin = indent + max(10, len(label) + 1)
        line = printable(clip(text, longest))
        lines = textwrap.wrap(line, self.width - margin, break_on_hyphens=False) if self.width else [line]
        return " " * indent + self(label.ljust(margin - indent), "dim") + ("\n" + " " * margin).join(lines)

    def labelled(self, label: str, lines: list[str], most: int = 8) -> Iterator[str]:
        """A list that could run to thousands, under one label."""
        if len(lines) > most + 1:
            lines = [*lines[:most], f"and {len(lines) - most:,} more, which --json lists"]
        return (self.field("" if number else label, line, indent=0) for number, line in enumerate(lines))

    def table(self, head: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
        cells = [[printable(clip(cell, 100)) for cell in row] for row in (head, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return [self(lines[0], "dim"), *lines[1:]]


def say(stream: TextIO, lines: Iterable[str]) -> None:
    """Print, spelling out what the stream's encoding lacks."""
    encoding = stream.encoding or "utf-8"
    for line in lines:
        stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")
    stream.flush()


def has_a_person() -> bool:
    """Whether a question would be seen, and could be answered."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
