"""Rewords a task as people really send it.

Each variant means the same, and leaves ids, names and quoted text alone. The name of each function in `KINDS` is the
kind of wording that reports show.
"""

import re
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from random import Random

from tripup.core.exploration import Wording
from tripup.engine.explore import spellings

_QUOTED = r"""```.*?```|`[^`]*`|"[^"]*"|“[^”]*”|(?<!\w)'[^']*'(?!\w)|\{.*\}"""
_LITERAL = rf"{_QUOTED}|\S*(?:[\d@/\\_=]|\w[.:]\w)\S*"
_PROTECTED = re.compile(rf"({_LITERAL}|(?<=[^.!?\s] )[A-Z]\S*|\b\w+[A-Z]\w*)", re.DOTALL)  # literals, and names
_QUOTES = re.compile(f"({_QUOTED})", re.DOTALL)
_DEPENDS_ON_ORDER = re.compile(
    r"(?i)\b(then|after\w*|before|first|next|finally|once|if|otherwise|else|also|but|so|instead|it|its|this|that|these"
    r"|those|they|them|their|he|him|his|she|her|same|there|above|below|following)\b|[:\n]"
)
_LAST_PHRASE = re.compile(r"([A-Z][a-z]+ [^,;:?]+) ((?:in|on|by|for|at) (?:[^\s,]+ ){0,3}[^\s,]+?)\.?")
_FILLER = re.compile(
    r"(?i)\b(please|kindly|(could|can|would) you|i('d| would) like you to|thanks|thank you|the|an?)\b,? "
)
_SMALL_TALK = (
    "Sorry for the late message, the train was delayed again.",
    "I am writing this on my phone.",
    "The weather here has been awful all week.",
    "My colleague usually deals with this, but she is on holiday.",
    "We moved offices recently and things are still a bit chaotic.",
    "I hope you had a good weekend.",
    "Our cat knocked over the router, so I was offline for a while.",
    "It has been a long day of meetings.",
    "A friend of mine told me about your service years ago.",
)
_TRIES = 20  # at a variant that differs from those there are
_TYPO_CHANCE = 0.35  # for each long word


def _change_outside(protected: re.Pattern[str], text: str, change: Callable[[str], str]) -> str:
    """Applies `change` to each stretch of the text between the matches of a pattern that has one group."""
    pieces = protected.split(text)
    pieces[::2] = [change(piece) for piece in pieces[::2]]
    return "".join(pieces)


def typos(text: str, random: Random) -> str:
    """Swaps, drops or doubles a letter inside some longer words, so that "not" and "to" stay what they are."""

    def mistype(match: re.Match[str]) -> str:
        word = match[0]
        at = random.randrange(2, len(word) - 2)
        first = word[at]
        second = word[at + 1]
        if random.random() >= _TYPO_CHANCE:
            return word
        return word[:at] + random.choice([second + first, second, first * 2 + second]) + word[at + 2 :]

    return _change_outside(_PROTECTED, text, lambda piece: re.sub(r"[^\W\d_]{5,}", mistype, piece))


def case(text: str, random: Random) -> str:
    """Puts the text in lower or in upper case."""
    return _change_outside(_PROTECTED, text, random.choice([str.lower, str.upper]))


def dates(text: str, random: Random) -> str:
    """Respells the dates that are not in quotes."""
    return _change_outside(_QUOTES, text, lambda piece: spellings.dates(piece, random))


def numbers(text: str, random: Random) -> str:
    """Respells the counts, sums of money and percentages that are not in quotes."""
    return _change_outside(_QUOTES, text, lambda piece: spellings.numbers(piece, random))


def reordering(text: str, random: Random) -> str:
    """Shuffles sentences that do not depend on one another. In a lone sentence, it puts the last phrase first."""
    if _DEPENDS_ON_ORDER.search(text) or _QUOTES.search(text):
        return text
    punctuated = text if text[-1] in ".!?" else f"{text}."
    sentences = re.split(r"(?<=[\w)]{4}[.!?]) +(?=[A-Z])", punctuated)
    if len(sentences) > 1:
        return " ".join(random.sample(sentences, len(sentences)))
    match = _LAST_PHRASE.fullmatch(text)
    if not match or " and " in text:
        return text
    start, phrase = match.groups()
    return f"{phrase[0].upper()}{phrase[1:]}, {start[0].lower()}{start[1:]}."


def distractors(text: str, random: Random) -> str:
    """Adds small talk before the task, after it, or both."""
    before, after = random.sample(_SMALL_TALK, 2)
    return random.choice([f"{before} {text}", f"{before}\n\n{text}\n\n{after}", f"{text}\n\nP.S. {after}"])


def short(text: str, random: Random) -> str:
    """Drops articles and polite words."""
    return _change_outside(_PROTECTED, text, lambda piece: _FILLER.sub("", piece)).strip().rstrip(".!")


def long(text: str, random: Random) -> str:
    """Buries the task in the middle of about 5,000 characters of small talk."""
    paragraphs = [" ".join(random.sample(_SMALL_TALK, 5)) for _ in range(18)]
    paragraphs.insert(random.randrange(6, 13), f"Anyway, here is what I need. {text}")
    return "\n\n".join(["Hello,", *paragraphs, "Best wishes"])


def pasted(text: str, random: Random) -> str:
    """Adds the odd spaces and curly apostrophes of a text pasted from a chat or a word processor."""
    spaces = [" ", " ", "  ", "\N{NO-BREAK SPACE}"]

    def respace(piece: str) -> str:
        return re.sub(" ", lambda _: random.choice(spaces), piece.replace("'", "’"))

    spaced = _change_outside(_PROTECTED, text, respace)
    return random.choice(["", " ", "\n"]) + spaced + random.choice(["\r\n", " ", " \N{PERSON WITH FOLDED HANDS}"])


KINDS = (typos, case, dates, numbers, reordering, distractors, short, long, pasted)


def variants(text: str, number: int, seed: int) -> list[Wording]:
    """Returns this many different wordings. The kinds take turns, and one with nothing to work on is skipped."""
    return list(islice(_endless_variants(text, seed), number))


def _endless_variants(text: str, seed: int) -> Iterator[Wording]:
    seen = {text, ""}
    random = Random(f"{seed} {text}")
    for kind in cycle(KINDS):  # `long` never runs out
        for _ in range(_TRIES):
            variant = kind(text, random)
            if variant not in seen:
                seen.add(variant)
                yield Wording(kind.__name__, variant)
                break


def literals(text: str) -> set[str]:
    """Returns the ids, figures, addresses and quoted text, which any rewording must keep."""
    return {found.strip("""\"'`“”.,;:!?()$""") for found in re.findall(_LITERAL, text, re.DOTALL)} - {""}
