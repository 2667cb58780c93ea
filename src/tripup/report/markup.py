"""Markdown in which outside text stays text: inside code, no link, mention, image or tag is live."""

import re
from collections.abc import Iterable
from itertools import groupby

from tripup.core.text import clip, printable

_PLAIN = re.compile(r"(?:[A-Za-z0-9 ,;%()/^+'=-]|[.:?](?= |$)|(?<=\d)\.(?=\d))*")
_WORD = re.compile(r"`[^`]+`[^ ]*|[^ ]+")


def code(text: str, longest: int = 300) -> str:
    line = printable(clip(text, longest)) or " "
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if len(fence) > 1 else f"`{line}`"


def prose(text: str, longest: int = 600) -> str:
    """Words as they are, and as code each run of words that Markdown or GitHub might act on."""
    pieces = []
    for is_plain, words in groupby(_WORD.findall(clip(text, longest)), key=lambda word: bool(_PLAIN.fullmatch(word))):
        run = " ".join(words)
        body = run.rstrip(",:;.") or run
        quoted = re.fullmatch(r"`([^`]+)`", body)
        pieces.append(run if is_plain else code(quoted[1] if quoted else body, longest) + run[len(body) :])
    line = " ".join(pieces)
    return re.sub(r"^(\d*)([-+.)=])(?= |[-=]|$)", r"\1\\\2", line)  # nor may it start a list


def block(lines: Iterable[str]) -> str:
    text = printable("\n".join(lines))
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def bullets(lines: list[str], most: int = 12) -> str:
    rest = [f"and {len(lines) - most:,} more"] if len(lines) > most else []
    return "\n".join(f"- {prose(line)}" for line in [*lines[:most], *rest])


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    """The cells are Markdown already."""
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(re.sub(r"\\*\|", r"\\|", cell) for cell in line) + " |" for line in lines)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
