"""Helpers that escape, shorten and compare text, which may come from an agent, a model or a tool."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_DECORATION = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|\\[nt]|[\W_]")


def printable(text: str) -> str:
    """Escapes control characters, so that they can drive no terminal and break no XML."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def clip(text: str, width: int = 120) -> str:
    """Returns the text as one line of at most `width` characters."""
    start = text[: width * 8]  # enough to fill the line once its white space is collapsed
    line = " ".join(start.split())
    if len(line) <= width:
        return line
    return line[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    """Returns a number with its noun: "1 trial", "1,200 trials"."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def lacks_middle_piece(text: str, whole: str) -> bool:
    """Returns whether `text` is `whole` less a piece from its middle, as when a client skips a frame of a stream."""
    text = letters_and_digits(text)
    whole = letters_and_digits(whole)
    is_most_of_it = len(text) < len(whole) < 2 * len(text)
    if not is_most_of_it:
        return False
    for index, character in enumerate(text):
        if character != whole[index]:
            return index > 0 and whole.endswith(text[index:])
    return False


def letters_and_digits(text: str) -> str:
    """Returns only the letters and digits of a text, so that it is found however it was wrapped, boxed or escaped."""
    return _DECORATION.sub("", text)
