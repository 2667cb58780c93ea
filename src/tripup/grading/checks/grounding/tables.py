"""Reads the records of a small reply, whether it gave them as a list, a mapping, CSV or `name: value` lines."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from tripup.grading.checks.grounding.documents import is_number, nodes
from tripup.grading.checks.grounding.values import Kind, Value, values
from tripup.grading.checks.grounding.words import regex, stems

_PAIR = regex(r"\W*([^:=\t]{1,40}?)(?: ?[:=] ?|\t| +(?=\W?\d))(\S.{0,28})")


@dataclass(frozen=True, eq=False)
class TableRow:
    """One record of a table, labelled by its first field of text."""

    label: str
    name: frozenset[str]  # the stems of the label that no other record has
    field_values: dict[str, Value]  # the number, date or time in each field that has one
    texts: dict[str, frozenset[str]]  # the stems of each other field


@dataclass(frozen=True)
class ResultTable:
    """Records of one kind that a reply holds."""

    records: list[TableRow]
    of_fields: bool = False  # each record is a field of one thing


def tables(data: Any) -> Iterator[ResultTable]:
    """Yields each list or mapping in the data that can be read as a table."""
    if isinstance(data, str):
        data = _from_text(data)
    for _, node in nodes(data):
        if isinstance(node, list) and len(node) > 1 and all(isinstance(item, dict) for item in node):
            yield ResultTable(_records(node))
        elif isinstance(node, dict) and len(node) > 1 and all(isinstance(item, dict) for item in node.values()):
            yield ResultTable(_records([{"": str(key), **item} for key, item in node.items()]))
        elif isinstance(node, dict) and all(isinstance(raw, str) and not value_of(raw) for raw in node.values()):
            yield ResultTable(_records([{"name": str(key), "": raw} for key, raw in node.items()]))
        elif isinstance(node, dict):
            pairs = [{"name": str(key).replace("_", " "), "": raw} for key, raw in node.items() if value_of(raw)]
            if len(pairs) > 1:
                units = {value.unit if value else None for value in map(value_of, node.values())}
                yield ResultTable(_records(pairs), of_fields=len(units) > 1 or None in units)


def terms(text: str) -> set[str]:
    """Returns the text's stems, and any letter that tells two names apart, as in "fridge A"."""
    return stems(text) | {f"#{letter.lower()}" for letter in re.findall(r"(?<=[a-z][ _])(?:[A-HJ-Z]\b|[a-z]$)", text)}


def _from_text(text: str) -> Any:
    lines = [line for line in text.splitlines() if line.strip()]
    pairs = [pair for pair in map(_PAIR.fullmatch, lines) if pair]
    if len(pairs) == len(lines) == len({pair[1] for pair in pairs}):
        return {pair[1]: pair[2] for pair in pairs}
    return rows_of(lines)


def rows_of(lines: list[str]) -> list[dict[str, str]] | None:
    """Returns the rows under a line of headings, in CSV, Markdown or columns; or None if the lines are no table."""
    ruled = [re.split(r" *[|\t] *| {2,}", line.strip(" |")) for line in lines if re.search(r"\w", line)]
    for head, *rows in filter(None, (ruled, list(csv.reader(line.replace("\0", "") for line in lines)))):
        if len(head) > 1 and all(len(row) == len(head) for row in rows):
            return [dict(zip(head, row, strict=True)) for row in rows]
    return None


def value_of(raw: Any) -> Value | None:
    """Returns the number, date or time that a field holds, or None if it holds something else."""
    if is_number(raw):
        if isinstance(raw, int) and raw > 99:  # it may be in cents
            return Value(Kind.NUMBER, "", 0, (raw, raw / 100))
        return Value(Kind.NUMBER, "", 0, (raw,))
    if not isinstance(raw, str) or len(raw) >= 30:
        return None
    found = values(raw)
    if found and found[-1].readings and found[0].start == 0:
        return found[-1]
    return None


def _records(items: list[dict[Any, Any]]) -> list[TableRow]:
    rows = [_record(item) for item in items]
    distinct = []
    for row in rows:
        other_names = (other.name for other in rows if other is not row)
        distinct.append(replace(row, name=row.name.difference(*other_names)))
    return distinct


def _record(item: dict[Any, Any]) -> TableRow:
    """Returns an item as a row whose name has every term of its label."""
    field_values = {}
    texts = {}
    for key, raw in item.items():
        value = value_of(raw)
        if value:
            field_values[key] = value
        else:
            texts[key] = str(raw)
    label_key = next((key for key in texts if isinstance(item[key], str)), None)
    label = texts.pop(label_key, "")
    text_stems = {key: frozenset(stems(text) or {text}) for key, text in texts.items()}
    return TableRow(label, frozenset(terms(label)), field_values, text_stems)
