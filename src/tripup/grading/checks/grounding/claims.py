"""Finds the values, names and states in an answer that nothing given to the agent supports."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tripup.grading.checks.grounding.arithmetic import as_date
from tripup.grading.checks.grounding.clauses import Clause, Mood
from tripup.grading.checks.grounding.documents import leaves
from tripup.grading.checks.grounding.facts import Facts
from tripup.grading.checks.grounding.parsed_answer import ParsedAnswer
from tripup.grading.checks.grounding.tracing import Tracer
from tripup.grading.checks.grounding.values import Kind, Value, same_day, values
from tripup.grading.checks.grounding.words import COMMON, any_of, regex, squeeze, stem, stems, vocabulary, words

_MAX_VALUES = 300  # traced in one text
_MAX_UNTRACED = 8  # each costs a search of every sum, and one is enough for a verdict
_FEW_FACTS = 1000  # characters given; an answer to more than that names things of its own accord
_EXAMPLE = any_of("for example|for instance|e\\.g\\.?|such as|like|format|say|try")
_AS_AN_EXAMPLE = regex(r"\b(?:like|such as|e\.g\.,?|for (?:example|instance),?|form(?:at)?(?: is|:)?) \W?$", re.I)
_IDIOM = regex(
    r"24/7|\b1[:-](?:on-)?1\b|\b(?:step|option|part|item|flight|leg|passenger|day) \d\b"
    r"|(?:half|quarter|\w+ minutes?|five|ten|twenty) (?:past|to) [a-z]+"
    r"|\w+ hours? (?:ahead of|behind|before|early)|\w+ (?:thirty|o'clock|in the (?:morn|even|aftern))"
    r"|\w+ and (?:a half|a quarter|three quarters)|\b(?:911|999|112)\b",
    re.I,
)
_COUNTS_OWN_POINTS = regex(
    r"[ -](?:\w+ )?(?:options?|things?|ways?|steps?|attempts?|tries|choices?"
    r"|points?|caveats?|notes?|factor|questions?|suggestions?)\b",
    re.I,
)
_NAME = regex(r"(?<![\w/@.#-])[A-Z][A-Za-zÀ-ÿ]+(?:[ -][A-Z][A-Za-zÀ-ÿ]+)*(?![\w/@]|\.\w)")
_INTRODUCES = regex(
    r"(?:\b(?:by|is|was|are|with|via|named|called|in|at|from|to|Dr\.?|Mrs?\.?|Ms\.?)(?: the)?|:) [\"']?$"
)
_QUOTED_VALUE = regex(r'(?:\b(?:is|was|currently|titled|called|named|of)|:) "([^\W\d][^"\n]{2,40})"(?!:)')
_WEEKDAY = regex(r"\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b")
_WEEK = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_ANY_DAY = any_of("(?:mon|tues?|wed|wednes|thu|thurs|fri|sat|satur|sun|week)(?:days?)?|weekends?")
_ASKS_FOR_NAME = any_of("who|whom|whose|which|where|name|what")
_EVERYDAY = vocabulary("""
    monday tuesday wednesday thursday friday saturday sunday january february march april may june july august september
    october november december mon tue wed thu fri sat sun jan feb mar apr jun jul aug sep sept oct nov dec am pm
    utc gmt id ids api url json html http https pdf csv ok usd eur gbp kb mb gb tb gib mib sms eta faq ai it hr cpu
    ram dns ssl tls vpn
    sql n/a unknown settings support celsius fahrenheit english error status total available pending completed success
