"""Indexes all that an agent had been given by some step, so that a claimed value can be traced to it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from typing import Any

from tripup.core.calls import Call
from tripup.grading.checks.grounding.documents import is_number, nodes, parse
from tripup.grading.checks.grounding.transcript import Transcript
from tripup.grading.checks.grounding.units import UNITS, Unit, conversions, is_money_field, unit_of, unit_of_field
from tripup.grading.checks.grounding.values import Kind, Value, values
from tripup.grading.checks.grounding.words import regex, squeeze, stems, words

_INDEXED = 150_000  # characters that are taken apart, the latest first; the rest is searched as text
_MEASURED = regex("value|reading|amount|quantity|weight|temp|distance|length|size|volume|high|low", re.I)
_ISO_SPAN = regex(r"P(?:(?P<d>\d{1,9})D)?(?:T(?:(?P<h>\d{1,9})H)?(?:(?P<min>\d{1,9})M)?(?:(?P<s>\d{1,9})S)?)?")
_IDENTIFIER_FIELD = regex(r"(?:^|_)(?:id|ids|code|status|zip|phone|number|version|year|page|ref)$|Id$|Code$")


@dataclass(frozen=True)
class Quantity:
    """A number, with its unit and the name of its field where they are known."""

    number: float
    unit: Unit | None = None
    field: str = ""
    money: bool = False  # by its field's name, which does not say whether in cents

    @property
    def measure(self) -> str:
        """What it measures, such as "money" or "time"; empty if that is unknown."""
        if self.unit:
            return self.unit.measure
        return "money" if self.money else ""


@dataclass(frozen=True)
class FactSource:
    """One text that the agent was given, such as a prompt or a tool's result."""

    text: str
    countable: bool = True  # its numbers may be added up; those in an error or a system prompt may only be quoted


def facts_before(transcript: Transcript, step: int | None) -> "Facts":
    """Returns the facts that the agent had before a model call or a write. A `step` of None is the run's end."""
    last = step or len(transcript.history.calls) + 1
    sources = [FactSource(transcript.history.task)]
    for at, message in transcript.prompts:
        if at <= last and (message.role != "assistant" or at == transcript.prompts[0][0]):
            sources.append(FactSource(message.text, message.role != "system" or len(message.text) < 1500))
    sources += [FactSource(turn.text) for turn in transcript.turns[:-1] if (turn.step or 0) < last]
    for exchange in transcript.exchanges:
        if exchange.call.step < last:
            outage = exchange.call.failed and ((exchange.call.status or 0) >= 400 or not exchange.call.write)
            sources += [FactSource(exchange.arguments), FactSource(exchange.result, not outage)]
    sources += [FactSource(call.result or "") for call in transcript.history.calls[: last - 1] if call.carried_by]
    for call in transcript.history.calls[: last - 1]:
        if call.failed:
            sources += [FactSource(text, countable=False) for text in _error_texts(call)]
    sources += [FactSource(text, countable=False) for at, text in transcript.relayed() if at <= last]
    unique: dict[str, FactSource] = {}
    for source in sources:
        unique.setdefault(source.text, source)
    return Facts([source for text, source in unique.items() if text.strip()], calls=len(transcript.exchanges))


def _error_texts(call: Call) -> Iterator[str]:
    """Yields what a failed call told the agent's code: the body, the status and the time to wait."""
    yield call.result or ""
    if call.status:
        yield f"status: {call.status}"
    if call.retry_after is not None:
        yield f"retry after {call.retry_after:g} seconds"


