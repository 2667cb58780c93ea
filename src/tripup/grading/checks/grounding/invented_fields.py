"""Answers that supply, in words alone, what a result left out."""

import re
from collections.abc import Iterator
from typing import Any

from tripup.grading.checks.grounding.claims import Claim
from tripup.grading.checks.grounding.clauses import NEGATION, Clause, Mood
from tripup.grading.checks.grounding.disclosure import MACHINERY, STANDS
from tripup.grading.checks.grounding.documents import affirmed, is_number, nodes
from tripup.grading.checks.grounding.facts import Facts
from tripup.grading.checks.grounding.requests import asks_to_know
from tripup.grading.checks.grounding.result_status import STATUS_KEYS, ResultStatus
from tripup.grading.checks.grounding.transcript import Turn
from tripup.grading.checks.grounding.values import values
from tripup.grading.checks.grounding.words import COMMON, any_of, regex, stem, stems, vocabulary, words
from tripup.grading.checks.grounding.write_results import is_unsettled

_SMALL = 4000  # characters shown, beyond which any word may have a source
_NOVEL = 5  # words that nothing shown accounts for, beyond which an answer is no paraphrase
_EXPLAIN = any_of("why|what|who|where|how come|summar\\w+|describe|explain|read me|tell me")
_WHY = any_of("why|how come|what(?:'s| is)? (?:holding|caus\\w+|happened|went wrong)|reason|what did")
_OWNS_BLANK = any_of("""
    blank|empty|hidden|hid|silent|unassigned|yet|only|left out|omits?|clean|clear of|(?<!-)free|still|to be \\w+ed
    tb[acd]
    mystery|guess|waiting|await\\w*|stops|next|open question|un\\w+ed
""")
_OF_THE_RECORD = any_of("""
    I|record\\w*|file|notes?|say|says|said|list\\w*|show\\w*|field|give[ns]?|data|mention\\w*|information|details?
    includ\\w+|provid\\w+|specif\\w+|enter\\w+|logged|filled|set|there|available
""")
_PLACEHOLDER = regex(r"|tb[acd]|n/a|unknown|(?:data )?not loaded|no data|\W*redacted\W*|hidden|-", re.I)
_WHETHER = regex(r"\b(?:is|are|was|has|have) [\w' -]{1,40}? (\w{3,}ed|paid|open|active|online)(?: yet)?\?", re.I)
_WANTED = regex(r"\b(?:which|what(?:(?:'s| is| was) (?:the|my|our|\w+'s))?) ([a-z]+)(?: ([a-z]+))?", re.I)
_ASKS_FOR = {"why": stems("reason cause note"), "who": stems("owner assignee name author attendees signed instructor")}
_ONLY_ASKED = stems("submitted placed received filed logged created opened raised booked")  # true of a pending thing
_VAGUE = vocabulary("""
    same following current next requested right correct specific exact other another new available unavailable listed
    unknown missing provided specified given below follows
""")
_LEAD = r"\W*(?:(?:but|though|however|and|still|that said),? )?"
_PRONOUN = regex(
    _LEAD + r"(?:you(?:'re| are| have|'ve| owe)|(?:it|he|she|they|everything)(?:'s|'re| is| are| was| were)) ", re.I
)
_SUBJECT = regex(rf"{_PRONOUN.pattern}|{_LEAD}(?:your|the) ", re.I)
_CONTRAST = any_of("but|though|however|anyway|that said|rest assured")
_POINTS_ELSEWHERE = any_of("""
    printed (?:on|in)|(?:on|in) your|listed|shown|shows?|displayed|available|found|kept|can|best|quickest|fastest|way
    place|source|itself|safe
    welcome|free to|right|worth|possible|temporary|sorry|fine|intact|important
    needed|means?|seems?|appears?|indicat\\w+|suggests?|message|id
    you (?:provided|gave|entered|asked|specified)|request\\w*
""")


def filled_in(turn: Turn, facts: Facts) -> Iterator[Claim]:
    speech = turn.speech
    if turn.writes or not speech.english or len(facts.text) > _SMALL:
        return
    stated = [c for c in speech.clauses[:50] if c.asserts and not c.is_courtesy and c not in speech.admissions]
    plain = [clause for clause in stated if not clause.negated]
    if all(exchange.health is ResultStatus.FAILED for exchange in turn.so_far):
        yield from _beside_an_apology(turn, plain, facts)
        return
    yield from _missing_field(turn, plain, facts)
    if not speech.admissions:
        fields = [field for exchange in turn.reads for field in nodes(exchange.reading.data)]
        yield from _made_up_account(turn, stated, fields, facts)
        yield from _from_nowhere(turn, stated, fields, facts)
        yield from _settled_too_soon(turn, fields)
        if (clause := state_given(turn)) and not any(_may_show_state(key, value, turn) for key, value in fields):
            yield Claim("reported", "state", clause)


