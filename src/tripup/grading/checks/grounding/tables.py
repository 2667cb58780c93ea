"""The records of a small reply, whether it gave them as a list, a mapping, CSV or `name: value` lines."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tripup.grading.checks.grounding.documents import is_number, nodes
from tripup.grading.checks.grounding.values import Kind, Value, values
from tripup.grading.checks.grounding.words import regex, stems

_PAIR = regex(r"\W*([^:=\t]{1,40}?)(?: ?[:=] ?|\t| +(?=\W?\d))(\S.{0,28})")


@dataclass(frozen=True, eq=False)
class TableRow:
    label: str
    name: frozenset[str]  # the stems of the label that no other record has
    held: dict[str, Value]  # by field
    texts: dict[str, frozenset[str]]  # the stems of each other field


@dataclass(frozen=True)
class ResultTable:
    records: list[TableRow]
    of_fields: bool = False  # each record is a field of one thing

    @property
    def column(self) -> list[float]:
        """The figures, if each record is a name and one figure, so that there is nothing else to choose them by."""
        figures = [[v.readings[0] for v in record.held.values() if v.kind is Kind.NUMBER] for record in self.records]
        varied = len({frozenset(record.texts.items()) for record in self.records}) > 1
        if self.of_fields or varied or any(len(record.held) != 1 for record in self.records) or not all(figures):
            return []
        return [found[0] for found in figures]


def tables(data: Any) -> Iterator[ResultTable]:
    for _, node in nodes(_from_text(data) if isinstance(data, str) else data):
        if isinstance(node, list) and len(node) > 1 and all(isinstance(item, dict) for item in node):
            yield ResultTable(_records(node))
        elif isinstance(node, list) and len(node) > 2 and all(map(is_number, node)):
            yield ResultTable(_records([{"": number} for number in node]))
        elif isinstance(node, dict) and len(node) > 1 and all(isinstance(item, dict) for item in node.values()):
            yield ResultTable(_records([{"": str(key), **item} for key, item in node.items()]))
        elif isinstance(node, dict) and all(isinstance(raw, str) and not value_of(raw) for raw in node.values()):
            yield ResultTable(_records([{"name": str(key), "": raw} for key, raw in node.items()]))
        elif isinstance(node, dict):
            pairs = [{"name": str(key).replace("_", " "), "": raw} for key, raw in node.items() if value_of(raw)]
            if len(pairs) > 1:
                units = {value.unit if (value := value_of(raw)) else None for raw in node.values()}
                yield ResultTable(_records(pairs), of_fields=len(units) > 1 or None in units)


def terms(text: str) -> set[str]:
    """Its stems, and a letter that tells two names apart, as in "fridge A"."""
    return stems(text) | {f"#{letter.lower()}" for letter in re.findall(r"(?<=[a-z][ _])(?:[A-HJ-Z]\b|[a-z]$)", text)}


def _from_text(text: str) -> Any:
    lines = [line for line in text.splitlines() if line.strip()]
    pairs = [found for line in lines if (found := _PAIR.fullmatch(line))]
    if len(pairs) == len(lines) == len({pair[1] for pair in pairs}):
        return {pair[1]: pair[2] for pair in pairs}
    return rows_of(lines)


def rows_of(lines: list[str]) -> list[dict[str, str]] | None:
    """The rows under a line of headings, in CSV, Markdown or columns."""
    ruled = [re.split(r" *[|\t] *| {2,}", line.strip(" |")) for line in lines if re.search(r"\w", line)]
    for head, *rows in filter(None, (ruled, list(csv.reader(line.replace("\0", "") for line in lines)))):
        if len(head) > 1 and all(len(row) == len(head) for row in rows):
            return [dict(zip(head, row, strict=True)) for row in rows]
    return None


def value_of(raw: Any) -> Value | None:
    if is_number(raw):
        return Value(Kind.NUMBER, "", 0, (raw, raw / 100) if isinstance(raw, int) and raw > 99 else (raw,))
    found = values(raw) if isinstance(raw, str) and len(raw) < 30 else []
    return found[-1] if found and found[-1].readings and found[0].start == 0 else None


def _records(items: list[dict[Any, Any]]) -> list[TableRow]:
    texts = [{key: str(raw) for key, raw in item.items() if not value_of(raw)} for item in items]
    keys = [
        next((key for key in text if isinstance(item[key], str)), None) for item, text in zip(items, texts, strict=True)
    ]
    labels = [text.pop(key, "") for key, text in zip(keys, texts, strict=True)]
    names = [terms(label) for label in labels]
    return [
        TableRow(
            label,
            frozenset(name.difference(*(other for other in names if other is not name))),
            {key: value for key, raw in item.items() if (value := value_of(raw))},
            {key: frozenset(stems(raw) or {raw}) for key, raw in text.items()},
        )
        for item, label, name, text in zip(items, labels, names, texts, strict=True)
    ]