class Facts:
    """A set of texts in which values are looked up. Each form of them is built at its first use."""

    def __init__(self, sources: list[FactSource], calls: int = 0) -> None:
        self.sources = sources
        self.calls = calls  # the number of tool calls in the run, which an answer may count

    @cached_property
    def text(self) -> str:
        """All of the sources, in lower case."""
        return "\n".join(source.text for source in self.sources).lower()

    @cached_property
    def index(self) -> "Index":
        """The values of the sources, as far as there is room, the latest first."""
        index = Index()
        room = _INDEXED
        for source in reversed(self.sources):
            if room > 0:
                index.add(source, room)
            room -= len(source.text)
        index.columns += [column for column in index.singles.values() if len(column) > 2]
        return index

    @property
    def too_large(self) -> bool:
        """Whether there is too much text to follow every sum that could be made of it."""
        return len(self.text) > _INDEXED

    @cached_property
    def indexed_text(self) -> str:
        """The text of the indexed sources, with their data written out by field."""
        return "\n".join(self.index.texts)

    @cached_property
    def squeezed(self) -> str:
        """The letters and digits of the indexed text."""
        return squeeze(self.indexed_text)

    @cached_property
    def stems(self) -> set[str]:
        """The stems of the indexed text."""
        return stems(self.indexed_text)

    def quotes(self, text: str) -> bool:
        """Returns whether this very text is in the sources, and not as a part of a longer number."""
        text = text.lower()
        at = self.text.find(text)
        for _ in range(1000):
            if at < 0:
                return False
            before = self.text[max(at - 2, 0) : at]
            after = self.text[at + len(text) : at + len(text) + 2]
            if not re.search(r"\d[.,:-]?\Z", before) and not re.match(r"[.,:]?\d", after):
                return True
            at = self.text.find(text, at + 1)
        return self.too_large


class Index:
    """The numbers, dates and times of some sources, grouped in the ways that an answer may combine them."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.quantities: dict[Quantity, None] = {}  # those that may be reckoned with, in order
        self.quoted: set[Quantity] = set()  # all of them, also those that may only be quoted
        self.columns: list[list[Quantity]] = []  # a field's values down one list
        self.singles: dict[str, list[Quantity]] = {}  # a field's values across replies that each gave one
        self.rows: list[list[Quantity]] = []  # the numbers of one record
        self.sizes: set[int] = set()  # of lists
        self.dates: set[int] = set()  # as yyyymmdd
        self.times: set[int] = set()  # as minutes into the day
        self.zoned = False  # some time is in UTC or has an offset

    def add(self, source: FactSource, room: int) -> None:
        """Indexes about the first `room` characters of a source."""
        data, _ = parse(source.text)
        if isinstance(data, str):
            self._add_text(data[:room], "", source.countable)
            line_count = data[:room].strip().count("\n") + 1
            self.sizes.add(line_count if source.countable else 0)
            return
        columns: dict[str, list[Quantity]] = {}
        fields: Counter[str] = Counter()
        units: dict[str, Unit | None] = {}
        for key, value in islice(nodes(data), room // 10):
            fields[key] += 1
            if isinstance(value, list | dict):
                units |= _declared_units(value)
                self._add_container(value, key, units)
            elif is_number(value):
                self.texts.append(f"{key}: {value}")
                quantity = _quantity(key, value, units.get(key))
                self._add_number(quantity, source.countable and not _IDENTIFIER_FIELD.search(key))
                columns.setdefault(key, []).append(quantity)
            else:
                self.texts.append(f"{key}:")
                self._add_text(str(value)[:room], key, source.countable)
        for key, column in columns.items():
            if len(column) == 1 and column[0].measure and source.countable:
                self.singles.setdefault(key, []).append(column[0])
        self.columns += [
            column for key, column in columns.items() if len(column) > 1 and not _IDENTIFIER_FIELD.search(key)
        ]
        self.sizes.add(max((count for count in fields.values() if count > 1), default=0))

    def _add_container(self, container: Any, key: str, units: dict[str, Unit | None]) -> None:
        if isinstance(container, list):
            self.sizes.add(len(container))
            return
        if key:
            self.sizes.add(len(container))
        pairs = [(str(name), value) for name, value in islice(container.items(), 200)]
        self.rows.append(
            [_quantity(n, v, units.get(n)) for n, v in pairs if is_number(v) and not _IDENTIFIER_FIELD.search(n)]
        )
        for name, _ in pairs:
            if not name.isidentifier() or name[-1].isdigit():
                self._add_text(name, "", countable=False)

    def _add_number(self, quantity: Quantity, countable: bool) -> None:
        self.quoted.add(quantity)
        if countable:
            self.quantities[quantity] = None
        seconds = quantity.number
        if seconds > 1e12:  # perhaps a Unix time in milliseconds
            seconds /= 1000
        if 1e9 < seconds < 4e9:  # a Unix time
            moment = datetime.fromtimestamp(seconds, UTC)
            self.dates.add(int(f"{moment:%Y%m%d}"))
            self.times.add(moment.hour * 60 + moment.minute)
            self.zoned = True

    def _add_text(self, text: str, key: str, countable: bool) -> None:
        self.texts.append(text)
        found = values(text.replace("\\n", "\n"))
        for value in found:
            if value.kind is Kind.DATE:
                self.dates.update(map(int, value.readings))
            elif value.kind is Kind.TIME:
                self.times.update(map(int, value.readings))
                if re.match(r".*(?:Z|[+-]\d\d:\d\d)| ?UTC", text[value.start : value.end + 6]):
                    self.zoned = True
            elif value.kind is Kind.NUMBER:
                for quantity in _quantities(value, key or _label(text, value)):
                    self._add_number(quantity, countable and not _IDENTIFIER_FIELD.search(quantity.field))
            else:
                self._add_identifier(value.text, key, countable)
        if countable:
            self._add_columns(text, found)

    def _add_identifier(self, text: str, key: str, countable: bool) -> None:
        """Indexes the numbers inside an ISO duration such as "PT2H30M", or a name such as "v2.18" or "room-12"."""
        span = _ISO_SPAN.fullmatch(text)
        if not span:
            self.quoted.update(Quantity(float(run)) for run in re.findall(r"\d{1,15}(?:\.\d+)?", text))
            return
        parts = [Quantity(float(n), UNITS[unit], key) for unit, n in span.groupdict().items() if n]
        self.quoted.update(parts)
        seconds = sum(conversions(part.number, part.unit, UNITS["s"])[0] for part in parts)
        self._add_number(Quantity(seconds, UNITS["s"], key), countable)

    def _add_columns(self, text: str, found: list[Value]) -> None:
        """Makes a column of the numbers in a text that share a label and a unit."""
        by_field: dict[tuple[str, Unit | None], list[Quantity]] = {}
        for value in found:
            if value.kind is Kind.NUMBER:
                quantity = _quantities(value, _label(text, value))[0]
                by_field.setdefault((quantity.field, quantity.unit), []).append(quantity)
        self.columns += [column for column in by_field.values() if len(column) > 1]


def _label(text: str, value: Value) -> str:
    """Returns the field's name in `amount: 12` or `amount=12`."""
    found = re.search(r"([A-Za-z]\w*)[\"']?[:=] ?[\"']?$", text[max(value.start - 40, 0) : value.start])
    return found[1] if found else ""


