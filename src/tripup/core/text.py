"""Text from an agent, a model or a tool stays text."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_DECORATION = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|\\[nt]|[\W_]")


def printable(text: str) -> str:
    """Spell out control characters, so that they can drive no terminal and break no XML."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def clip(text: str, width: int = 120) -> str:
    """One line of at most `width` characters."""
    line = " ".join(text[: width * 8].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def has_a_hole(text: str, whole: str) -> bool:
    """Whether `text` is `whole` less a piece before its end, as when a client skips a frame of a stream."""
    text, whole = squashed(text), squashed(whole)
    start = next((at for at, (ours, theirs) in enumerate(zip(text, whole, strict=False)) if ours != theirs), len(text))
    return 0 < start < len(text) < len(whole) and 2 * len(text) > len(whole) and whole.endswith(text[start:])


def squashed(text: str) -> str:
    """Letters and digits alone, to find a text however it was wrapped, boxed or escaped."""
    return _DECORATION.sub("", text)
