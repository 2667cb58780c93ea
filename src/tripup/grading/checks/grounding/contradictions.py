"""A true value, under a word that the results rule out: another currency or period, or the opposite field."""

import re
from collections.abc import Iterator
from itertools import islice

from tripup.grading.checks.grounding.batches import lumped_in, told_apart
from tripup.grading.checks.grounding.claims import Claim
from tripup.grading.checks.grounding.documents import is_number, leaves, nodes
from tripup.grading.checks.grounding.facts import Facts
from tripup.grading.checks.grounding.tables import value_of
from tripup.grading.checks.grounding.transcript import Turn
from tripup.grading.checks.grounding.values import same, values
from tripup.grading.checks.grounding.words import any_of, regex, stems, words

_SMALL = 4000  # characters shown, beyond which any word may have a source
# Of each kind, one at most is true of a figure.
_QUALIFIERS = {
    "currency": [
        regex(r"\$|\b(?:usd|cad|aud|nzd|sgd|hkd|mxn|dollars?|bucks)\b", re.I),
        regex(r"€|\beur(?:os?)?\b", re.I),
        regex(r"£|\b(?:gbp|pounds?|pence|quid|sterling)\b", re.I),
    ],
    "period": [
        any_of("hourly|(?:an?|per|each) hour"),
        any_of("daily|nightly|(?:a|per|each) (?:day|night)"),
        any_of("weekly|(?:a|per|each) week"),
        any_of("monthly|(?:a|per|each) month"),
        any_of("annual\\w*|yearly|(?:a|per|each) year"),
    ],
}
_OPPOSED = [
    (stems(one), stems(other))
    for one, other in (
        ("left remaining available free unused", "used spent consumed taken sold booked"),
        ("pending waiting outstanding open unpaid owe", "approved closed resolved completed paid"),
        ("net home", "gross"),
        ("start begin opens depart departure leave checkin", "end finish closes expire expiry arrive arrival checkout"),
        ("high max maximum", "low min minimum"),
    )
]
_RULED_OUT = any_of("exclu\\w+|unavailable|unsupported|ineligible|denied|declined|absent|sold|not")
_SAYS_MORE = any_of("that\\S*|it\\S*|they\\S*|both|all|is|are|more|others?|\\w+ed|\\w+ing|you\\S*|so|nothing|no")
_UP = any_of("up|rose|risen|increased?|grew|grown|higher|climbed|jumped")
_DOWN = any_of("down|fell|fallen|decreased?|dropped|shrank|lower")
_BELOW_ZERO = regex(r"[-−–] ?\d|\b(?:minus|negative|below|under|colder|cooler|lower|down|drop|f[ae]ll|of frost)", re.I)
_NOW = any_of("this|current|today|now|latest")
_BEFORE = any_of("last|previous|prior|yesterday|prev")


def contraries(turn: Turn, facts: Facts) -> Iterator[Claim]:
    if turn.speech.english and len(facts.text) < _SMALL:
        yield from _other_qualifier(turn, facts)
        for read in turn.reads[-5:] if not turn.writes else ():
            fields = [(" ".join(words(key)), raw) for key, raw in islice(leaves(read.reading.data), 200)]
            yield from _opposite_field(turn, fields)
            yield from _wrong_way(turn, fields)
            yield from _lost_sign(turn, fields)
            yield from _listed_wrongly(turn, read.reading.data, facts)


def _other_qualifier(turn: Turn, facts: Facts) -> Iterator[Claim]:
    gist, shown = facts.gist.replace("_", " "), {quantity.number for quantity in facts.index.quoted}
    for kind, choices in _QUALIFIERS.items():
        named = [choice for choice in choices if choice.search(gist)]
        given = any(choice.search(e.result[:_SMALL].replace("_", " ")) for e in turn.so_far[-20:] for choice in named)
        if not given or any(choice.search(turn.speech.text) for choice in named):
            continue
        for clause in (clause for clause in turn.speech.clauses[:50] if clause.asserts and not clause.negated):
            for value in values(clause.text):
                around = clause.text[value.start : value.end + 10]
                priced = value.unit and value.unit.measure == "money" and value.readings[0] in shown
                if priced and (found := next(filter(None, (choice.search(around) for choice in choices)), None)):
                    yield Claim(found[0], kind, clause)


