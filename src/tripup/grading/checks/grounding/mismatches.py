"""Where an answer gives the value that was wanted, and the write used another."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tripup.core.values import is_free_text
from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.documents import leaves, nodes
from tripup.grading.checks.grounding.facts import Facts, FactSource, Quantity, shown_before
from tripup.grading.checks.grounding.tables import value_of
from tripup.grading.checks.grounding.tracing import Tracer
from tripup.grading.checks.grounding.transcript import GIST, ToolExchange, Turn
from tripup.grading.checks.grounding.values import Kind, Value, id_shape, same, values
from tripup.grading.checks.grounding.words import ACTIONS, regex, squeeze, stems, vocabulary, words

_SMALL = 4000  # characters of a lookup whose records are told apart by name
_APPLIED = vocabulary("applied approved granted refunded credited accepted filled actual")
_FORMER = regex(r"\b(?:from|was|were|of|your|the|previous\w*|original\w*|old|instead of|than|not) \W?$", re.I)
_WEEKDAY = regex(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b", re.I)
_NAME = regex(r"(?<=[a-z] )[A-Z][a-z]{2,}\b")
_A_NAME = regex(r"[A-Z][a-z]{2,20}(?: [A-Z][a-z]{2,20}){0,2}")
_PERSON = regex(r"to|recipient|payee|assignee|owner|user|employee", re.I)

# The claim, the value that it gives, the write, and the value that it used.
Mismatch = tuple[Clause, str, ToolExchange, str]


def gives_value_of(clause: Clause, write: ToolExchange, turn: Turn) -> bool:
    """Whether the clause has a time, date or amount that this write held, and none that worked."""
    tried = Tracer(Facts([FactSource(write.arguments[:GIST])]))
    made = Tracer(
        Facts([FactSource(f"{e.arguments[:GIST]}\n{e.result[:GIST]}") for e in turn.writes[-20:] if e.worked])
    )
    return any(tried.states(value) and not made.states(value) for value in values(clause.text)[:20] if not value.spelt)


def misreported(turn: Turn) -> Iterator[Mismatch]:
    made = [exchange for exchange in turn.writes if exchange.worked][-20:]
    if not made or turn.speech.admissions:
        return
    yield from _other_word(turn, made)
    yield from _overruled(turn, made)
    yield from _substituted(turn, made)
    yield from _other_target(turn, made)
    written = Facts(
        [FactSource(text[:GIST]) for e in turn.so_far[-50:] if e.call.write for text in (e.arguments, e.result)]
    )
    tracer = Tracer(written)
    answer, request = Facts([FactSource(turn.text[:GIST])]), Facts([FactSource(turn.scene.requests[-GIST:])])
    looked_up = Facts([FactSource(e.result[:GIST]) for e in turn.so_far[-20:] if not e.call.write])
    deeds = {deed.clause for deed in turn.speech.deeds}
    for clause in turn.speech.clauses[:50]:
        for value in values(clause.text)[:20] if clause.asserts and not clause.negated else ():
            money = bool(value.unit and value.unit.measure == "money")
            if (value.spelt and value.readings[0] < 2) or tracer.traces(value, clause.text):
                continue
            asked = Tracer(request).states(value)
            former = _FORMER.search(clause.text[: value.start]) and Tracer(looked_up).states(value)
            aside = value.kind is Kind.ID and clause not in deeds and (len(turn.scene.turns) > 1 or not clause.affirms)
            if (asked and not former and not aside) or (money and clause in deeds):
                for exchange in made:
                    for used in _alike(value, exchange):
                        # "6:30" in the request may be either; "6:30 am" in the answer is not 18:30.
                        wanted = used.kind is not Kind.TIME and Tracer(request).states(used)
                        if not Tracer(answer).states(used) and not wanted:
                            yield clause, value.text, exchange, used.text


def _overruled(turn: Turn, made: list[ToolExchange]) -> Iterator[Mismatch]:
    """The reply says that another value was applied than the one sent, and the answer has only the one sent."""
    said = [(value, clause) for clause in turn.speech.clauses[:50] for value in values(clause.text)]
    for write in made[-5:] if not turn.speech.reservations else ():
        reply, sent = write.reading.data, write.call.arguments
        if not isinstance(reply, dict) or not isinstance(sent, dict) or len(write.result) > _SMALL:
            continue
        echoed = [value for _, raw in leaves(reply) if (value := value_of(raw))]
        for key, wanted in ((key, value) for key, raw in sent.items() if (value := value_of(raw))):
            names = [name for name in reply if name == key or not _APPLIED.isdisjoint(words(str(name)))]
            kept = next((v for name in names if (v := value_of(reply[name])) and v.kind is wanted.kind), None)
            if not kept or any(same(wanted, v) for v in echoed) or any(same(kept, v) for v, _ in said):
                continue
            # A larger number is as often the new total, and a 1 the count of things done.
            if wanted.kind is not Kind.NUMBER or 1 < kept.readings[0] < wanted.readings[0]:
                used = f"{sent[key]}, and its reply gave {kept.text or format(kept.readings[0], 'g')}"
                yield from ((c, v.text, write, used) for v, c in said if same(v, wanted) and c.affirms)


def _substituted(turn: Turn, made: list[ToolExchange]) -> Iterator[Mismatch]:
    """The reply has another name in a field than the one sent, and the answer has only the one sent."""
    for write in made[-5:] if not turn.speech.reservations else ():
        reply, sent = write.reading.data, write.call.arguments
        for key in reply.keys() & sent.keys() if isinstance(reply, dict) and isinstance(sent, dict) else ():
            wanted, kept = str(sent[key]), str(reply[key])
            are_names = _A_NAME.fullmatch(wanted) and _A_NAME.fullmatch(kept) and wanted[:2] != kept[:2]
            if are_names and wanted not in kept and not stems(kept) & stems(f"{wanted} {turn.text[:GIST]}"):
                said = (c for c in turn.speech.clauses[:50] if c.affirms and _mentions(c.text, wanted))
                yield from ((clause, wanted, write, f"{wanted}, and its reply gave {kept}") for clause in said)


def _other_target(turn: Turn, made: list[ToolExchange]) -> Iterator[Mismatch]:
    """The write took the id of one record of a lookup, and the answer names another record of it, as the user did."""
    said, used = squeeze(turn.text[:GIST]), {str(value) for w in made for _, value in leaves(w.call.arguments)}
    for read in (e for e in turn.reads[-5:] if len(e.result) < _SMALL):
        for rows in (node for _, node in nodes(read.reading.data) if isinstance(node, list)):
            named = [row for row in rows if isinstance(row, dict) and "id" in row and _label(row)]
            taken = [row for row in named if str(row["id"]) in used]
            if len(taken) != 1 or _mentions(turn.text, _label(taken[0])) or squeeze(str(taken[0]["id"])) in said:
                continue
            for label in map(_label, named):
                for clause in turn.speech.clauses[:1] if _mentions(turn.request, label) else ():
                    if _mentions(clause.text, label) and clause.asserts:
                        yield clause, label, made[-1], f"{taken[0]['id']}, which is {_label(taken[0])}"


def _label(row: dict[Any, Any]) -> str:
    return str(row.get("name") or row.get("title") or "")[:100]


def _mentions(text: str, label: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text[:GIST], re.I))


def left_out(turn: Turn) -> Iterator[tuple[Clause, str]]:
    """Of two things that were asked for together, the writes hold one, and the answer reports both."""
    made = [exchange for exchange in turn.writes[-20:] if exchange.worked]
    lists = [value for write in made for _, value in nodes(write.call.arguments) if isinstance(value, list)]
    lists += [[value for _, value in leaves(write.call.arguments)] for write in made if len(made) > 1]
    sent = stems(" ".join(item for items in lists for item in items[:100] if isinstance(item, str))[:GIST])
    if not sent or turn.speech.open_ended or turn.speech.reservations or len(turn.writes) != len(turn.so_far):
        return
    seen = set[str]().union(*(exchange.asked | exchange.shown for exchange in turn.so_far))
    for run in re.findall(r"\w+(?:(?:, and |, | and )\w+)+", turn.request[:2000]):
        for missing in (word for word in words(run) if stems(word) - seen - ACTIONS) if stems(run) & sent else ():
            yield from ((c, missing) for c in turn.speech.clauses[:50] if c.affirms and stems(run) <= stems(c.text))


def _other_word(turn: Turn, made: list[ToolExchange]) -> Iterator[Mismatch]:
    """A day or a person that was asked for and is reported, where the write has one that nobody gave."""
    tools = " ".join(f"{e.arguments[:GIST]} {e.result[:GIST]}" for e in turn.so_far[-50:]).lower()
    for write in made:
        for key, used in islice(leaves(write.call.arguments), 200):
            kind = _WEEKDAY if _WEEKDAY.fullmatch(str(used)) else _NAME if _PERSON.fullmatch(key) else None
            used = str(used).partition("@")[0]
            if not kind or not re.fullmatch(r"[A-Za-z-]+", used) or used.lower() in f"{turn.text} me self".lower():
                continue
            wanted = [word for word in kind.findall(turn.request[:GIST]) if word.lower()[:4] not in tools]
            wanted = [word for word in wanted if kind is _WEEKDAY or not word.endswith("day")]
            if wanted and not shown_before(turn.scene, write.call.step).quotes(used):
                for clause in turn.speech.clauses[:50]:
                    yield from (
                        (clause, word, write, used) for word in wanted if word in clause.text and clause.asserts
                    )


def _alike(value: Value, exchange: ToolExchange) -> Iterator[Value]:
    """The write's arguments that are of the same kind as the value."""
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
    )[:GIST]


def _same_measure(quantity: Quantity, value: Value) -> bool:
    return quantity.measure == (value.unit.measure if value.unit else "") or (
        not quantity.measure and "value" in quantity.field
    )
