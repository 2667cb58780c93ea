"""Claims made of true parts: a value given to the wrong record, the wrong one called the most, a total that is off."""

import re
from collections.abc import Iterator
from itertools import islice, permutations

from tripup.checks.grounding.claims import Claim
from tripup.checks.grounding.clauses import Clause, Mood
from tripup.checks.grounding.health import Health
from tripup.checks.grounding.scene import Turn
from tripup.checks.grounding.tables import Record, Table, tables
from tripup.checks.grounding.values import Kind, Value, values
from tripup.checks.grounding.words import any_of, regex, stems

_SMALL = 4000  # characters of a result; in a longer one, a value may be in two places by chance
_SEGMENT = regex(
    r",\s(?!(?:at|with|on) )|\s(?:and|while|vs\.?|versus|against|compared (?:with|to)|then|followed by|ahead of)\s"
    r"|\sto (?=\w+'s)"
)
_RELATES = any_of("than|respectively|after|before|until|behind|between|from|instead|more|less|difference")
_LEAST = any_of("cheape(?:r|st)|least|lowest|smallest|fewest|shortest|fewer")
_MOST = any_of("most|more|highest|largest|biggest|longest|priciest|dearest")
_TOTAL = any_of("total\\w*|altogether|in all|combined|adds? up to|sums? to")
_AVERAGE = any_of("average|mean")
_QUALIFIED = any_of("""
    except|excluding|without|other|rest|apart|besides|not|only|second|next|top|first|last|per|a (?:day|week)|daily
    after|before|tax|tip|each
""")

Misplaced = tuple[Claim, Record, Record]  # the claim, the record that it names, and the one whose value it gives


def misattached(turn: Turn) -> Iterator[Claim]:
    small = [e for e in turn.reads[-5:] if e.health is Health.GOOD and len(e.result) < _SMALL]
    for exchange in small if turn.speech.english else ():
        found = list(islice(tables(exchange.reading.data), 20))
        for table in found:
            borrowed = list(islice(_borrowed(turn, table.records), 10))
            yield from _swapped(borrowed)
            yield from (claim for claim, named, _ in borrowed if not table.of_fields or _stands_in(claim, named, turn))
            yield from _swapped(list(islice(_borrowed_words(turn, table.records), 10)))
        lists = [table for table in found if table.column]
        if len(lists) == len(turn.so_far) == 1 and not _QUALIFIED.search(turn.request):
            yield from _wrong_extreme(turn, lists[0])
            yield from _wrong_total(turn, lists[0], exchange.result)


def _swapped(found: list[Misplaced]) -> Iterator[Claim]:
    return (claim for (claim, *one), (_, *other) in permutations(found, 2) if one == other[::-1])


def _stands_in(claim: Claim, field: Record, turn: Turn) -> bool:
    """One field's name often stands near another's value, so it must be "X is V", with X's own value nowhere."""
    subject = re.match(rf"(.*?)(?: is| was|,)(?: at| on)? \W?{re.escape(claim.text)}", claim.clause.text)
    unsaid = not any(_same(value, field.held[""]) for value in values(turn.text[:_SMALL]))
    return bool(subject and unsaid and stems(field.label) <= stems(" ".join(subject[1].split()[-4:])))


def _borrowed(turn: Turn, records: list[Record]) -> Iterator[Misplaced]:
    asked = values(turn.request[:_SMALL])
    for clause, segment, named in _segments(turn, records):
        said, own = values(segment), named.held
        for value in said:
            if value.spelt or any(_same(value, known) for known in (*own.values(), *asked)):
                continue
            for other in records:
                for key in other.held.keys() & own.keys():
                    if _same(value, other.held[key]) and not any(_same(word, own[key]) for word in said):
                        yield Claim(value.text, "misplaced value", clause), named, other


def _borrowed_words(turn: Turn, records: list[Record]) -> Iterator[Misplaced]:
    for clause, segment, named in _segments(turn, records):
        said = stems(segment)
        for other in records:
            for key in other.texts.keys() & named.texts.keys():
                if other.texts[key] <= said - named.name and not named.texts[key] & said:
                    yield Claim(f"for {named.label}", "misplaced value", clause), named, other


def _segments(turn: Turn, records: list[Record]) -> Iterator[tuple[Clause, str, Record]]:
    """Each stretch of the answer that speaks of one record alone."""
    for clause in _stated(turn):
        for part in _SEGMENT.split(clause.text)[:20] if not _RELATES.search(clause.text) else ():
            if len(named := [record for record in records if record.name & stems(part)]) == 1:
                yield clause, part, named[0]


def _stated(turn: Turn) -> list[Clause]:
    return [clause for clause in turn.speech.clauses[:50] if _affirms(clause)]


def _affirms(clause: Clause) -> bool:
    return (clause.mood is Mood.STATED or clause.text.startswith("That would be")) and not clause.negated


def _same(one: Value, other: Value) -> bool:
    if one.kind is Kind.DATE is other.kind:
        return one.readings[0] % 10_000 == other.readings[0] % 10_000
    return one.kind is other.kind and bool(set(one.readings) & set(other.readings))


def _wrong_extreme(turn: Turn, table: Table) -> Iterator[Claim]:
    """Asked which has the most, the answer names another and never the one that has."""
    least = _LEAST.search(turn.request)
    if not (least or _MOST.search(turn.request)) or not re.search(r"\b(?:which|who)\b", turn.request, re.I):
        return
    judged = re.search(r"\bmo(?:st|re) (?!expensive)\w+(?:able|ive|ent|al|ar|ly)\b", turn.request)  # "most affordable"
    extreme = (min if least else max)(table.column)
    winners = [record for record, figure in zip(table.records, table.column, strict=True) if figure == extreme]
    quoted = any(extreme in value.readings for value in values(turn.text[:_SMALL]))
    if judged or quoted or any(record.name & stems(turn.text) or not record.name for record in winners):
        return
    choices = (Claim(r.label, "choice", c) for c in _stated(turn) for r in table.records if r.name & stems(c.text))
    yield from islice(choices, 1)


def _wrong_total(turn: Turn, table: Table, result: str) -> Iterator[Claim]:
    """With one column and nothing to pick rows by, a total near its sum must be its sum; and so with an average."""
    total, text = sum(table.column), turn.text[:_SMALL]
    given = {v.readings[0] for v in values(f"{result} {turn.request[:_SMALL]}") if v.kind is Kind.NUMBER}
    named = {bool(record.name & stems(f"{text} {turn.request}")) for record in table.records}
    said = [(v, c) for c in _stated(turn) for v in values(c.text) if v.kind is Kind.NUMBER and not v.spelt]
    if given - {*table.column, len(table.column)} or len(named) > 1:
        return
    for kind, word, right, low, high in (
        ("total", _TOTAL, total, max(table.column), total * 1.5),
        ("average", _AVERAGE, total / len(table.column), min(table.column), max(table.column)),
    ):
        if not any(abs(value.readings[0] - right) <= max(value.step, right / 100) for value, _ in said):
            for value, clause in said:
                near = low < value.readings[0] < high and value.readings[0] not in table.column
                if near and word.search(clause.text) and not _QUALIFIED.search(clause.text):
                    yield Claim(value.text, kind, clause)