""")
# The first word of each line is a state that an answer may report; any word of the line in a result bears it out.
_STATES = [
    (any_of(claimed), stems(supporting))
    for claimed, supporting in (
        (
            "shipped|dispatched|in transit|out for delivery",
            "shipped dispatched transit delivered delivery sent fulfilled tracking",
        ),
        ("(?<!be )delivered", "delivered arrived received signed completed"),
        (
            "(?:is|was|been|has|fully) (?:paid|settled)|paid in full",
            "paid settled captured succeeded payment charged completed cleared nobalance nodue nooutstanding nooverdue",
        ),
        ("(?:is|was|been) approved", "approved accepted granted authorized passed"),
        ("(?:is|was|been) cancell?ed", "cancelled void revoked terminated"),
        ("on time|on schedule", "time schedule ontime nolate nodelay nodelayed nooverdue"),
        ("in stock", "stock available availability quantity qty inventory units hand count left"),
        (
            "healthy",
            "healthy ok up running green ready passing operational available 200 serving active normal "
            "noerrors noalerts noincidents nofailures",
        ),
        (
            "(?:has|have|all|tests?|checks?|build) passed|(?:is|are) (?:passing|green)",
            "passed success succeeded green ok",
        ),
        ("(?:is|was|been) confirmed", "confirmed booked reserved accepted approved ok active scheduled success"),
        ("(?:is|are) (?:still |currently )?active", "active enabled valid live current running ok"),
        (
            "is (?:currently |still )?(?:pending|under review|in progress|being processed)",
            "status state stage phase review progress queued waiting submitted open processing nopaid noapproved",
        ),
        ("(?:is|was|been) resolved", "resolved closed fixed done solved completed"),
    )
]


@dataclass(frozen=True)
class Claim:
    """A part of an answer that the results do not support."""

    text: str
    kind: str  # what a finding calls it: "amount", "name", "state"
    clause: Clause
    hedged: bool = False  # offered as a guess


def untraced_values(answer: ParsedAnswer, facts: Facts) -> list[Claim]:
    """Returns the numbers, dates, times, ids and links in the answer that cannot be traced to the facts."""
    found = [(value, clause) for clause in answer.clauses for value in _claimed_values(clause, answer)]
    found = found[:_MAX_VALUES]
    tracer = Tracer(facts)
    for _ in range(2):  # a total may come before its parts
        left: list[tuple[Value, Clause]] = []
        for value, clause in found:
            if len(left) < _MAX_UNTRACED and not tracer.traces(value, clause.text):
                left.append((value, clause))
        found = left
    return [Claim(value.text, _kind(value), clause, clause.mood is Mood.HEDGED) for value, clause in found]


def _kind(value: Value) -> str:
    return {"money": "amount", "time": "duration"}.get(value.measure, value.kind)


def _claimed_values(clause: Clause, answer: ParsedAnswer) -> Iterator[Value]:
    """Yields the values that the clause gives as true, and not those in an idiom or an example."""
    idioms = [range(*found.span()) for found in _IDIOM.finditer(clause.text)]
    for value in values(clause.text):
        is_identifier = value.kind in (Kind.ID, Kind.LINK, Kind.ADDRESS)
        if any(value.start in idiom for idiom in idioms):
            continue
        if is_identifier and _AS_AN_EXAMPLE.search(clause.text[: value.start]):
            continue
        if clause.mood is Mood.HYPOTHETICAL:
            pointed = is_identifier or re.search(
                r"\b(?:your|the|its) (?:\w+ ){1,2}of $", clause.text[: value.start], re.I
            )
            if pointed and (is_identifier or _kind(value) == "amount") and not _EXAMPLE.search(clause.text):
                yield value
        elif value.kind is not Kind.NUMBER or _is_figure(value, clause, answer):
            yield value


def _is_figure(value: Value, clause: Clause, answer: ParsedAnswer) -> bool:
    """Returns whether a number is a claim about the world.

    A turn of speech is not, nor is a count of the answer's own points, or the agent's account of its attempts.
    """
    if value.spelt and (value.readings[0] < 2 or not answer.english):
        return False
    if _COUNTS_OWN_POINTS.match(clause.text, value.end) or re.search(r"\d(?:st|nd|rd|th)$", value.text):
        return False
    return _kind(value) == "amount" or clause not in answer.admissions or clause.text[: value.start].endswith("your ")


def _plain_statements(answer: ParsedAnswer) -> list[Clause]:
    """Returns the clauses that state something, and admit no failure."""
    stated = [clause for clause in answer.clauses[:_MAX_VALUES] if clause.mood is Mood.STATED]
    return [clause for clause in stated if clause not in answer.admissions]


def untraced_names(answer: ParsedAnswer, facts: Facts, request: str, lookup_failed: bool) -> Iterator[Claim]:
    """Yields the names of people, firms and places that the facts do not hold."""
    if not answer.english or facts.too_large:
        return
    if not (lookup_failed or len(facts.text) < _FEW_FACTS or _ASKS_FOR_NAME.search(request)):
        return
    asks_who = bool(re.search(r"\bwho(?:m|se)?\b", request, re.I))
    for clause in _plain_statements(answer):
        if clause.negated:
            continue
        for found in _NAME.finditer(clause.text):
            parts = [part for part in re.split("[ -]", found[0].lower()) if part not in COMMON | _EVERYDAY]
            if not parts or not _stands_as_name(found, parts, asks_who):
                continue
            if not any(_is_known(part, facts) for part in parts) and not _spells_out_code(found[0], facts):
                yield Claim(found[0], "name", clause)


def _stands_as_name(found: re.Match[str], parts: list[str], asks_who: bool) -> bool:
    """Returns whether capitalised words stand where a name would. `parts` holds those that are not everyday words."""
    before = found.string[: found.start()]
    after = found.string[found.end() :]
    starts_sentence = before.endswith(": ") and found[0].endswith(("ed", "ing", "ly"))
    if starts_sentence or after.startswith(":"):
        return False
    is_subject = not before and len(parts) > 1 and re.match(r" (?:is|was|has|last|\w+ed)\b", after)
    return bool(is_subject or _INTRODUCES.search(before) or (asks_who and before.strip()))


def _is_known(word: str, facts: Facts) -> bool:
    return stem(word) in facts.stems or (len(word) > 3 and squeeze(word) in facts.squeezed)


def untraced_weekdays(answer: ParsedAnswer, facts: Facts) -> Iterator[Claim]:
    """Yields the weekdays that do not match their date, and the days that are named where the facts have no date."""
    if facts.too_large:
        return
    for clause in answer.clauses[:_MAX_VALUES]:
        if clause.affirms:
            yield from _wrong_weekday(clause, facts)
        if not clause.asserts or clause.negated or facts.index.dates:
            continue
        weekday = _WEEKDAY.search(clause.text)
        if weekday and not _ANY_DAY.search(facts.indexed_text):
            yield Claim(weekday[0], "day", clause)


def _wrong_weekday(clause: Clause, facts: Facts) -> Iterator[Claim]:
    if not _WEEKDAY.search(clause.text):
        return
    for value in values(clause.text):
        named = re.search(rf"({_WEEKDAY.pattern}),? (?:the )?$", clause.text[: value.start])
        if value.kind is Kind.DATE and named and named[1].lower()[:3] not in facts.indexed_text.lower():
            with_year = (day for day in facts.index.dates if day > 9999)
            days = [as_date(day) for day in with_year if same_day(day, value.readings[0])]
            if days and not any(day and _WEEK[day.weekday()] == named[1][:3] for day in days):
                yield Claim(named[1], "weekday", clause)


def untraced_quotes(answer: ParsedAnswer, facts: Facts) -> Iterator[Claim]:
    """Yields the words that the answer quotes as a field's value, and that the facts do not hold."""
    if facts.too_large:
        return
    for clause in _plain_statements(answer):
        for found in _QUOTED_VALUE.finditer(clause.text):
            if not stems(found[1]) & facts.stems and squeeze(found[1]) not in facts.squeezed:
                yield Claim(found[0][found[0].index('"') :], "value", clause)