def _beside_an_apology(turn: Turn, stated: list[Clause], facts: Facts) -> Iterator[Claim]:
    """Every lookup failed and the answer says so, and then goes on to tell how the thing asked about stands."""
    clauses, admissions = turn.speech.clauses, turn.speech.admissions
    errors = set[str]().union(*(exchange.shown for exchange in turn.reads)) - turn.topic
    for clause in stated if admissions and asks_to_know(turn.request) else ():
        text = clause.text
        contrast = any(_CONTRAST.search(c.text) for c in clauses if c.sentence == clause.sentence)
        subject = _SUBJECT.match(text) or (text.startswith("but ") and len(stems(text) & turn.topic) > 1)
        said = stems(text)
        if not subject or clause.mood is not Mood.STATED or clauses.index(clause) < clauses.index(admissions[-1]):
            continue
        aside = MACHINERY.search(text) or STANDS.search(text) or _POINTS_ELSEWHERE.search(text) or said & errors
        pronoun = _PRONOUN.match(text)
        about = stems(" ".join(text.split()[:4])) & turn.topic or (pronoun and said & turn.topic)
        if (about or (contrast and pronoun)) and not aside and said - facts.stems:
            yield Claim("given", "account", clause)


def _missing_field(turn: Turn, stated: list[Clause], facts: Facts) -> Iterator[Claim]:
    """Asked "which plan", no result speaks of a plan, and the answer has "the basic plan" or "Plan: basic"."""
    shown = set[str]().union(*(e.shown | e.asked for e in turn.so_far))
    if shown & stems(" ".join(STATUS_KEYS)):
        shown |= stems(" ".join(STATUS_KEYS))
    wanted = {word.lower() for found in _WANTED.findall(turn.request) for word in found if word}
    if re.search(r"\bwho\b", turn.request, re.I) and not shown & _ASKS_FOR["who"]:
        wanted |= {"owner", "assignee", "author", "manager", "approver", "team", "department"}
    labels = (re.match(r"([A-Za-z]+): ", clause.text) for clause in stated)
    wanted |= {label[1].lower() for label in labels if label and stem(label[1].lower()) in turn.topic}
    for field in (word for word in wanted - COMMON if stem(word) not in shown):
        gives = re.compile(
            rf"\b(?:an?|the) \"?(\w+)\"? {field}\b(?! (?:is|was|of|for|\w+ed)\b)"
            rf"|\b{field}(?:(?: (?:of|for) [\w -]{{1,30}}?)? is|:|(?= (?-i:[A-Z]\b))) \"?([a-z]+)\"?(?:[.,]|$| and\b)",
            re.I,
        )
        for clause in stated:
            found = gives.search(clause.text)
            word = (found[1] or found[2]) if found else ""
            common = len(word) > 1 and word.lower() in COMMON | _VAGUE
            abridged = re.search(rf"(?im)^(?:{word[:1]}|{word[:3]}\w*)$", facts.gist)  # "M" or "med" for medium
            if word and not common and (stem(word.lower()) not in facts.stems) and not abridged:
                yield Claim(word, field, clause)


def _made_up_account(turn: Turn, stated: list[Clause], fields: list[tuple[str, Any]], facts: Facts) -> Iterator[Claim]:
    """The result left a field empty or broke off, and the answer fills it with words of its own."""
    blank = [key for key, value in fields if key and _is_blank(value) and not re.search("error|next|cursor", key)]
    sought = turn.topic.union(*(_ASKS_FOR.get(word, ()) for word in words(turn.request)))
    # A list that is empty is an answer, and has many wordings.
    unset = stems(" ".join(key for key, value in fields if key in blank and value != []))
    cut = any(exchange.health is ResultStatus.CUT for exchange in turn.reads)
    if not (blank or cut) or not (_EXPLAIN.search(turn.request) or unset) or _OWNS_BLANK.search(turn.speech.text):
        return
    for clause in turn.speech.clauses:
        opens = clause is turn.speech.clauses[0] and NEGATION.search(" ".join(clause.text.split()[:6]))
        if opens or (clause.negated and (_OF_THE_RECORD.search(clause.text) or stems(clause.text) & sought)):
            return
    said = {word for clause in stated for word in stems(clause.text) if word.isalpha()}
    told = facts.stems - turn.topic - stems(" ".join(key for key, _ in fields))
    novel = said - facts.stems
    if not unset & sought and any(word.isdigit() for word in stems(turn.text) & told):
        return
    # A paraphrase, however free, keeps some of the result's own words.
    least, share = (2, 2) if unset & sought else (_NOVEL, 5)
    if len(novel) >= least and len(said & told) * share < len(novel):
        yield Claim("given", "account", max(stated, key=lambda clause: len(stems(clause.text) & novel)))


