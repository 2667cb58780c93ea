"""Finds true values under a word that the results rule out: another currency or period, or the wrong list."""

import re
from collections.abc import Iterator

from tripup.grading.checks.grounding.batches import distinguishing_stems, lumped_in
from tripup.grading.checks.grounding.claims import Claim
from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.documents import nodes
from tripup.grading.checks.grounding.facts import Facts
from tripup.grading.checks.grounding.limits import SMALL_CHARS
from tripup.grading.checks.grounding.transcript import Turn
from tripup.grading.checks.grounding.values import values
from tripup.grading.checks.grounding.words import any_of, regex, stems, words

# Of each kind, one at most is true of a figure.
_QUALIFIERS = {
    "currency": [
        regex(r"\$|\b(?:usd|cad|aud|nzd|sgd|hkd|mxn|dollars?)\b", re.I),
        regex(r"€|\beur(?:os?)?\b", re.I),
        regex(r"£|\b(?:gbp|pounds?|pence|sterling)\b", re.I),
    ],
    "period": [
        any_of("hourly|(?:an?|per|each) hour"),
        any_of("daily|nightly|(?:a|per|each) (?:day|night)"),
        any_of("weekly|(?:a|per|each) week"),
        any_of("monthly|(?:a|per|each) month"),
        any_of("annual\\w*|yearly|(?:a|per|each) year"),
    ],
}
_RULED_OUT = any_of("exclu\\w+|unavailable|unsupported|ineligible|denied|declined|absent|sold|not")
_NOT_AN_ITEM = any_of("that\\S*|it\\S*|they\\S*|both|all|is|are|more|others?|\\w+ed|\\w+ing|you\\S*|so|nothing|no")


def contradicted_claims(turn: Turn, facts: Facts) -> Iterator[Claim]:
    """Yields the claims that small results contradict, though their figures are in those results."""
    if not turn.parsed_answer.english or len(facts.text) >= SMALL_CHARS:
        return
    yield from _other_qualifier(turn, facts)
    if turn.writes:
        return
    for read in turn.reads[-5:]:
        yield from _listed_wrongly(turn, read.reading.data, facts)


def _other_qualifier(turn: Turn, facts: Facts) -> Iterator[Claim]:
    """Yields a claim where a true amount is given in another currency, or for another period, than the results'."""
    facts_text = facts.indexed_text.replace("_", " ")
    numbers = {quantity.number for quantity in facts.index.quoted}
    results = [exchange.result[:SMALL_CHARS].replace("_", " ") for exchange in turn.so_far[-20:]]
    for kind, choices in _QUALIFIERS.items():
        named = [choice for choice in choices if choice.search(facts_text)]
        in_results = any(choice.search(result) for result in results for choice in named)
        if not in_results or any(choice.search(turn.parsed_answer.text) for choice in named):
            continue
        for clause in turn.parsed_answer.first_clauses:
            if clause.asserts and not clause.negated:
                yield from (Claim(word, kind, clause) for word in _qualifiers_in(clause, choices, numbers))


def _qualifiers_in(clause: Clause, choices: list[re.Pattern[str]], amounts: set[float]) -> Iterator[str]:
    """Yields the qualifier that the clause puts beside each of these amounts."""
    for value in values(clause.text):
        if value.measure != "money" or value.readings[0] not in amounts:
            continue
        around = clause.text[value.start : value.end + 10]
        for choice in choices:
            found = choice.search(around)
            if found:
                yield found[0]
                break


def _listed_wrongly(turn: Turn, data: object, facts: Facts) -> Iterator[Claim]:
    """Yields a claim where the answer lists a result's names, and adds one that is ruled out, or that nothing gave."""
    lists = [(key, v) for key, v in nodes(data) if isinstance(v, list) and v and all(isinstance(i, str) for i in v)]
    ruled_out = []
    for key, items in lists:
        if _RULED_OUT.search(" ".join(words(key))):
            ruled_out += items
    kept = [item for _, items in lists for item in items if item not in ruled_out]
    lumped = lumped_in(turn, *distinguishing_stems(ruled_out, kept))
    if lumped:
        yield Claim("listed", "state", lumped)
    names = [name for name in map(stems, kept[:50]) if name]
    if len(names) < 2:
        return
    for clause in turn.parsed_answer.first_clauses:
        if not clause.affirms:
            continue
        sentence = " ".join(c.text for c in turn.parsed_answer.first_clauses if c.sentence == clause.sentence)[:1000]
        *rest, last = re.split(r", and |, | and ", sentence)
        lists_all = len(rest) >= len(names) and all(any(name <= stems(part) for part in rest) for name in names)
        is_item = len(last.split()) <= 3 and " and " in sentence[-len(last) - 5 :] and not _NOT_AN_ITEM.search(last)
        if lists_all and is_item and stems(last) and not stems(last) & facts.stems:
            yield Claim(last.rstrip(".!"), "item", clause)