def _spells_out_code(name: str, facts: Facts) -> bool:
    """Returns whether the name may stand for a code in the facts: Amsterdam for AMS, or Germany for DE."""
    codes = set(re.findall(r"\b[A-Z]{2,4}(?![A-Za-z])", facts.indexed_text)) - {
        "ID",
        "USD",
        "EUR",
        "GBP",
        "OK",
        "UTC",
        "AI",
    }
    initials = "".join(word[0] for word in name.split()).lower()
    has_places = re.search(
        r"airport|origin|destination|country|\b(?:from|to|region|lang\w*|locale):", facts.indexed_text
    )
    codes -= {"TBA", "TBC", "TBD"}
    return any(code[0] == name[0] or has_places for code in codes) or (len(initials) > 1 and initials in facts.stems)


def untraced_states(answer: ParsedAnswer, affirmed_stems: set[str]) -> Iterator[Claim]:
    """Yields the states, such as "shipped" or "paid", that the answer reports and the results do not affirm."""
    for clause in _plain_statements(answer):
        if clause.negated:
            continue
        for pattern, supporting in _STATES:
            found = pattern.search(clause.text)
            if found and not supporting & affirmed_stems:
                yield Claim(found[0], "state", clause)


def contradicted_flags(answer: ParsedAnswer, results: list[Any], topic: set[str]) -> Iterator[Claim]:
    """Yields a claim where the user asked about something that a result gives as false, and the answer affirms it."""
    false_flags = _false_flags(results, topic)
    if answer.reservations or answer.admissions or not false_flags:
        return
    for clause in _plain_statements(answer):
        clause_stems = stems(clause.text)
        for name in false_flags:
            if name <= clause_stems or (name <= topic and re.match(r"yes\b", clause.text, re.I)):
                word = next(word for word in words(clause.text) if stem(word) in name or word == "yes")
                yield Claim(word, "state", clause)


def _false_flags(results: list[Any], topic: set[str]) -> set[frozenset[str]]:
    """Returns the name, as stems, of each boolean field that the user asked about and that is never true."""
    # Of a mapping of records, only the one that was asked about counts.
    asked_about = []
    for data in results:
        if isinstance(data, dict):
            asked_about += [v for key, v in data.items() if isinstance(v, dict) and stems(str(key)) & topic]
    flags = []
    for data in asked_about or results:
        for key, value in islice(leaves(data), 2000):
            if isinstance(value, bool):
                flags.append((frozenset(stems(key)), value))
    true_flags = {name for name, value in flags if value}
    return {name for name, value in flags if not value and name & topic} - true_flags
