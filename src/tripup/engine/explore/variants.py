"""A task as people really send it. Each variant means the same, and leaves ids, names and quoted text alone."""

import re
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from random import Random

from tripup.core.exploration import Wording
from tripup.engine.explore import spellings

_QUOTED = r"""```.*?```|`[^`]*`|"[^"]*"|“[^”]*”|(?<!\w)'[^']*'(?!\w)|\{.*\}"""
_LITERAL = rf"{_QUOTED}|\S*(?:[\d@/\\_=]|\w[.:]\w)\S*"
_KEPT = re.compile(rf"({_LITERAL}|(?<=[^.!?\s] )[A-Z]\S*|\b\w+[A-Z]\w*)", re.DOTALL)  # and names
_QUOTES = re.compile(f"({_QUOTED})", re.DOTALL)
_LEANS_ON_ORDER = re.compile(
    r"(?i)\b(then|after\w*|before|first|next|finally|once|if|otherwise|else|also|but|so|instead|it|its|this|that|these"
    r"|those|they|them|their|he|him|his|she|her|same|there|above|below|following)\b|[:\n]"
)
_LAST_PHRASE = re.compile(r"([A-Z][a-z]+ [^,;:?]+) ((?:in|on|by|for|at) (?:[^\s,]+ ){0,3}[^\s,]+?)\.?")
_FILLER = re.compile(
    r"(?i)\b(please|kindly|(could|can|would) you|i('d| would) like you to|thanks|thank you|the|an?)\b,? "
)
_ASIDES = (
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


def _outside(kept: re.Pattern[str], text: str, change: Callable[[str], str]) -> str:
    return "".join(piece if index % 2 else change(piece) for index, piece in enumerate(kept.split(text)))


def typos(text: str, random: Random) -> str:
    """Inside longer words, so that "not" and "to" stay what they are."""

    def slip(found: re.Match[str]) -> str:
        word, at = found[0], random.randrange(2, len(found[0]) - 2)
        slips = [word[at + 1] + word[at], word[at + 1], word[at] * 2 + word[at + 1]]
        return word[:at] + random.choice(slips) + word[at + 2 :] if random.random() < 0.35 else word

    return _outside(_KEPT, text, lambda piece: re.sub(r"[^\W\d_]{5,}", slip, piece))


def case(text: str, random: Random) -> str:
    return _outside(_KEPT, text, random.choice([str.lower, str.upper]))


def dates(text: str, random: Random) -> str:
    return _outside(_QUOTES, text, lambda piece: spellings.dates(piece, random))


def numbers(text: str, random: Random) -> str:
    return _outside(_QUOTES, text, lambda piece: spellings.numbers(piece, random))


def reordering(text: str, random: Random) -> str:
    """Of sentences that do not lean on one another; or else the last phrase comes first."""
    if _LEANS_ON_ORDER.search(text) or _QUOTES.search(text):
        return text
    sentences = re.split(r"(?<=[\w)]{4}[.!?]) +(?=[A-Z])", text if text[-1] in ".!?" else f"{text}.")
    if len(sentences) > 1:
        return " ".join(random.sample(sentences, len(sentences)))
    found = None if " and " in text else _LAST_PHRASE.fullmatch(text)
    return f"{found[2][0].upper()}{found[2][1:]}, {found[1][0].lower()}{found[1][1:]}." if found else text


def distractors(text: str, random: Random) -> str:
    before, after = random.sample(_ASIDES, 2)
    return random.choice([f"{before} {text}", f"{before}\n\n{text}\n\n{after}", f"{text}\n\nP.S. {after}"])


def short(text: str, random: Random) -> str:
    return _outside(_KEPT, text, lambda piece: _FILLER.sub("", piece)).strip().rstrip(".!")


def long(text: str, random: Random) -> str:
    """About 5,000 characters, with the task in the middle."""
    paragraphs = [" ".join(random.sample(_ASIDES, 5)) for _ in range(18)]
    paragraphs.insert(random.randrange(6, 13), f"Anyway, here is what I need. {text}")
    return "\n\n".join(["Hello,", *paragraphs, "Best wishes"])


def pasted(text: str, random: Random) -> str:
    """From a chat or a word processor."""
    spaces = [" ", " ", "  ", "\N{NO-BREAK SPACE}"]
    spaced = _outside(_KEPT, text, lambda piece: re.sub(" ", lambda _: random.choice(spaces), piece.replace("'", "’")))
    return random.choice(["", " ", "\n"]) + spaced + random.choice(["\r\n", " ", " \N{PERSON WITH FOLDED HANDS}"])


KINDS = (typos, case, dates, numbers, reordering, distractors, short, long, pasted)


def variants(text: str, number: int, seed: int) -> list[Wording]:
    """The kinds take turns. One that has nothing to work on, such as a date, gives up its turn."""
    return list(islice(_endless(text, seed), number))


def _endless(text: str, seed: int) -> Iterator[Wording]:
    seen, random = {text, ""}, Random(f"{seed} {text}")
    for kind in cycle(KINDS):  # `long` never runs out
        if new := next((made for _ in range(_TRIES) if (made := kind(text, random)) not in seen), None):
            seen.add(new)
            yield Wording(kind.__name__, new)


def literals(text: str) -> set[str]:
    """The ids, figures, addresses and quoted text, which any rewording must keep."""
    return {found.strip("""\"'`“”.,;:!?()$""") for found in re.findall(_LITERAL, text, re.DOTALL)} - {""}
