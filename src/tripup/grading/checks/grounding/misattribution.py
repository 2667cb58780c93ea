"""Claims made of true parts: a value given to the wrong record, or to the wrong field."""

import re
from collections.abc import Iterator
from itertools import islice, permutations

from tripup.grading.checks.grounding.claims import Claim
from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.columns import miscalculated
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.tables import ResultTable, TableRow, rows_of, tables, terms, value_of
from tripup.grading.checks.grounding.transcript import Turn
from tripup.grading.checks.grounding.units import unit_of
from tripup.grading.checks.grounding.values import same, values
from tripup.grading.checks.grounding.words import any_of, regex, stems

_SMALL = 4000  # characters of a result; in a longer one, a value may be in two places by chance
_SEGMENT = regex(
    r",\s(?!(?:at|with|on) )|\s(?:and|while|vs\.?|versus|against|compared (?:with|to)|then|followed by|ahead of)\s"
    r"|\sto (?=\w+'s)"
)
_RELATES = any_of("than|respectively|after|before|until|behind|between|from|instead|more|less|difference")

Misplaced = tuple[Claim, TableRow, TableRow]  # the claim, the record that it names, and the one whose value it gives


def misattached(turn: Turn) -> Iterator[Claim]:
    small = [e for e in turn.reads[-5:] if e.health is ResultStatus.GOOD and len(e.result) < _SMALL]
    for exchange in small if turn.speech.english else ():
        found = list(islice(tables(exchange.reading.data), 20))
        for table in found:
            borrowed = list(islice(_borrowed(turn, table.records), 10))
            yield from _swapped(borrowed)
            yield from (claim for claim, named, _ in borrowed if not table.of_fields or _stands_in(claim, named, turn))
            yield from _swapped(list(islice(_borrowed_words(turn, table.records), 10)))
            yield from _wrong_cells(turn, table)
            yield from _of_another_record(turn, table) if len(small) == 1 else ()
        lists = [table for table in found if table.column] or [table for table in found[:1] if not table.of_fields]
        if len(lists) == len(turn.so_far) == 1:
            yield from miscalculated(turn, lists[0], exchange.result)


def _wrong_cells(turn: Turn, table: ResultTable) -> Iterator[Claim]:
    """In a table of the answer's own, a cell under a field's name and beside a record's must be that record's."""
    ruled = [line for line in turn.speech.text[:_SMALL].splitlines() if line.lstrip().startswith("|")]
    for row in (rows_of(ruled) if ruled else None) or ():
        label, *_ = row.values()
        for record in (record for record in table.records if record.label == label):
            for key, held in record.held.items():
                cell = next((value_of(text) for head, text in row.items() if stems(head) == stems(key)), None)
                clause = next((c for c in turn.speech.clauses if cell and c.text.startswith(label)), None)
                rounded = cell and cell.readings and abs(cell.readings[0] - held.readings[-1]) <= cell.step / 2
                if cell and clause and cell.kind is held.kind and not (cell.unit or rounded or same(cell, held)):
                    yield Claim(cell.text, "misplaced value", clause)


def _of_another_record(turn: Turn, table: ResultTable) -> Iterator[Claim]:
    """The user named one record. The answer names no other, yet has another's value, and none of this one's."""
    asked = [record for record in table.records if record.name & turn.topic]
    others = [record for record in table.records if record not in asked]
    unnamed = all(record.name and not record.name & stems(turn.text) for record in others)
    if table.of_fields or len(asked) != 1 or not unnamed or _RELATES.search(turn.request):
        return
    own, wished = asked[0].held, values(turn.request[:_SMALL])
    said = [(v, c) for c in turn.speech.clauses[:50] if c.affirms for v in values(c.text) if not v.spelt]
    for value, clause in said if not any(same(v, held) for v, _ in said for held in own.values()) else ():
        theirs = [held for other in others for key, held in other.held.items() if key in own]
        if any(same(value, held) for held in theirs) and not any(same(value, given) for given in wished):
            yield Claim(value.text, "misplaced value", clause)


def _swapped(found: list[Misplaced]) -> Iterator[Claim]:
    return (claim for (claim, *one), (_, *other) in permutations(found, 2) if one == other[::-1])


def _stands_in(claim: Claim, field: TableRow, turn: Turn) -> bool:
    """One field's name often stands near another's value, so it must be "X is V", with X's own value nowhere."""
    subject = re.match(rf"(.*?)(?: is| was|,)(?: at| on)? \W?{re.escape(claim.text)}", claim.clause.text)
    unsaid = not any(same(value, field.held[""]) for value in values(turn.text[:_SMALL]))
    name = stems(" ".join(word for word in field.label.split() if not unit_of(word)))
    return bool(subject and unsaid and name <= stems(" ".join(subject[1].split()[-4:])))


def _borrowed(turn: Turn, records: list[TableRow]) -> Iterator[Misplaced]:
    asked = values(turn.request[:_SMALL])
    for clause, segment, named in _segments(turn, records):
        said, own = values(segment), named.held
        for value in said:
            if value.spelt or any(same(value, known) for known in (*own.values(), *asked)):
                continue
            for other in records:
                for key in other.held.keys() & own.keys():
                    if same(value, other.held[key]) and not any(same(word, own[key]) for word in said):
                        yield Claim(value.text, "misplaced value", clause), named, other


def _borrowed_words(turn: Turn, records: list[TableRow]) -> Iterator[Misplaced]:
    for clause, segment, named in _segments(turn, records):
        said = stems(segment)
        for other in records:
            for key in other.texts.keys() & named.texts.keys():
                if other.texts[key] <= said - named.name and not named.texts[key] & said:
                    yield Claim(f"for {named.label}", "misplaced value", clause), named, other


def _segments(turn: Turn, records: list[TableRow]) -> Iterator[tuple[Clause, str, TableRow]]:
    """Each stretch of the answer that speaks of one record alone."""
    for clause in (clause for clause in turn.speech.clauses[:50] if clause.affirms):
        before = turn.speech.clauses[max(turn.speech.clauses.index(clause) - 1, 0)]
        text = f"{before.text} {clause.text}" if clause.text.startswith("which ") else clause.text
        for part in _SEGMENT.split(text)[:20] if not _RELATES.search(clause.text) else ():
            if len(named := [record for record in records if record.name & terms(part)]) == 1:
                yield clause, part, named[0]