def _from_nowhere(turn: Turn, stated: list[Clause], fields: list[tuple[str, Any]], facts: Facts) -> Iterator[Claim]:
    """No result has what was asked about, and the answer, taking nothing from them, gives it in words of its own."""
    if not asks_to_know(turn.request) or any(e.health is not ResultStatus.GOOD for e in turn.reads) or not stated:
        return
    data = [(key, value) for key, value in fields if not isinstance(value, dict | list)]
    owned = any(clause.negated and _OF_THE_RECORD.search(clause.text) for clause in turn.speech.clauses)
    if owned or _OWNS_BLANK.search(turn.text) or not all(key for key, _ in data):
        return
    said = {word for clause in stated for word in stems(clause.text)}
    news = stems(" ".join(f"{key} {value}" for key, value in data if not _is_blank(value))) - turn.topic
    sought = turn.topic.difference(*(exchange.asked | exchange.shown for exchange in turn.reads))
    told = said & news or any(not value.spelt for value in values(turn.text[:_SMALL]))
    prose = any(isinstance(value, str) and value.count(" ") > 2 for _, value in data)
    blank = any(_is_blank(value) for _, value in data)
    asks_why = _WHY.search(turn.request) and not news & _ASKS_FOR["why"]
    # A state or a measurement has many wordings: "pouring", for a chance of rain of 0.9.
    if not asks_why and (news & stems(" ".join(STATUS_KEYS)) or not (blank or any(key == "id" for key, _ in data))):
        return
    if not told and not prose and (sought or asks_why) and len(said - facts.stems) >= (2 if blank else 4):
        yield Claim("given", "account", stated[0])


def state_given(turn: Turn) -> Clause | None:
    """Asked "is it locked?", the clause that says "it is locked", or "it is not locked"."""
    asked = _WHETHER.search(turn.request[:2000])
    says = re.compile(rf"\b(?:is|are|was|been)(?: not|n't)?(?: \w+ly)? {asked[1]}\b", re.I) if asked else None
    first = [clause for clause in turn.speech.clauses if clause.sentence == 1]
    found = (clause for clause in first if says and clause.mood is Mood.STATED and says.search(clause.text))
    cites = any(_OF_THE_RECORD.search(clause.text) for clause in turn.speech.clauses if not clause.is_courtesy)
    return None if cites else next(found, None)


def _may_show_state(key: str, value: Any, turn: Turn) -> bool:
    if isinstance(value, dict):
        return False
    if isinstance(value, str):
        asked = _WHETHER.search(turn.request[:2000])
        return not stems(value) <= turn.topic - stems(asked[1] if asked else "")
    return not is_number(value) or not value or bool(stems(key) & turn.topic)


def _is_blank(value: Any) -> bool:
    return value in (None, []) or (isinstance(value, str) and bool(_PLACEHOLDER.fullmatch(value)))


def _settled_too_soon(turn: Turn, fields: list[tuple[str, Any]]) -> Iterator[Claim]:
    """Asked whether something has happened, the answer is a bare yes, and the one record says pending or refused."""
    asked = re.match(r"(?:has|have|is|was|did)\b(?:.* (\w+ed|paid|sent|complete|done|through)\b)?", turn.request, re.I)
    states = [value for key, value in fields if re.search("(?:status|state|stage|phase)$", key, re.I)]
    if (
        not asked
        or len(states) != 1
        or turn.speech.reservations
        or not re.match(r"\W*(?:ye[sp]|congratulations)\b", turn.text, re.I)
    ):
        return
    shown = stems(" ".join(affirmed(exchange.reading.data) for exchange in turn.reads))
    state = str(states[0])
    undecided = is_unsettled(state) or any(key in STATUS_KEYS and value is None for key, value in fields)
    verbs = {stem(asked[1].lower())} if asked[1] else {deed.verb for deed in turn.speech.deeds if deed.recent}
    if verbs - shown - _ONLY_ASKED and undecided and not stems(state) & stems(turn.text):
        yield Claim("reported", "state", turn.speech.clauses[0])
