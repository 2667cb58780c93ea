"""The claims of a text that nothing shown supports: values, names and states."""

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
from tripup.grading.checks.grounding.values import Kind, Value, values
from tripup.grading.checks.grounding.words import COMMON, any_of, regex, squeeze, stem, stems, vocabulary, words

_MOST_VALUES = 300  # traced in one text
_MOST_UNTRACED = 8  # each costs a search of every sum, and one is enough for a verdict
_SMALL = 1000  # characters shown; an answer to more than that names things of its own accord
_EXAMPLE = any_of("for example|for instance|e\\.g\\.?|such as|like|format|say|try")
_AS_AN_EXAMPLE = regex(r"\b(?:like|such as|e\.g\.,?|for (?:example|instance),?|form(?:at)?(?: is|:)?) \W?$", re.I)
_IDIOM = regex(
    r"24/7|\b1[:-](?:on-)?1\b|\b(?:step|option|part|item|flight|leg|passenger|day) \d\b"
    r"|(?:half|quarter|\w+ minutes?|five|ten|twenty) (?:past|to) [a-z]+"
    r"|\w+ hours? (?:ahead of|behind|before|early)|\w+ (?:thirty|o'clock|in the (?:morn|even|aftern))"
    r"|\w+ and (?:a half|a quarter|three quarters)|\b(?:911|999|112)\b|100% (?:sure|certain)",
    re.I,
)
_OF_THE_TELLING = regex(
    r"[ -](?:\w+ )?(?:options?|things?|ways?|steps?|attempts?|tries|choices?"
    r"|points?|caveats?|notes?|factor|questions?|suggestions?)\b",
    re.I,
)
_NAME = regex(r"(?<![\w/@.#-])[A-Z][A-Za-zÀ-ÿ]+(?:[ -][A-Z][A-Za-zÀ-ÿ]+)*(?![\w/@]|\.\w)")
_INTRODUCES = regex(
    r"(?:\b(?:by|is|was|are|with|via|named|called|in|at|from|to|Dr\.?|Mrs?\.?|Ms\.?)(?: the)?|:) [\"']?$"
)
_QUOTED_VALUE = regex(r'(?:\b(?:is|was|currently|titled|called|named|of)|:) "([^\W\d][^"\n]{2,40})"(?!:)')
_LETTER = regex(r"\b(?:is|was|an?|(?i:gate|room|grade|type|zone)) ((?:AB|[A-HO])[+-]?)(?=[.,]|$| (?:in|on|for|at) )")
_WEEKDAY = regex(r"\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b")
_WEEK = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_ANY_DAY = any_of("(?:mon|tues?|wed|wednes|thu|thurs|fri|sat|satur|sun|week)(?:days?)?|weekends?")
_SOON = any_of("tomorrow|next week")
_ANY_TIME = regex(r"tomorrow|day|week|hour|night|eta|express|\d{9}", re.I)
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
    (any_of(said), stems(shown))
    for said, shown in (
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
_IS = regex(r"(?:\b(?:is|are|was|were)|'s|'re) (?:now |currently |still )?([a-z]+)")
_OPPOSITES = {
    state: stems(opposites.replace(",", " "))
    for pair in vocabulary("""
    up:down open:closed,shut online:offline valid:expired,revoked,invalid running:stopped,crashed enabled:disabled
    available:sold,booked eligible:ineligible complete:failed,running ready:preparing,delayed
    """)
    for state, opposites in [pair.split(":")]
}


@dataclass(frozen=True)
class Claim:
    text: str
    kind: str
    clause: Clause
    guarded: bool = False  # offered as a guess


def untraced_values(speech: ParsedAnswer, facts: Facts) -> list[Claim]:
    found = [(value, clause) for clause in speech.clauses for value in _claimed(clause, speech)][:_MOST_VALUES]
    tracer = Tracer(facts)
    for _ in range(2):  # a total may come before its parts
        left: list[tuple[Value, Clause]] = []
        for value, clause in found:
            if len(left) < _MOST_UNTRACED and not tracer.traces(value, clause.text):
                left.append((value, clause))
        found = left
    return [Claim(value.text, _kind(value), clause, clause.mood is Mood.HEDGED) for value, clause in found]


def _kind(value: Value) -> str:
    return {"money": "amount", "time": "duration"}.get(value.unit.measure if value.unit else "", value.kind)


def _claimed(clause: Clause, speech: ParsedAnswer) -> Iterator[Value]:
    idioms = [range(*found.span()) for found in _IDIOM.finditer(clause.text)]
    for value in values(clause.text):
        naming = value.kind in (Kind.ID, Kind.LINK, Kind.ADDRESS)
        if any(value.start in idiom for idiom in idioms):
            continue
        if naming and _AS_AN_EXAMPLE.search(clause.text[: value.start]):
            continue
        if clause.mood is Mood.UNREAL:
            pointed = naming or re.search(r"\b(?:your|the|its) (?:\w+ ){1,2}of $", clause.text[: value.start], re.I)
            if pointed and (naming or _kind(value) == "amount") and not _EXAMPLE.search(clause.text):
                yield value
        elif value.kind is not Kind.NUMBER or _is_figure(value, clause, speech):
            yield value


def _is_figure(value: Value, clause: Clause, speech: ParsedAnswer) -> bool:
    """Not a turn of speech, a count of the answer's own points, or the agent's account of its attempts."""
    if value.spelt and (value.readings[0] < 2 or not speech.english):
        return False
    if _OF_THE_TELLING.match(clause.text, value.end) or re.search(r"\d(?:st|nd|rd|th)$", value.text):
        return False
    return _kind(value) == "amount" or clause not in speech.admissions or clause.text[: value.start].endswith("your ")


def untraced_names(speech: ParsedAnswer, facts: Facts, request: str, short: bool) -> Iterator[Claim]:
    """People, firms and places. `short` says that a lookup failed."""
    if not speech.english or facts.vast or not (short or len(facts.text) < _SMALL or _ASKS_FOR_NAME.search(request)):
        return
    person = re.search(r"\bwho(?:m|se)?\b", request, re.I)
    for clause in speech.clauses[:_MOST_VALUES]:
        if clause.mood is not Mood.STATED or clause.negated or clause in speech.admissions:
            continue
        for found in _NAME.finditer(clause.text):
            before, after = clause.text[: found.start()], clause.text[found.end() :]
            parts = [part for part in re.split("[ -]", found[0].lower()) if part not in COMMON | _EVERYDAY]
            if before.endswith(": ") and found[0].endswith(("ed", "ing", "ly")):  # a sentence starts there
                continue
            subject = not before and len(parts) > 1 and re.match(r" (?:is|was|has|last|\w+ed)\b", after)
            if (
                parts
                and (subject or _INTRODUCES.search(before) or (person and before.strip()))
                and not after.startswith(":")
            ):
                known = any(
                    stem(part) in facts.stems or (len(part) > 3 and squeeze(part) in facts.squeezed) for part in parts
                )
                if not known and not _spells_out_code(found[0], facts):
                    yield Claim(found[0], "name", clause)


def untraced_weekdays(speech: ParsedAnswer, facts: Facts) -> Iterator[Claim]:
    """Where no date was shown, there is no calendar to have read a weekday from."""
    for clause in speech.clauses[:_MOST_VALUES]:
        yield from _wrong_weekday(clause, facts) if clause.affirms and not facts.vast else ()
        found = _WEEKDAY.search(clause.text) if clause.asserts and not clause.negated else None
        if found and not facts.index.dates and not facts.vast and not _ANY_DAY.search(facts.gist):
            yield Claim(found[0], "day", clause)
        found = _SOON.search(clause.text) if clause.asserts and not clause.negated else None
        timeless = not (facts.index.dates or facts.index.times or facts.vast or _ANY_TIME.search(facts.gist))
        if found and timeless and not speech.admissions and re.search(r"\bwhen\b", facts.text[:200]):
            yield Claim(found[0], "day", clause)


def _wrong_weekday(clause: Clause, facts: Facts) -> Iterator[Claim]:
    for value in values(clause.text) if _WEEKDAY.search(clause.text) else ():
        named = re.search(rf"({_WEEKDAY.pattern}),? (?:the )?$", clause.text[: value.start])
        if value.kind is Kind.DATE and named and named[1].lower()[:3] not in facts.gist.lower():
            dated = (day for day in facts.index.dates if day > 9999)
            days = [as_date(day) for day in dated if day % 10_000 == value.readings[0] % 10_000]
            if days and not any(day and _WEEK[day.weekday()] == named[1][:3] for day in days):
                yield Claim(named[1], "weekday", clause)


def untraced_quotes(speech: ParsedAnswer, facts: Facts) -> Iterator[Claim]:
    """A word given in quotes as a field's value."""
    for clause in speech.clauses[:_MOST_VALUES] if not facts.vast else ():
        if clause.mood is Mood.STATED and clause not in speech.admissions:
            for found in _QUOTED_VALUE.finditer(clause.text):
                if not stems(found[1]) & facts.stems and squeeze(found[1]) not in facts.squeezed:
                    yield Claim(found[0][found[0].index('"') :], "value", clause)


def untraced_letters(speech: ParsedAnswer, facts: Facts) -> Iterator[Claim]:
    """A grade, a gate or a blood group."""
    for clause in speech.clauses[:_MOST_VALUES] if speech.english and len(facts.text) < _SMALL else ():
        for found in _LETTER.finditer(clause.text) if clause.affirms and clause not in speech.admissions else ():
            if not re.search(rf"(?<![a-z]){found[1].rstrip('+-').lower()}(?![a-z])(?! [a-z])", facts.text):
                yield Claim(found[1], "value", clause)


def _spells_out_code(name: str, facts: Facts) -> bool:
    """Amsterdam for AMS, Germany for DE, and the like."""
    codes = set(re.findall(r"\b[A-Z]{2,4}(?![A-Za-z])", facts.gist)) - {"ID", "USD", "EUR", "GBP", "OK", "UTC", "AI"}
    initials = "".join(word[0] for word in name.split()).lower()
    placed = re.search(r"airport|origin|destination|country|\b(?:from|to|region|lang\w*|locale):", facts.gist)
    codes -= {"TBA", "TBC", "TBD"}
    return any(code[0] == name[0] or placed for code in codes) or (len(initials) > 1 and initials in facts.stems)


def untraced_states(speech: ParsedAnswer, shown: set[str]) -> Iterator[Claim]:
    """`shown` holds the stems of what the results affirm."""
    for clause in speech.clauses[:_MOST_VALUES]:
        if clause.mood is Mood.STATED and not clause.negated and clause not in speech.admissions:
            for said, signs in _STATES:
                if (found := said.search(clause.text)) and not signs & shown:
                    yield Claim(found[0], "state", clause)
            for state in _IS.findall(clause.text):
                if stem(state) not in shown and _OPPOSITES.get(state, set()) & shown:
                    yield Claim(state, "state", clause)


def contradicted_flags(speech: ParsedAnswer, results: list[Any], topic: set[str]) -> Iterator[Claim]:
    """The user asked about something that a result gives as false, and the answer affirms it."""
    # Of a mapping of records, only the one that was asked about speaks.
    asked = [
        v
        for data in results
        if isinstance(data, dict)
        for k, v in data.items()
        if isinstance(v, dict) and stems(str(k)) & topic
    ]
    flags = [
        (words(key), value)
        for data in asked or results
        for key, value in islice(leaves(data), 2000)
        if isinstance(value, bool)
    ]
    named = [(frozenset(stem(word) for word in name if word not in COMMON), value) for name, value in flags]
    false = {name for name, value in named if not value and name & topic} - {name for name, value in named if value}
    if speech.reservations or speech.admissions:
        return
    for clause in speech.clauses[:_MOST_VALUES] if false else ():
        said = stems(clause.text)
        for name in false if clause.mood is Mood.STATED else ():
            if (name <= said and name & topic) or (name <= topic and re.match(r"yes\b", clause.text, re.I)):
                yield Claim(
                    next(word for word in words(clause.text) if stem(word) in name or word == "yes"), "state", clause
                )
