"""Cuts a long text down to its ends and to the pieces that bear on an answer."""

import re
from collections.abc import Set

OMITTED = "[…]"
_TERM = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]{4,}")
_PIECE = re.compile(r".{1,160}(?:[\n,;}]|\. |$)|.{1,160}", re.DOTALL)
_LONGEST_SEARCHED = 2_000_000  # characters


def terms(text: str) -> set[str]:
    """Returns the numbers and the longer words of a text."""
    without_separators = re.sub(r"(?<=\d),(?=\d{3})", "", text[:_LONGEST_SEARCHED])
    return {term.rstrip("0").rstrip(".") if "." in term else term for term in _TERM.findall(without_separators.lower())}


def excerpt(text: str, wanted: Set[str], room: int) -> str:
    """Returns about `room` characters of the text: its start, its end, and the pieces that hold `wanted` terms.

    The ends say whether a result is an error, was cut off, or has more pages.
    """
    if len(text) <= room:
        return text
    head = text[: room // 4]
    tail = text[-(room // 4) :]
    middle = text[len(head) : -len(tail)]
    return head + (pieces_with(middle, wanted - terms(head + tail), room // 2) or OMITTED) + tail


def pieces_with(text: str, wanted: Set[str], room: int) -> str:
    """Returns the pieces of a text that hold the most `wanted` terms, in their order, or "" if none holds any."""
    pieces = _PIECE.findall(text[:_LONGEST_SEARCHED])
    found = {index: wanted & terms(piece) for index, piece in enumerate(pieces)}
    found = {index: held for index, held in found.items() if held}
    chosen: list[int] = []
    while found and room > 0:
        best = max(found, key=lambda index: _worth(found[index]))
        chosen.append(best)
        room -= len(pieces[best])
        covered = found[best]
        found = {index: held - covered for index, held in found.items() if held - covered}
    if not chosen:
        return ""
    return OMITTED + OMITTED.join(pieces[index] for index in sorted(chosen)) + OMITTED


def _worth(held: Set[str]) -> int:
    """A number is worth several words: it is what an answer most often gets wrong."""
    return sum(3 if term[0].isdigit() else 1 for term in held)
