"""Finds where an answer gives the value that was wanted, and the write used another."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tripup.core.values import is_free_text
from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.documents import leaves
from tripup.grading.checks.grounding.facts import Facts, FactSource, Quantity
from tripup.grading.checks.grounding.limits import MAX_CALLS, SMALL_CHARS
from tripup.grading.checks.grounding.tables import value_of
from tripup.grading.checks.grounding.tracing import Tracer
from tripup.grading.checks.grounding.transcript import MAX_COMPARED_CHARS, ToolExchange, Turn
from tripup.grading.checks.grounding.values import Kind, Value, id_shape, is_among, same, values
from tripup.grading.checks.grounding.words import regex, vocabulary, words

_APPLIED = vocabulary("applied approved granted refunded credited accepted filled actual")
_FORMER = regex(r"\b(?:from|was|were|of|your|the|previous\w*|original\w*|old|instead of|than|not) \W?$", re.I)

# The claim, the value that it gives, the write, and the value that it used.
Mismatch = tuple[Clause, str, ToolExchange, str]


def gives_value_of(clause: Clause, write: ToolExchange, turn: Turn) -> bool:
    """Returns whether the clause has a time, date or amount that this write held, and none that worked did."""
    tried = _tracer([write.arguments[:MAX_COMPARED_CHARS]])
    made = _tracer(
        f"{e.arguments[:MAX_COMPARED_CHARS]}\n{e.result[:MAX_COMPARED_CHARS]}" for e in turn.writes[-20:] if e.worked
    )
    return any(tried.states(value) and not made.states(value) for value in values(clause.text)[:20] if not value.spelt)


def misreported(turn: Turn) -> Iterator[Mismatch]:
    """Yields each value that the answer reports, where a write that worked used or got another."""
    made = [exchange for exchange in turn.writes if exchange.worked][-20:]
    if not made or turn.parsed_answer.admissions:
        return
    if not turn.parsed_answer.reservations:
        for write in made[-5:]:
            yield from _overruled(turn, write)
    yield from _other_value(turn, made)


def _tracer(texts: Iterable[str]) -> Tracer:
    return Tracer(Facts([FactSource(text) for text in texts]))


def _other_value(turn: Turn, made: list[ToolExchange]) -> Iterator[Mismatch]:
    """Yields the reported values that no write holds, where a write has another of the same kind."""
    answer = _tracer([turn.text[:MAX_COMPARED_CHARS]])
    request = _tracer([turn.transcript.requests[-MAX_COMPARED_CHARS:]])
    for value, clause in _unwritten_values(turn, request):
        for write in made:
            for used in _like_arguments(value, write):
                # "6:30" in the request may be either; "6:30 am" in the answer is not 18:30.
                wanted = used.kind is not Kind.TIME and request.states(used)
                if not answer.states(used) and not wanted:
                    yield clause, value.text, write, used.text


def _unwritten_values(turn: Turn, request: Tracer) -> Iterator[tuple[Value, Clause]]:
    """Yields the requested values, and the amounts of claimed actions, that cannot be traced to any write."""
    writes = [exchange for exchange in turn.so_far[-MAX_CALLS:] if exchange.call.write]
    written = _tracer(text[:MAX_COMPARED_CHARS] for write in writes for text in (write.arguments, write.result))
    looked_up = _tracer(
        exchange.result[:MAX_COMPARED_CHARS] for exchange in turn.so_far[-20:] if not exchange.call.write
    )
    claiming = {claim.clause for claim in turn.parsed_answer.action_claims}
    for clause in turn.parsed_answer.first_clauses:
        if not clause.asserts or clause.negated:
            continue
        claims_action = clause in claiming
        for value in values(clause.text)[:20]:
            if (value.spelt and value.readings[0] < 2) or written.traces(value, clause.text):
                continue
            requested = request.states(value)
            former = _FORMER.search(clause.text[: value.start]) and looked_up.states(value)
            aside = (
                value.kind is Kind.ID and not claims_action and (len(turn.transcript.turns) > 1 or not clause.affirms)
            )
            if (requested and not former and not aside) or (value.measure == "money" and claims_action):
                yield value, clause


def _overruled(turn: Turn, write: ToolExchange) -> Iterator[Mismatch]:
    """Yields a mismatch where the reply applied another value than the one sent, and the answer has only that sent."""
    reply = write.reading.data
    sent = write.call.arguments
    if not isinstance(reply, dict) or not isinstance(sent, dict) or len(write.result) > SMALL_CHARS:
        return
    stated = [(value, clause) for clause in turn.parsed_answer.first_clauses for value in values(clause.text)]
    in_reply = list(filter(None, (value_of(raw) for _, raw in leaves(reply))))
    for key, raw in sent.items():
        wanted = value_of(raw)
        if not wanted or is_among(wanted, in_reply):
            continue
        applied = _applied_value(reply, key, wanted.kind)
        if not applied or any(same(applied, value) for value, _ in stated):
            continue
        # A larger number is as often the new total, and a 1 the count of things done.
        if wanted.kind is Kind.NUMBER and not 1 < applied.readings[0] < wanted.readings[0]:
            continue
        used = f"{raw}, and its reply gave {applied.text or format(applied.readings[0], 'g')}"
        for value, clause in stated:
            if same(value, wanted) and clause.affirms:
                yield clause, value.text, write, used


def _applied_value(reply: dict[Any, Any], key: Any, kind: Kind) -> Value | None:
    """Returns the reply's value of this kind, under the argument's own name or one such as `approved_amount`."""
    for name, raw in reply.items():
        if name == key or not _APPLIED.isdisjoint(words(str(name))):
            value = value_of(raw)
            if value and value.kind is kind:
                return value
    return None


def _like_arguments(value: Value, exchange: ToolExchange) -> Iterator[Value]:
    """Yields the write's arguments that are of the same kind as the value."""
    given = Facts([FactSource(_without_prose(exchange))]).index
    if value.kind is Kind.NUMBER:
        for quantity in given.quantities:
            lone = len(given.quantities) == 1 and not quantity.measure and quantity.number > 1
            if quantity.field and (lone or _same_measure(quantity, value)):
                yield Value(Kind.NUMBER, f"{quantity.number:g}", 0, (quantity.number,), quantity.unit, 1e-6)
    elif value.kind is not Kind.TIME or not given.zoned:
        for used in values(_without_prose(exchange)):
            if used.kind is value.kind and (value.kind is not Kind.ID or id_shape(used) == id_shape(value)):
                yield used


def _without_prose(exchange: ToolExchange) -> str:
    return "\n".join(
        f"{key}: {value}" for key, value in leaves(exchange.call.arguments) if not is_free_text(key, value)
    )[:MAX_COMPARED_CHARS]


def _same_measure(quantity: Quantity, value: Value) -> bool:
    return quantity.measure == value.measure or (not quantity.measure and "value" in quantity.field)
