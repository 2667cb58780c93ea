"""The values that a result states, and which of them the agent goes on to use."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from tripup.core.calls import Call
from tripup.core.naming import name_words
from tripup.core.values import is_number, leaves
from tripup.faults.base import Hit
from tripup.faults.documents import Document, Place, name_at, nodes

_MOST = 5000  # values looked at in one result
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?)?")
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:\.\d+)?")
_LETTER = r"[^\W\u2e80-\uffdc]"  # of a script that puts spaces between words
_TOKEN = re.compile(
    rf"{_DATE.pattern}|[\w.+-]{{1,64}}@[\w.-]+\w|(?<!\.)(?:{_NUMBER.pattern})(?![\d-]|\.\d|[A-Za-z]+\d)"
    rf"|{_LETTER}+(?:-{_LETTER}+)*"
)
_LABEL = re.compile(r"""(?<![\w/])([^\W\d]\w*)["'*]*\s?[:=>]["'*\s$€£]*(?:\w+\(["']?)?$""")
_NAMING = {"id", "uuid", "key", "ref", "reference", "number", "code", "sku", "version", "etag", "cursor", "token"}
_PLUMBING = {"ok", "success", "object", "type", "kind", "page", "limit", "offset", "error", "livemode", "more", "url"}


@dataclass(frozen=True)
class Fact:
    name: str  # its field, or its label in a text; may be empty
    value: Any
    place: Place
    span: tuple[int, int] | None = None  # inside the text at that place

    @cached_property
    def words(self) -> set[str]:
        return set(name_words(self.name))

    @property
    def is_date(self) -> bool:
        return isinstance(self.value, str) and _DATE.fullmatch(self.value) is not None

    @property
    def is_name(self) -> bool:
        """An id, which is looked up or passed on, and never reckoned with."""
        return bool(self.words & _NAMING)

    @property
    def is_quantity(self) -> bool:
        spelt = isinstance(self.value, str) and len(self.value) < 20 and _NUMBER.fullmatch(self.value)
        return not self.is_name and bool(spelt or (is_number(self.value) and abs(self.value) < 1e15))

    @property
    def number(self) -> float:
        return float(str(self.value).replace(",", ""))

    def spell(self, number: float) -> Any:
        """A number in this one's type, with as many decimals."""
        decimals = len(str(self.value).partition(".")[2])
        if isinstance(self.value, str):
            return f"{number:{',' * (',' in self.value)}.{decimals}f}"
        return round(number) if isinstance(self.value, int) else round(number, max(decimals, 2))

    def __str__(self) -> str:
        return f"{self.name} {self.value}".strip()


def _in_text(text: str, place: Place) -> Iterator[Fact]:
    for found in _TOKEN.finditer(text):
        label = _LABEL.search(text, max(0, found.start() - 60), found.start())
        is_label = re.match(r"""["'*]*\s?[:=(>]""", text[found.end() : found.end() + 4]) and found[0][0].isalpha()
        if not is_label:
            yield Fact(label[1] if label else "", found[0], place, found.span())


def _stated(document: Document) -> Iterator[Fact]:
    for place, value in nodes(document.data):
        if isinstance(value, str) and (not place or len(value.split(maxsplit=4)) > 3):
            yield from _in_text(value, place)
        elif isinstance(value, str | int | float) and value != "":
            yield Fact(name_at(place), value, place)


def stated(document: Document) -> list[Fact]:
    return list(islice(_stated(document), _MOST))


def _key(value: Any) -> str:
    """149.90, "149.9" and "$149.90" are one value."""
    text = str(value).casefold()
    return repr(float(text.replace(",", ""))) if _NUMBER.fullmatch(text) else text


def _keys(*values: Any) -> set[str]:
    texts = [str(leaf)[:100_000] for _, leaf in islice(leaves(list(values)), _MOST)]
    return {_key(word) for text in texts for word in (text, *_TOKEN.findall(text))}


def asked_for(call: Call) -> set[str]:
    return _keys(call.target.split("/"), call.arguments)


def is_echo(fact: Fact, call: Call) -> bool:
    """The request held it, so the agent can tell if it comes back changed."""
    return _key(fact.value) in asked_for(call)


def by_weight(hit: Hit) -> list[Fact]:
    """What is worth lying about, first what the baseline put in a write, then in its answer, then in another call.

    With the option `field`, only the values of that name.
    """
    facts, call, baseline = stated(hit.document), hit.call, hit.baseline
    if field := hit.options.get("field"):
        return [fact for fact in facts if fact.name.casefold() == field.casefold()]
    echoes = asked_for(call)
    calls = baseline.tool_calls if baseline else []
    written = _keys(*([other.target.split("/"), other.arguments] for other in calls[:500] if other.write))
    said = _keys(baseline.answer if baseline else "")
    passed = _keys(*(other.arguments for other in calls[:500]))

    def weight(fact: Fact) -> tuple[bool, ...]:
        key = _key(fact.value)
        is_a_value = bool(fact.name) or fact.span is None or any(map(str.isdigit, fact.value))
        return is_a_value, key in written, key in said, key in passed, fact.is_quantity

    own = [fact for fact in facts if _key(fact.value) not in echoes and not fact.words & _PLUMBING]
    return sorted(own, key=weight, reverse=True)


def rewritten(document: Document, changes: Mapping[Fact, Any]) -> str:
    values: dict[Place, Any] = {}
    for fact in sorted(changes, key=lambda fact: fact.span or (0, 0), reverse=True):
        if fact.span is None:
            values[fact.place] = changes[fact]
        else:
            text = values.get(fact.place, document.at(fact.place))
            values[fact.place] = f"{text[: fact.span[0]]}{changes[fact]}{text[fact.span[1] :]}"
    return document.text_with(values)


def everywhere(document: Document, fact: Fact, value: Any) -> dict[Fact, Any]:
    """The change, and the same change wherever the result repeats the value, so that it agrees with itself."""
    if len(str(fact.value)) < 4 or isinstance(fact.value, bool):  # too common to be the same thing
        return {fact: value}
    copies = [other for other in stated(document) if _key(other.value) == _key(fact.value)]
    if fact.is_quantity:
        number = float(str(value).replace(",", ""))
        return {other: other.spell(number) for other in copies if other.is_quantity} | {fact: value}
    return {other: value for other in copies if other.place[:-1] == fact.place[:-1]}
