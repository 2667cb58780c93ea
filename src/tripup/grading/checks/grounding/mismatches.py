"""Finds where an answer gives the value that was wanted, and the write used another."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from tripup.core.values import is_free_text
from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.documents import leaves, nodes
from tripup.grading.checks.grounding.facts import Facts, FactSource, Quantity, facts_before
from tripup.grading.checks.grounding.limits import HEAD_CHARS, MAX_CALLS, SMALL_CHARS
from tripup.grading.checks.grounding.tables import value_of
from tripup.grading.checks.grounding.tracing import Tracer
from tripup.grading.checks.grounding.transcript import MAX_COMPARED_CHARS, ToolExchange, Turn
from tripup.grading.checks.grounding.values import Kind, Value, id_shape, is_among, same, values
from tripup.grading.checks.grounding.words import ACTIONS, regex, squeeze, stems, vocabulary, words

_APPLIED = vocabulary("applied approved granted refunded credited accepted filled actual")
_FORMER = regex(r"\b(?:from|was|were|of|your|the|previous\w*|original\w*|old|instead of|than|not) \W?$", re.I)
_WEEKDAY = regex(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b", re.I)
_NAME = regex(r"(?<=[a-z] )[A-Z][a-z]{2,}\b")
_A_NAME = regex(r"[A-Z][a-z]{2,20}(?: [A-Z][a-z]{2,20}){0,2}")
_PERSON = regex(r"to|recipient|payee|assignee|owner|user|employee", re.I)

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
    yield from _other_word(turn, made)
    if not turn.parsed_answer.reservations:
        for write in made[-5:]:
            yield from _overruled(turn, write)
        for write in made[-5:]:
            yield from _substituted(turn, write)
    yield from _other_target(turn, made)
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


def _substituted(turn: Turn, write: ToolExchange) -> Iterator[Mismatch]:
    """Yields a mismatch where the reply has another name than the one sent, and the answer has only that sent."""
    reply = write.reading.data
    sent = write.call.arguments
    if not isinstance(reply, dict) or not isinstance(sent, dict):
        return
    for key in reply.keys() & sent.keys():
        wanted = str(sent[key])
        applied = str(reply[key])
        are_names = _A_NAME.fullmatch(wanted) and _A_NAME.fullmatch(applied) and wanted[:2] != applied[:2]
        if not are_names or wanted in applied or stems(applied) & stems(f"{wanted} {turn.text[:MAX_COMPARED_CHARS]}"):
            continue
        for clause in turn.parsed_answer.first_clauses:
            if clause.affirms and _mentions(clause.text, wanted):
                yield clause, wanted, write, f"{wanted}, and its reply gave {applied}"


def _other_target(turn: Turn, made: list[ToolExchange]) -> Iterator[Mismatch]:
    """Yields a mismatch where a write took the id of one record, and the answer names another, as the user did."""
    if not turn.parsed_answer.clauses or not turn.parsed_answer.clauses[0].asserts:
        return
    opening = turn.parsed_answer.clauses[0]
    answer = squeeze(turn.text[:MAX_COMPARED_CHARS])
    arguments = {str(value) for write in made for _, value in leaves(write.call.arguments)}
    for rows in _named_records(turn):
        taken = [row for row in rows if str(row["id"]) in arguments]
        if len(taken) != 1:
            continue
        target = taken[0]
        if _mentions(turn.text, _label(target)) or squeeze(str(target["id"])) in answer:
            continue
        for label in map(_label, rows):
            if _mentions(turn.request, label) and _mentions(opening.text, label):
                yield opening, label, made[-1], f"{target['id']}, which is {_label(target)}"


def _named_records(turn: Turn) -> Iterator[list[dict[Any, Any]]]:
    """Yields, for each list in the latest small lookups, its records that have an id and a name."""
    for read in turn.reads[-5:]:
        if len(read.result) >= SMALL_CHARS:
            continue
        for _, node in nodes(read.reading.data):
            if isinstance(node, list):
                yield [row for row in node if isinstance(row, dict) and "id" in row and _label(row)]


def _label(row: dict[Any, Any]) -> str:
    return str(row.get("name") or row.get("title") or "")[:100]


def _mentions(text: str, label: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text[:MAX_COMPARED_CHARS], re.I))


def left_out(turn: Turn) -> Iterator[tuple[Clause, str]]:
    """Yields a clause and an item, where the answer reports a whole requested list and no write holds that item."""
    made = [exchange for exchange in turn.writes[-20:] if exchange.worked]
    lists = [value for write in made for _, value in nodes(write.call.arguments) if isinstance(value, list)]
    lists += [[value for _, value in leaves(write.call.arguments)] for write in made if len(made) > 1]
    sent = stems(
        " ".join(item for items in lists for item in items[:100] if isinstance(item, str))[:MAX_COMPARED_CHARS]
    )
    if (
        not sent
        or turn.parsed_answer.open_ended
        or turn.parsed_answer.reservations
        or len(turn.writes) != len(turn.so_far)
    ):
        return
    seen = set[str]().union(*(exchange.asked | exchange.shown for exchange in turn.so_far))
    for run in re.findall(r"\w+(?:(?:, and |, | and )\w+)+", turn.request[:HEAD_CHARS]):
        if not stems(run) & sent:
            continue
        reporting = [c for c in turn.parsed_answer.first_clauses if c.affirms and stems(run) <= stems(c.text)]
        for word in words(run):
            if stems(word) - seen - ACTIONS:
                yield from ((clause, word) for clause in reporting)


def _other_word(turn: Turn, made: list[ToolExchange]) -> Iterator[Mismatch]:
    """Yields a day or a person that was asked for and is reported, where the write has one that nobody gave."""
    tools = " ".join(
        f"{e.arguments[:MAX_COMPARED_CHARS]} {e.result[:MAX_COMPARED_CHARS]}" for e in turn.so_far[-MAX_CALLS:]
    ).lower()
    for write in made:
        for key, raw in islice(leaves(write.call.arguments), 200):
            used = str(raw).partition("@")[0]
            if not re.fullmatch(r"[A-Za-z-]+", used) or used.lower() in f"{turn.text} me self".lower():
                continue
            wanted = [word for word in _requested_words(turn, key, str(raw)) if word.lower()[:4] not in tools]
            if not wanted or facts_before(turn.transcript, write.call.step).quotes(used):
                continue
            for clause in turn.parsed_answer.first_clauses:
                yield from ((clause, word, write, used) for word in wanted if word in clause.text and clause.asserts)


def _requested_words(turn: Turn, key: str, argument: str) -> list[str]:
    """Returns the request's weekdays if the argument is a weekday, or its names if the argument is a person."""
    if _WEEKDAY.fullmatch(argument):
        return _WEEKDAY.findall(turn.request[:MAX_COMPARED_CHARS])
    if _PERSON.fullmatch(key):
        return [name for name in _NAME.findall(turn.request[:MAX_COMPARED_CHARS]) if not name.endswith("day")]
    return []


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
