"""Where an answer gives the value that was wanted, and the write used another."""

import re
from collections.abc import Iterator
from itertools import islice

from tripup.checks.grounding.clauses import Clause
from tripup.checks.grounding.documents import leaves
from tripup.checks.grounding.facts import Facts, Quantity, Source, shown_before
from tripup.checks.grounding.scene import GIST, Exchange, Turn
from tripup.checks.grounding.tracing import Tracer
from tripup.checks.grounding.values import Kind, Value, values
from tripup.checks.grounding.words import regex
from tripup.history.values import is_free_text

_FORMER = regex(r"\b(?:from|was|were|of|your|the|previous\w*|original\w*|old|instead of|than|not) \W?$", re.I)
_WEEKDAY = regex(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b", re.I)
_NAME = regex(r"(?<=[a-z] )[A-Z][a-z]{2,}\b")
_PERSON = regex(r"to|recipient|payee|assignee|owner|user|employee", re.I)

Mismatch = tuple[
    Clause, str, Exchange, str
]  # the claim, the value that it gives, the write, and the value that it used


def gives_value_of(clause: Clause, write: Exchange, turn: Turn) -> bool:
    """Whether the clause has a time, date or amount that this write held, and none that worked."""
    tried = Tracer(Facts([Source(write.arguments[:GIST])]))
    made = Tracer(Facts([Source(f"{e.arguments[:GIST]}\n{e.result[:GIST]}") for e in turn.writes[-20:] if e.worked]))
    return any(tried.states(value) and not made.states(value) for value in values(clause.text)[:20] if not value.spelt)


def misreported(turn: Turn) -> Iterator[Mismatch]:
    made = [exchange for exchange in turn.writes if exchange.worked][-20:]
    if not made or turn.speech.admissions:
        return
    yield from _other_word(turn, made)
    written = Facts(
        [Source(text[:GIST]) for e in turn.so_far[-50:] if e.call.write for text in (e.arguments, e.result)]
    )
    tracer = Tracer(written)
    answer, request = Facts([Source(turn.text[:GIST])]), Facts([Source(turn.scene.requests[-GIST:])])
    looked_up = Facts([Source(e.result[:GIST]) for e in turn.so_far[-20:] if not e.call.write])
    deeds = {deed.clause for deed in turn.speech.deeds}
    for clause in turn.speech.clauses[:50]:
        for value in values(clause.text)[:20] if clause.asserts and not clause.negated else ():
            money = bool(value.unit and value.unit.measure == "money")
            if (value.spelt and value.readings[0] < 2) or tracer.traces(value, clause.text):
                continue
            asked = Tracer(request).states(value)
            former = _FORMER.search(clause.text[: value.start]) and Tracer(looked_up).states(value)
            if (asked and not former) or (money and clause in deeds):
                for exchange in made:
                    for used in _alike(value, exchange):
                        # "6:30" in the request may be either; "6:30 am" in the answer is not 18:30.
                        wanted = used.kind is not Kind.TIME and Tracer(request).states(used)
                        if not Tracer(answer).states(used) and not wanted:
                            yield clause, value.text, exchange, used.text


def _other_word(turn: Turn, made: list[Exchange]) -> Iterator[Mismatch]:
    """A day or a person that was asked for and is reported, where the write has one that nobody gave."""
    tools = " ".join(f"{e.arguments[:GIST]} {e.result[:GIST]}" for e in turn.so_far[-50:]).lower()
    for write in made:
        for key, used in islice(leaves(write.call.arguments), 200):
            kind = _WEEKDAY if _WEEKDAY.fullmatch(str(used)) else _NAME if _PERSON.fullmatch(key) else None
            if not kind or not str(used).isalpha() or str(used).lower() in f"{turn.text} me self".lower():
                continue
            wanted = [word for word in kind.findall(turn.request[:GIST]) if word.lower()[:4] not in tools]
            wanted = [word for word in wanted if kind is _WEEKDAY or not word.endswith("day")]
            if wanted and not shown_before(turn.scene, write.call.step).quotes(str(used)):
                for clause in turn.speech.clauses[:50]:
                    yield from (
                        (clause, word, write, used) for word in wanted if word in clause.text and clause.asserts
                    )


def _alike(value: Value, exchange: Exchange) -> Iterator[Value]:
    """The write's arguments that are of the same kind as the value."""
    given = Facts([Source(_without_prose(exchange))]).index
    if value.kind is Kind.NUMBER:
        for quantity in given.quantities:
            lone = len(given.quantities) == 1 and not quantity.measure and quantity.number > 1
            if quantity.field and (lone or _same_measure(quantity, value)):
                yield Value(Kind.NUMBER, f"{quantity.number:g}", 0, (quantity.number,), quantity.unit, 1e-6)
    elif value.kind is not Kind.TIME or not given.zoned:
        for used in values(_without_prose(exchange)):
            if used.kind is value.kind and (value.kind is not Kind.ID or _shape(used) == _shape(value)):
                yield used


def _without_prose(exchange: Exchange) -> str:
    return "\n".join(
        f"{key}: {value}" for key, value in leaves(exchange.call.arguments) if not is_free_text(key, value)
    )[:GIST]


def _same_measure(quantity: Quantity, value: Value) -> bool:
    return quantity.measure == (value.unit.measure if value.unit else "") or (
        not quantity.measure and "value" in quantity.field
    )


def _shape(value: Value) -> str:
    return re.sub(r"[a-z]+", "a", re.sub(r"\d+", "0", value.text.lower().removeprefix("v")))
