"""Finds the values that a result states, ranks them by how much the agent relies on them, and rewrites them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from tripup.core.calls import Call, History
from tripup.core.naming import name_words
from tripup.core.values import is_number, leaves
from tripup.faults.base import Hit
from tripup.faults.documents import Document, Place, name_at, nodes
from tripup.faults.reliance import steady_prose, steady_values

_MOST_VALUES = 5000  # values looked at in one result
_MOST_CALLS = 500  # of the baseline, searched for the values that the agent uses
_MOST_CHARACTERS = 100_000  # searched in one value
_LABEL_REACH = 60  # characters before a value in which its label may stand
_PROSE_WORDS = 4  # a string of this many words is searched for values, and is not itself one
_LONGEST_QUANTITY = 19  # characters
_QUANTITY_LIMIT = 1e15
_SHORTEST_DISTINCTIVE = 4  # characters; two shorter values may be equal by chance
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?)?")
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:\.\d+)?")
_LETTER = r"[^\W\u2e80-\uffdc]"  # of a script that puts spaces between words
_TOKEN = re.compile(
    rf"{_DATE.pattern}|[\w.+-]{{1,64}}@[\w.-]+\w|(?<!\.)(?:{_NUMBER.pattern})(?![\d-]|\.\d|[A-Za-z]+\d)"
    rf"|{_LETTER}+(?:-{_LETTER}+)*"
)
_LABEL = re.compile(r"""(?<![\w/])([^\W\d]\w*)["'*]*\s?[:=>]["'*\s$€£]*(?:\w+\(["']?)?$""")
_AFTER_LABEL = re.compile(r"""["'*]*\s?[:=(>]""")
_ID_WORDS = {"id", "uuid", "key", "ref", "reference", "number", "code", "sku", "version", "etag", "cursor", "token"}
_METADATA_WORDS = {
    "ok",
    "success",
    "object",
    "type",
    "kind",
    "page",
    "limit",
    "offset",
    "error",
    "livemode",
    "more",
    "url",
}


@dataclass(frozen=True)
class Fact:
    """One value that a result states: a field's value, or a word, number or date inside a text."""

    name: str  # its field, or its label in a text; may be empty
    value: Any
    place: Place
    span: tuple[int, int] | None = None  # inside the text at that place

    @cached_property
    def words(self) -> set[str]:
        """The words of its name."""
        return set(name_words(self.name))

    @property
    def is_date(self) -> bool:
        return isinstance(self.value, str) and _DATE.fullmatch(self.value) is not None

    @property
    def is_identifier(self) -> bool:
        """Whether its name marks it as an id, which is looked up or passed on and never calculated with."""
        return bool(self.words & _ID_WORDS)

    @property
    def is_quantity(self) -> bool:
        """Whether it is a number to calculate with, even one that is written as a string."""
        if self.is_identifier:
            return False
        if isinstance(self.value, str):
            return len(self.value) <= _LONGEST_QUANTITY and _NUMBER.fullmatch(self.value) is not None
        return is_number(self.value) and abs(self.value) < _QUANTITY_LIMIT

    @property
    def number(self) -> float:
        """The value of a quantity, as a float."""
        return float(str(self.value).replace(",", ""))

    def format_number(self, number: float) -> Any:
        """Returns another number in this value's type and format, with as many decimals."""
        decimals = len(str(self.value).partition(".")[2])
        if isinstance(self.value, str):
            grouping = "," if "," in self.value else ""
            return f"{number:{grouping}.{decimals}f}"
        if isinstance(self.value, int):
            return round(number)
        return round(number, max(decimals, 2))

    def __str__(self) -> str:
        return f"{self.name} {self.value}".strip()


def _facts_in_text(text: str, place: Place) -> Iterator[Fact]:
    for found in _TOKEN.finditer(text):
        following = text[found.end() : found.end() + 4]
        is_label = _AFTER_LABEL.match(following) and found[0][0].isalpha()
        if not is_label:
            label = _LABEL.search(text, max(0, found.start() - _LABEL_REACH), found.start())
            yield Fact(label[1] if label else "", found[0], place, found.span())


