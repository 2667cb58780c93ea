"""Finds claims made of true parts: a value given to the wrong record, or to the wrong field."""

from collections.abc import Iterator
from itertools import islice, permutations

from tripup.grading.checks.grounding.claims import Claim
from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.limits import SMALL_CHARS
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.tables import ResultTable, TableRow, rows_of, tables, terms, value_of
from tripup.grading.checks.grounding.transcript import Turn
from tripup.grading.checks.grounding.values import Value, is_among, same, values
from tripup.grading.checks.grounding.words import any_of, regex, stems

_SEGMENT = regex(
    r",\s(?!(?:at|with|on) )|\s(?:and|while|vs\.?|versus|against|compared (?:with|to)|then|followed by|ahead of)\s"
    r"|\sto (?=\w+'s)"
)
_RELATES = any_of("than|respectively|after|before|until|behind|between|from|instead|more|less|difference")

Misplaced = tuple[Claim, TableRow, TableRow]  # the claim, the record that it names, and the one whose value it gives


def misattributed(turn: Turn) -> Iterator[Claim]:
    """Yields the claims that misplace a value of the latest small results."""
    if not turn.parsed_answer.english:
        return
    small = [e for e in turn.reads[-5:] if e.status is ResultStatus.GOOD and len(e.result) < SMALL_CHARS]
    for exchange in small:
        for table in islice(tables(exchange.reading.data), 20):
            borrowed = list(islice(_borrowed(turn, table.records), 10))
            yield from _swapped(borrowed)
            if not table.of_fields:  # one field's name often stands near another's value
                yield from (claim for claim, _, _ in borrowed)
            yield from _swapped(list(islice(_borrowed_words(turn, table.records), 10)))
            yield from _wrong_cells(turn, table)


def _wrong_cells(turn: Turn, table: ResultTable) -> Iterator[Claim]:
    """Yields the cells of the answer's own table that do not hold the value of their row's record."""
    lines = [line for line in turn.parsed_answer.text[:SMALL_CHARS].splitlines() if line.lstrip().startswith("|")]
    for row in rows_of(lines) or ():
        label, *_ = row.values()
        clause = next((clause for clause in turn.parsed_answer.clauses if clause.text.startswith(label)), None)
        for record in table.records:
            if clause and record.label == label:
                yield from (Claim(cell.text, "misplaced value", clause) for cell in _differing_cells(row, record))


def _differing_cells(row: dict[str, str], record: TableRow) -> Iterator[Value]:
    for key, expected in record.field_values.items():
        cell = next((value_of(text) for heading, text in row.items() if stems(heading) == stems(key)), None)
        if not cell or cell.kind is not expected.kind or cell.unit:
            continue
        rounded = cell.readings and abs(cell.readings[0] - expected.readings[-1]) <= cell.step / 2
        if not rounded and not same(cell, expected):
            yield cell


def _swapped(found: list[Misplaced]) -> Iterator[Claim]:
    """Yields the claims in which two records each have the other's value."""
    return (claim for (claim, *one), (_, *other) in permutations(found, 2) if one == other[::-1])


def _borrowed(turn: Turn, records: list[TableRow]) -> Iterator[Misplaced]:
    """Yields the values that the answer gives to one record, and that another has in the same field."""
    in_request = values(turn.request[:SMALL_CHARS])
    for clause, segment, named in _segments(turn, records):
        stated = values(segment)
        own = named.field_values
        for value in stated:
            if value.spelt or is_among(value, (*own.values(), *in_request)):
                continue
            for other in records:
                for key in other.field_values.keys() & own.keys():
                    if same(value, other.field_values[key]) and not is_among(own[key], stated):
                        yield Claim(value.text, "misplaced value", clause), named, other


def _borrowed_words(turn: Turn, records: list[TableRow]) -> Iterator[Misplaced]:
    """Yields the words that the answer gives to one record, and that another has in the same field."""
    for clause, segment, named in _segments(turn, records):
        segment_stems = stems(segment)
        for other in records:
            for key in other.texts.keys() & named.texts.keys():
                if other.texts[key] <= segment_stems - named.name and not named.texts[key] & segment_stems:
                    yield Claim(f"for {named.label}", "misplaced value", clause), named, other


def _segments(turn: Turn, records: list[TableRow]) -> Iterator[tuple[Clause, str, TableRow]]:
    """Yields each stretch of the answer that speaks of one record alone, with its clause and that record."""
    clauses = turn.parsed_answer.clauses
    for clause in turn.parsed_answer.first_clauses:
        if not clause.affirms or _RELATES.search(clause.text):
            continue
        text = clause.text
        if text.startswith("which "):
            before = clauses[max(clauses.index(clause) - 1, 0)]
            text = f"{before.text} {text}"
        for part in _SEGMENT.split(text)[:20]:
            named = [record for record in records if record.name & terms(part)]
            if len(named) == 1:
                yield clause, part, named[0]
