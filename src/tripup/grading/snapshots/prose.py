"""Tells the prose that a model wrote from the text that the agent's code wrote."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tripup.core.calls import Call
from tripup.core.statements import sql_effect
from tripup.core.values import is_free_text, json_or_text, leaves
from tripup.core.writes import BY_MODEL

_PHRASE = 3  # words in a row; fewer are shared by chance
_WORD = re.compile(r"\w+")
_FIGURE = re.compile(r"[\w.+-]+@[\w.-]*\w|-?\w*\d(?:[\w-]|[.,:](?=\d))*")
_QUOTED = re.compile(r"'((?:[^']|'')*)'")


def figures_of(text: str) -> list[str]:
    """Returns the amounts, ids and mail addresses in a text, in order."""
    return _FIGURE.findall(text)


def is_prose(path: str, value: Any) -> bool:
    """Returns whether a value is free text. A list of ids or addresses is not, however long it is."""
    if not is_free_text(path, value):
        return False
    words = value.split()
    return not words or any(not _FIGURE.search(word) for word in words)


def sql_without_prose(text: str) -> str | None:
    """Returns a statement that writes, with a mark in place of each sentence that it quotes. None for other text."""
    if sql_effect(text) != "writes":
        return None
    return _QUOTED.sub(lambda found: f"'{BY_MODEL}'" if is_prose("", found[1]) else found[0], text)


def nested_leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """Yields each scalar of a JSON value after its path, and looks inside the strings that hold JSON themselves."""
    for path, leaf in leaves(value):
        inner = json_or_text(leaf) if isinstance(leaf, str) else None
        if isinstance(inner, dict | list):
            yield from nested_leaves(inner)
        else:
            yield path, leaf


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))


def _phrases(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [words[start : start + _PHRASE] for start in range(len(words) - _PHRASE + 1)]


class ModelProse:
    """The prose in a run's model replies so far, in their text and in the arguments of their tool calls."""

    def __init__(self) -> None:
        self._sentences: set[str] = set()  # whole texts of one line, plain and as JSON writes them
        self._lines: set[tuple[str, ...]] = set()
        self._phrases: set[tuple[str, ...]] = set()

    def read(self, calls: Iterable[Call]) -> None:
        """Adds the replies of these calls."""
        for call in calls:
            if call.reply is None:
                continue
            for path, value in nested_leaves(call.reply.text):
                if isinstance(value, str) and (not path or is_prose(path, value)):
                    self._add(value)
            for asked in call.reply.tool_calls:
                for path, value in nested_leaves(asked.arguments):
                    if is_prose(path, value):
                        self._add(value)

    def _add(self, text: str) -> None:
        words = _words(text)
        self._phrases.update(_phrases(words))
        for piece in (text, *text.splitlines(), *re.split("['\"]", text)):  # a shell command quotes what it writes
            self._lines.add(_words(piece))
        self._lines.discard(())
        if len(words) >= _PHRASE and "\n" not in text.strip() and not re.fullmatch(r"\S+", text):
            sentence = text.strip()
            self._sentences.add(sentence)
            self._sentences.update(json.dumps(sentence, ensure_ascii=escapes)[1:-1] for escapes in (True, False))

    def has_part_in(self, text: str) -> bool:
        """Returns whether the model wrote any of this text."""
        phrases = _phrases(_words(text))
        return not self._phrases.isdisjoint(phrases) or any(_words(line) in self._lines for line in text.splitlines())

    def wrote_most_of(self, line: str) -> bool:
        """Returns whether a line of a file is the model's, but for what the agent may have put around it."""
        words = _words(line)
        phrases = _phrases(words)
        shared = sum(phrase in self._phrases for phrase in phrases)
        return words in self._lines or 2 * shared > len(phrases)

    def marked_in(self, text: str) -> str:
        """Returns the text with a mark in place of each sentence of the model's."""
        found = [sentence for sentence in self._sentences if sentence in text]
        for sentence in sorted(found, key=lambda sentence: (-len(sentence), sentence)):
            text = text.replace(sentence, BY_MODEL)
        return text
