"""Builds Markdown in which outside text stays text. It goes inside code, where no link, mention or tag is live."""

import re
from collections.abc import Iterable
from itertools import groupby

from tripup.core.text import clip, printable

_PLAIN = re.compile(r"(?:[A-Za-z0-9 ,;%()/^+'=-]|[.:?](?= |$)|(?<=\d)\.(?=\d))*")
_WORD = re.compile(r"`[^`]+`[^ ]*|[^ ]+")


def code(text: str, longest: int = 300) -> str:
    """Returns the text as one line of inline code, cut to `longest` characters."""
    line = printable(clip(text, longest)) or " "
    fence = _fence(line, 1)
    if len(fence) > 1:
        return f"{fence} {line} {fence}"
    return f"`{line}`"


def prose(text: str, longest: int = 600) -> str:
    """Returns the text as one line, with each run of words that Markdown or GitHub might act on set as code."""
    pieces = []
    for is_plain, words in groupby(_WORD.findall(clip(text, longest)), key=lambda word: bool(_PLAIN.fullmatch(word))):
        run = " ".join(words)
        if is_plain:
            pieces.append(run)
            continue
        body = run.rstrip(",:;.") or run
        punctuation = run[len(body) :]
        quoted = re.fullmatch(r"`([^`]+)`", body)
        if quoted:
            body = quoted[1]
        pieces.append(code(body, longest) + punctuation)
    line = " ".join(pieces)
    return re.sub(r"^(\d*)([-+.)=])(?= |[-=]|$)", r"\1\\\2", line)  # nor may it start a list


def block(lines: Iterable[str], language: str = "text") -> str:
    """Returns the lines as a fenced code block."""
    text = printable("\n".join(lines))
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def bullets(lines: list[str], most: int = 12) -> str:
    """Returns a bulleted list of the first `most` lines, with a count of the rest."""
    items = lines[:most]
    if len(lines) > most:
        items.append(f"and {len(lines) - most:,} more")
    return "\n".join(f"- {prose(item)}" for item in items)


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    """Returns a table. Its cells must be Markdown already, since only `|` is escaped in them."""
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(map(_table_row, lines))


def _table_row(cells: list[str]) -> str:
    escaped = [re.sub(r"\\*\|", r"\\|", cell) for cell in cells]
    return f"| {' | '.join(escaped)} |"


def _fence(text: str, least: int) -> str:
    """Returns at least `least` backticks, and more than any run of them in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