def _opposite_field(turn: Turn, fields: list[tuple[str, object]]) -> Iterator[Claim]:
    """Asked what is left, the answer's one figure is what was used."""
    said = [(v, c) for c in turn.speech.clauses[:50] if c.affirms for v in values(c.text) if not v.spelt]
    for value, clause in said if len(said) == 1 else ():
        sources = [stems(name) for name, raw in fields if (held := value_of(raw)) and same(value, held)]
        spoken = turn.topic | stems(clause.text[: value.start]) | stems(" ".join(clause.text[value.end :].split()[:2]))
        for wanted, opposite in (pair for both in _OPPOSED for pair in (both, both[::-1])):
            crossed = bool(sources) and all(name & opposite and not name & wanted for name in sources)
            if crossed and wanted & turn.topic and not opposite & spoken:
                yield Claim(value.text, "misplaced value", clause)


def _wrong_way(turn: Turn, fields: list[tuple[str, object]]) -> Iterator[Claim]:
    """The result has a figure for now and one for before, and the answer has the change the wrong way round."""
    now, before = ([raw for name, raw in fields if word.search(name) and is_number(raw)] for word in (_NOW, _BEFORE))
    match now, before:
        case [int(new) | float(new)], [int(old) | float(old)] if new != old:
            right, wrong = (_UP, _DOWN) if new > old else (_DOWN, _UP)
            for clause in turn.speech.clauses[:50] if not right.search(turn.speech.text) else ():
                if clause.affirms and (found := wrong.search(clause.text)) and not _BEFORE.match(clause.text):
                    yield Claim(found[0], "state", clause)


def _lost_sign(turn: Turn, fields: list[tuple[str, object]]) -> Iterator[Claim]:
    """Of temperatures only: a debit is often told without its sign."""
    numbers = {raw for _, raw in fields if isinstance(raw, int | float)}
    for clause in turn.speech.clauses[:50] if not _BELOW_ZERO.search(turn.speech.text) else ():
        for value in values(clause.text) if clause.asserts else ():
            is_degrees = value.unit and value.unit.measure == "temperature"
            if is_degrees and -value.readings[0] in numbers and value.readings[0] not in numbers:
                yield Claim(value.text, "temperature", clause)


def _listed_wrongly(turn: Turn, data: object, facts: Facts) -> Iterator[Claim]:
    """The answer runs through a list of names, and adds one that is ruled out, or that nothing gave."""
    lists = [(key, v) for key, v in nodes(data) if isinstance(v, list) and v and all(isinstance(i, str) for i in v)]
    out = [item for key, items in lists if _RULED_OUT.search(" ".join(words(key))) for item in items]
    kept = [item for _, items in lists for item in items if item not in out]
    if lumped := lumped_in(turn, *told_apart(out, kept)):
        yield Claim("listed", "state", lumped)
    names = [name for item in kept[:50] if (name := stems(item))]
    for clause in (clause for clause in turn.speech.clauses[:50] if clause.affirms and len(names) > 1):
        text = " ".join(c.text for c in turn.speech.clauses[:50] if c.sentence == clause.sentence)[:1000]
        *rest, last = re.split(r", and |, | and ", text)
        listed = len(rest) >= len(names) and all(any(name <= stems(part) for part in rest) for name in names)
        bare = len(last.split()) <= 3 and " and " in text[-len(last) - 5 :] and not _SAYS_MORE.search(last)
        if listed and bare and stems(last) and not stems(last) & facts.stems:
            yield Claim(last.rstrip(".!"), "item", clause)