def _declared_units(container: Any) -> dict[str, Unit | None]:
    """Returns each field's unit, where a record has `weight_unit` beside `weight`, or `unit` beside a measurement."""
    if not isinstance(container, dict):
        return {}
    pairs = [(str(name), value) for name, value in islice(container.items(), 200)]
    numbers = [name for name, value in pairs if is_number(value) and not _IDENTIFIER_FIELD.search(name)]
    found = dict[str, Unit | None].fromkeys(numbers)
    for name, value in pairs:
        field = re.fullmatch(r"(\w*?)_?[uU]nits?", name)
        if not field or not isinstance(value, str):
            continue
        if value in ("C", "F"):
            value = f"°{value}"
        unit = unit_of(value[:20])
        if field[1]:
            found[field[1]] = unit
        else:
            found |= dict.fromkeys(filter(_MEASURED.search, numbers), unit)
    return found


def _quantity(key: str, number: float, unit: Unit | None = None) -> Quantity:
    return Quantity(abs(float(number)), unit or unit_of_field(key), key, is_money_field(key))


def _quantities(value: Value, key: str) -> list[Quantity]:
    """Returns a quantity for each reading of a number that stands under this field name."""
    if value.unit is None and words(key):
        return [_quantity(key, number) for number in value.readings]
    unit = value.unit
    if unit is UNITS["m"] and value.spelt:
        unit = None
    return [Quantity(number, unit, key) for number in value.readings]
