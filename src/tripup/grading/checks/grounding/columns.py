"""Wrong reasoning about one short list: its most or least, its total, its average, or how many of its rows fit."""

import re
from collections.abc import Iterator

from tripup.grading.checks.grounding.claims import Claim
from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.tables import ResultTable
from tripup.grading.checks.grounding.transcript import Turn
from tripup.grading.checks.grounding.values import Kind, Value, values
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
    """`table` is all that the agent was shown."""
    stated = [clause for clause in turn.speech.clauses[:50] if clause.affirms]
    said = [(value, clause) for clause in stated for value in values(clause.text) if value.kind is Kind.NUMBER]
    if table.column:
        yield from _called_the_extreme(stated, table)
    if _QUALIFIED.search(turn.request):
        return
    if table.column:
        yield from _wrong_choice(turn, stated, table)
        yield from _wrong_total(turn, [pair for pair in said if not pair[0].spelt], table, result)
    yield from _wrong_count(turn, [pair for pair in said if not pair[0].unit], table)


def _called_the_extreme(stated: list[Clause], table: ResultTable) -> Iterator[Claim]:
    """One record is called the lowest or the highest, and lies between the two."""
    for clause in stated:
        named = [at for at, record in enumerate(table.records) if record.name & stems(clause.text)]
        superlative = re.search(r"\b(?:is|was|[Tt]he) (?!lat|earli|new|requ|inter)\w{3,}est\b", clause.text)
        between = len(named) == 1 and min(table.column) < table.column[named[0]] < max(table.column)
        if between and superlative and not _QUALIFIED.search(clause.text) and not re.search(" of | that ", clause.text):
            yield Claim(table.records[named[0]].label, "choice", clause)


def _wrong_choice(turn: Turn, stated: list[Clause], table: ResultTable) -> Iterator[Claim]:
    """Asked which has the most, the answer names another and never the one that has."""
    least = _LEAST.search(turn.request)
    if not (least or _MOST.search(turn.request)) or not re.search(r"\b(?:which|who)\b", turn.request, re.I):
        return
    judged = re.search(r"\bmo(?:st|re) (?!expensive)\w+(?:able|ive|ent|al|ar|ly)\b", turn.request)  # "most affordable"
    extreme = (min if least else max)(table.column)
    winners = [record for record, figure in zip(table.records, table.column, strict=True) if figure == extreme]
    first = next((clause for clause in stated if any(r.name & stems(clause.text) for r in table.records)), None)
    if judged or not first or any(record.name & stems(first.text) or not record.name for record in winners):
        return
    # An answer that goes through the list first names the winner further on.
    listed = any(record.name & stems(turn.text) for record in winners)
    quoted = any(extreme in value.readings for value in values(turn.text[:4000]))
    if not (listed or quoted) or (_LEAST if least else _MOST).search(first.text):
        yield Claim(next(r.label for r in table.records if r.name & stems(first.text)), "choice", first)


def _wrong_total(turn: Turn, said: list[tuple[Value, Clause]], table: ResultTable, result: str) -> Iterator[Claim]:
    """With one column and nothing to pick rows by, a total near its sum must be its sum; and so with an average."""
    column, total = table.column, sum(table.column)
    asked = {value.readings[0] for value in values(turn.request[:4000]) if value.kind is Kind.NUMBER}
    extras = {value.readings[0] for value in values(result) if value.kind is Kind.NUMBER} - {*column, len(column)}
    named = {bool(record.name & stems(f"{turn.text[:4000]} {turn.request}")) for record in table.records}
    if extras or len(named) > 1:
        return
    for kind, word, right, low, high in (
        ("total", _TOTAL, total, max(column), total * 1.5),
        ("average", _AVERAGE, total / len(column), min(column) - 1e-9, max(column) + 1e-9),
    ):
        fair = [right, *(abs(right + sign * number) for number in asked for sign in (1, -1))]
        if not any(abs(value.readings[0] - one) <= max(value.step, one / 100) for value, _ in said for one in fair):
            for value, clause in said:
                near = low < value.readings[0] < high and value.readings[0] not in asked
                if near and word.search(clause.text) and not _QUALIFIED.search(clause.text):
                    yield Claim(value.text, kind, clause)


def _wrong_count(turn: Turn, said: list[tuple[Value, Clause]], table: ResultTable) -> Iterator[Claim]:
    """Asked how many rows have some word in a field, the answer has counts and not that one."""
    if not re.search(r"\bhow many\b", turn.request, re.I) or any(record.held for record in table.records):
        return
    asked = set(words(turn.request)) | turn.topic
    marks = {pair for record in table.records for pair in record.texts.items() if pair[1] <= asked}
    if len(marks) == 1 and said:
        right = sum(marks <= record.texts.items() for record in table.records)
        if all(value.readings[0] != right for value, _ in said) and right > 1:
            yield Claim(said[0][0].text, "count", said[0][1])