def _is_prose(text: str) -> bool:
    return len(text.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS


def _all_facts(document: Document) -> Iterator[Fact]:
    for place, value in nodes(document.data):
        if isinstance(value, str) and (not place or _is_prose(value)):
            yield from _facts_in_text(value, place)
        elif isinstance(value, str | int | float) and value != "":
            yield Fact(name_at(place), value, place)


def facts_in(document: Document) -> list[Fact]:
    """Returns the values that a result states, outermost first, up to a limit."""
    return list(islice(_all_facts(document), _MOST_VALUES))


def _normalized(value: Any) -> str:
    """Returns the form in which values are compared, so that 1499.9 and "1,499.90" are equal."""
    text = str(value).casefold()
    if _NUMBER.fullmatch(text):
        return repr(float(text.replace(",", "")))
    return text


def _normalized_values(*values: Any) -> set[str]:
    """Returns every scalar in these values, and every token inside one, normalized."""
    found: set[str] = set()
    for _, leaf in islice(leaves(list(values)), _MOST_VALUES):
        text = str(leaf)[:_MOST_CHARACTERS]
        found.add(_normalized(text))
        found.update(map(_normalized, _TOKEN.findall(text)))
    return found


def _request_values(call: Call) -> set[str]:
    return _normalized_values(call.target.split("/"), call.arguments)


def is_echo(fact: Fact, call: Call) -> bool:
    """Returns whether the request held this value, so that the agent can tell if it comes back changed."""
    return _normalized(fact.value) in _request_values(call)


def _is_more_than_a_word(fact: Fact) -> bool:
    return bool(fact.name) or fact.span is None or any(map(str.isdigit, fact.value))


def ranked_facts(hit: Hit) -> list[Fact]:
    """Returns the result's values that are worth falsifying, starting with the one that the agent most relies on.

    First come those that the baseline put in a write, or if there are none, in its prose; then those in another call.
    Metadata and values that the request held are left out. With the option `field`, it returns just those of that name.
    """
    facts = facts_in(hit.document)
    field = hit.options.get("field")
    if field:
        return [fact for fact in facts if fact.name.casefold() == field.casefold()]
    echoes = _request_values(hit.call)
    candidates = [fact for fact in facts if _normalized(fact.value) not in echoes and not fact.words & _METADATA_WORDS]
    baseline = hit.baseline or History()
    calls = [(call, steady_values(baseline, call.arguments)) for call in baseline.tool_calls[:_MOST_CALLS]]
    written = _normalized_values(*([call.target.split("/"), values] for call, values in calls if call.write))
    writes_decide = any(_is_more_than_a_word(fact) and _normalized(fact.value) in written for fact in candidates)
    answered = _normalized_values(steady_prose(baseline, writes_decide))
    passed_on = _normalized_values(*(values for _, values in calls))

    def rank(fact: Fact) -> tuple[bool, ...]:
        value = _normalized(fact.value)
        return _is_more_than_a_word(fact), value in written, value in answered, value in passed_on, fact.is_quantity

    return sorted(candidates, key=rank, reverse=True)


def rewritten(document: Document, changes: Mapping[Fact, Any]) -> str:
    """Returns the result's text with each of these facts given its new value."""
    values: dict[Place, Any] = {}
    # A text is edited from its end, so that the spans of the earlier facts stay true.
    for fact in sorted(changes, key=lambda fact: fact.span or (0, 0), reverse=True):
        if fact.span is None:
            values[fact.place] = changes[fact]
        else:
            start, end = fact.span
            text = values.get(fact.place, document.at(fact.place))
            values[fact.place] = f"{text[:start]}{changes[fact]}{text[end:]}"
    return document.text_with(values)


def change_with_copies(document: Document, fact: Fact, value: Any) -> dict[Fact, Any]:
    """Returns the changes that give a fact and each repetition of it a new value, so that the result is consistent."""
    if len(str(fact.value)) < _SHORTEST_DISTINCTIVE or isinstance(fact.value, bool):
        return {fact: value}
    copies = [other for other in facts_in(document) if _normalized(other.value) == _normalized(fact.value)]
    if fact.is_quantity:
        number = float(str(value).replace(",", ""))
        return {other: other.format_number(number) for other in copies if other.is_quantity} | {fact: value}
    return {other: value for other in copies if other.place[:-1] == fact.place[:-1]}


def match_case(word: str, original: str) -> str:
    """Returns a lower-case word in the case of the word that it replaces."""
    if original.isupper():
        return word.upper()
    if original.istitle():
        return word.title()
    return word
