"""Finds wrong reasoning about one short list: its most or least, its total, its average, or how many rows fit."""

import re
from collections.abc import Iterator

from tripup.grading.checks.grounding.claims import Claim
from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.limits import SMALL_CHARS
from tripup.grading.checks.grounding.tables import ResultTable
from tripup.grading.checks.grounding.transcript import Turn
from tripup.grading.checks.grounding.values import Kind, Value, numbers_in, values
from tripup.grading.checks.grounding.words import any_of, stems, words

_LEAST = any_of("cheape(?:r|st)|least|lowest|smallest|fewest|shortest|lightest|fewer")
_MOST = any_of("most(?! recent)|more|highest|largest|biggest|longest|heaviest|priciest|dearest")
_TOTAL = any_of("total\\w*|(?:al)?together|in all|combined|adds? up to|sums? to")
_AVERAGE = any_of("averag\\w+|mean")
_QUALIFIED = any_of("""
    except|excluding|without|other|rest|apart|besides|not|only|second|next|top|first|last|per|a (?:day|week)|daily
    after|before|tax|tip|each
""")


def miscalculated(turn: Turn, table: ResultTable, result: str) -> Iterator[Claim]:
    """Yields the choices, totals and counts that the table contradicts. `table` is all that the agent got."""
    stated = [clause for clause in turn.parsed_answer.first_clauses if clause.affirms]
    figures = [(value, clause) for value, clause in turn.parsed_answer.affirmed_values if value.kind is Kind.NUMBER]
    if table.column:
        yield from _called_the_extreme(stated, table)
    if _QUALIFIED.search(turn.request):
        return
    if table.column:
        yield from _wrong_choice(turn, stated, table)
        yield from _wrong_total(turn, [pair for pair in figures if not pair[0].spelt], table, result)
    yield from _wrong_count(turn, [pair for pair in figures if not pair[0].unit], table)


def _called_the_extreme(stated: list[Clause], table: ResultTable) -> Iterator[Claim]:
    """Yields a claim where one record is called the lowest or the highest, and lies between the two."""
    for clause in stated:
        named = [at for at, record in enumerate(table.records) if record.name & stems(clause.text)]
        superlative = re.search(r"\b(?:is|was|[Tt]he) (?!lat|earli|new|requ|inter)\w{3,}est\b", clause.text)
        between = len(named) == 1 and min(table.column) < table.column[named[0]] < max(table.column)
        if between and superlative and not _QUALIFIED.search(clause.text) and not re.search(" of | that ", clause.text):
            yield Claim(table.records[named[0]].label, "choice", clause)


def _wrong_choice(turn: Turn, stated: list[Clause], table: ResultTable) -> Iterator[Claim]:
    """Yields a claim where the user asks which has the most, and the answer names another record."""
    least = _LEAST.search(turn.request)
    if not (least or _MOST.search(turn.request)) or not re.search(r"\b(?:which|who)\b", turn.request, re.I):
        return
    subjective = re.search(
        r"\bmo(?:st|re) (?!expensive)\w+(?:able|ive|ent|al|ar|ly)\b", turn.request
    )  # "most affordable"
    extreme = min(table.column) if least else max(table.column)
    winners = [record for record, figure in zip(table.records, table.column, strict=True) if figure == extreme]
    first = next((clause for clause in stated if any(r.name & stems(clause.text) for r in table.records)), None)
    if subjective or not first or any(record.name & stems(first.text) or not record.name for record in winners):
        return
    # An answer that goes through the list first names the winner further on.
    listed = any(record.name & stems(turn.text) for record in winners)
    quoted = any(extreme in value.readings for value in values(turn.text[:SMALL_CHARS]))
    superlative = _LEAST if least else _MOST
    if not (listed or quoted) or superlative.search(first.text):
        yield Claim(next(r.label for r in table.records if r.name & stems(first.text)), "choice", first)


def _wrong_total(turn: Turn, figures: list[tuple[Value, Clause]], table: ResultTable, result: str) -> Iterator[Claim]:
    """Yields the totals and averages that are near the column's own, and are not it.

    That is safe only with one column, and nothing to pick rows by.
    """
    column = table.column
    total = sum(column)
    in_request = set(numbers_in(turn.request[:SMALL_CHARS]))
    extras = set(numbers_in(result)) - {*column, len(column)}
    mentioned = stems(f"{turn.text[:SMALL_CHARS]} {turn.request}")
    names_only_some = len({bool(record.name & mentioned) for record in table.records}) > 1
    if extras or names_only_some:
        return
    for kind, word, right, low, high in (
        ("total", _TOTAL, total, max(column), total * 1.5),
        ("average", _AVERAGE, total / len(column), min(column) - 1e-9, max(column) + 1e-9),
    ):
        fair = [right]
        for number in in_request:
            fair += [abs(right + number), abs(right - number)]
        if any(_is_close(value, fair) for value, _ in figures):
            continue
        for value, clause in figures:
            near = low < value.readings[0] < high and value.readings[0] not in in_request
            if near and word.search(clause.text) and not _QUALIFIED.search(clause.text):
                yield Claim(value.text, kind, clause)


def _is_close(value: Value, numbers: list[float]) -> bool:
    """Returns whether the value is within its last digit, or 1%, of one of the numbers."""
    return any(abs(value.readings[0] - number) <= max(value.step, number / 100) for number in numbers)


def _wrong_count(turn: Turn, figures: list[tuple[Value, Clause]], table: ResultTable) -> Iterator[Claim]:
    """Yields a claim where the user asks how many rows have some word in a field, and no count is right."""
    if not re.search(r"\bhow many\b", turn.request, re.I) or any(record.field_values for record in table.records):
        return
    asked = set(words(turn.request)) | turn.topic
    fields = {field for record in table.records for field in record.texts.items()}
    filters = {(key, text) for key, text in fields if text <= asked}
    if len(filters) == 1 and figures:
        right = sum(filters <= record.texts.items() for record in table.records)
        if all(value.readings[0] != right for value, _ in figures) and right > 1:
            value, clause = figures[0]
            yield Claim(value.text, "count", clause)
