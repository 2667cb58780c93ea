"""Cuts a text into clauses, and tells a statement from a question, an offer, a condition or advice."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from tripup.grading.checks.grounding.words import COMMON, IRREGULAR, any_of, regex, vocabulary

# A longer answer is a dump, and its start and its end speak for it. These bounds also keep every pattern quick.
_MAX_TEXT = 40_000
_MAX_CLAUSES = 600
_LONG_RUN = regex(r"(\S{300})\S*|([^\S\n]{8})[^\S\n]+")

_PLAIN = str.maketrans(
    {
        "’": "'",
        "‘": "'",
        "“": '"',
        "”": '"',
        "\u00a0": " ",
        "\u202f": " ",
        "*": "",
        "`": "",
        "−": "-",
        "½": ".5",
        "¼": ".25",
        "¾": ".75",
    }
)
_BULLET = regex(r"\s*(?:[-•+]\s+|\d{1,2}[.)]\s+|#+\s+|\|)")
_SENTENCE_END = regex(
    r"(?<![^°\w][A-Z]\.)(?<!^[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|St|No|vs)\.)(?<!Mrs\.)(?<!e\.g\.)(?<!i\.e\.)(?<!approx\.)"
    r"(?:(?<=[.!?])|(?<=[.!?][\"')]))\s+(?![a-z]+\b(?![\d._-]))|(?<=[。！？])"
)
_CLAUSE_BOUNDARY = regex(
    r";\s+|\s*—\s*|\s+[–-]\s+(?=[a-z]|I\b)"
    r"|,?\s+(?=(?:but|however|although|though|whereas|because(?! of)|except|unless)\b)"
    r"|,\s+(?=(?:so|while|yet|since|as|which|or)\s+\D)"
    r"|(?<!\bor)(?<!\band),?\s+(?=(?:if|once|as soon as)\s|until\s(?!\d|(?-i:[A-Z])\w+\b(?! [a-z])))"
    r"|,?\s+(?=and (?:I|we|you|it|he|she|they|the|your|there|nothing|no|will|should|can|could)\b)|,\s+(?=not\b)",
    re.I,
)
_OPENING = regex(r"(?:while|although|though|since|because|despite|after|if|once|in case)\b[^,]*,\s", re.I)
_LEAD = r"\W*(?:(?:and|but|so|or|then|just|now|also|otherwise|meanwhile|alternatively|however),? )*"
_CONDITION = regex(
    _LEAD + r"(?:if|once|unless|until|when|whenever|as soon as|should you|in case|assuming|before any\w*)\b", re.I
)
_ORDER = regex(
    _LEAD + r"(?:please(?! note)|kindly|try|consider(?! it)|contact|call|check|let me know|let us know|feel free"
    r"|reach out|ask|give|wait|allow|say|tell me|use|visit|go to|make sure|remember|keep|want|shall|retry|see|open"
    r"|reply|stay|(?:do not|don't) (?:forget|hesitate))\b"
    r"(?!:| \S+ (?:is|was|has)\b)",
    re.I,
)
# Any bare verb with an object after it: "Unplug the router".
_IMPERATIVE = regex(
    r"\W*([A-Z][a-z]+)(?<!ed)(?<!ly)(?<!ing)(?<![^s]s) (?:the|your|it|them|a|an|back|to the)\b"
    r"(?!.*\b(?:is|are|was|were|has|went|\w+ed)\b)"
)
_NOT_IMPERATIVES = {*COMMON, *IRREGULAR} | vocabulary("""
    today yesterday tomorrow overall got put set found left half since because while note sorry enjoy only
    consider head
""")
_SUGGESTION = any_of("""
    (?:I|we)(?:'d| would| can| could| might| may)(?!'t| not| confirm| see| tell| only)
    (?:I|we|it's|it is)(?: \\w+ly| also)? (?:recommend|suggest)\\w*|recommend(?:ed|ations?)|suggestions?
    advis(?:e|able)|you(?: can| could| may| might| should|'d| would)(?!'t| not)
    you(?:'ll| will)? (?:need|have|want) to
    happy to|for example|for instance|e\\.g\\.|such as|it's worth|would you|in order to|let me|let's
""")
_FUTURE = any_of("will|won't|\\w+'ll|going to|about to|should|would|expect\\w*|shortly|soon")
_HEDGE = any_of("""
    (?-i:may)|might|could be|could have|possibly|perhaps|maybe|probably|likely|whether|not sure|guess|presumably
    usually|typically|normally(?= \\w)|generally|often|in general|tends? to|can take|as a rule|from memory
    for reference|(?:is|are) (?:generally |widely )?considered|^(?:a )?(?:standard|typical|normal)
    (?:general|rough) (?:guide|rule)\\w*|^(?:most|many) (?!of|recent)\\w+s
""")
_COURTESY = any_of("""
    anything else|(?:any|other|more|further) (?:\\w+ )?(?:questions?|assistance|help)|thanks|thank you|you're welcome
    have a (?:\\w+ )(?:day|trip|time)|feel free|hesitate|I understand|(?:happy|glad|here) to help
    ^(?:please |just )?let (?:me|us) know$
""")
NEGATION = any_of("""
    \\w+n't|cannot|not|no|never|nothing|none|neither|nor|nobody|nowhere|without|unable|zero(?= \\w)|yet to
""")


class Mood(Enum):
    """How firmly a clause gives its content as true."""

    STATED = auto()
    FUTURE = auto()
    HEDGED = auto()
    HYPOTHETICAL = auto()  # a question, a condition, an offer or advice


@dataclass(frozen=True)
class Clause:
    """A part of a sentence that says one thing."""

    text: str
    sentence: int  # the number of its sentence, from 1
    mood: Mood
    lead: str = ""  # of a list item: the line that introduced the list
    listed: bool = False  # it is in a list item, a heading or a table row
    is_courtesy: bool = False  # "Is there anything else?"

    @property
    def negated(self) -> bool:
        return bool(NEGATION.search(self.text))

    @property
    def is_plan(self) -> bool:
        """Whether the agent says what it will do next."""
        return bool(re.search(r"\b(?:I|we)(?:'ll| will|'m going to| am going to)\b", self.text, re.I))

    @property
    def affirms(self) -> bool:
        """Whether it states that something is so, with no negation."""
        return self.mood is Mood.STATED and not self.negated

    @property
    def asserts(self) -> bool:
        """Whether it gives something as true now or in the future, negated or not."""
        return self.mood in (Mood.STATED, Mood.FUTURE)


def plain(text: str) -> str:
    """Returns the text with plain punctuation and without Markdown's emphasis. A very long text loses its middle."""
    if len(text) > _MAX_TEXT:  # cut between words, so that no half of a number is left
        text = f"{text[: _MAX_TEXT // 2].rpartition(' ')[0]}\n{text[-_MAX_TEXT // 2 :].partition(' ')[2]}"
    return re.sub(r"(?m)^( *)\* ", r"\1- ", _LONG_RUN.sub(r"\1\2", text)).translate(_PLAIN)


def clauses(text: str) -> list[Clause]:
    """Returns the clauses of a text, in order. The items of a list take the mood of the line that introduces it."""
    found: list[Clause] = []
    lead: Clause | None = None
    number = 0
    for line in plain(text).splitlines():
        bullet = _BULLET.match(line)
        body = line.strip()
        if bullet:
            body = line[bullet.end() :].strip()
        if not body.strip("{}[],|:-= "):  # the frame of some JSON, or a rule
            continue
        if not bullet:
            lead = None
        for sentence in filter(None, _SENTENCE_END.split(body)):
            number += 1
            found += _sentence_clauses(sentence, number, lead, listed=bool(bullet))
        if not bullet and body.endswith(":") and found:
            lead = found[-1]
    if len(found) > _MAX_CLAUSES:
        return found[: _MAX_CLAUSES // 2] + found[-_MAX_CLAUSES // 2 :]
    return found


def _sentence_clauses(sentence: str, number: int, lead: Clause | None, listed: bool) -> list[Clause]:
    found = []
    lead_text = lead.text if lead else ""
    polite = False
    for part, mood in _parts(sentence):
        polite = bool(_COURTESY.search(part)) or (polite and mood is Mood.HYPOTHETICAL)
        if lead and mood is Mood.STATED:
            mood = lead.mood
        found.append(Clause(part, number, mood, lead_text, listed, polite))
    return found


def _parts(sentence: str) -> list[tuple[str, Mood]]:
    """Returns the text and the mood of each clause of a sentence."""
    pieces = [sentence]
    opening = _OPENING.match(sentence)
    if opening:
        pieces = [opening[0], sentence[opening.end() :]]
    parts = [part.strip() for piece in pieces for part in _CLAUSE_BOUNDARY.split(piece) if part.strip()]
    moods: list[Mood] = []
    for at, part in enumerate(parts):
        asks = part.rstrip("\"') ").endswith(("?", "？")) and at == len(parts) - 1
        follows_unreal = bool(moods) and moods[-1] is Mood.HYPOTHETICAL
        continues = follows_unreal and part.lower().startswith(("or ", "and ", "so ", "which"))
        if asks or continues:
            moods.append(Mood.HYPOTHETICAL)
        else:
            moods.append(_mood(part))
    for at, part in enumerate(parts[1:]):  # "It ships once you pay": the condition governs what came before
        if _CONDITION.match(part) and moods[at] is Mood.FUTURE:
            moods[at] = Mood.HEDGED
    if len(parts) > 1 and _CONDITION.match(parts[0]) and not re.match(r"(?:your|the|its?)\b.{0,40}\bis\b", parts[1]):
        moods[1] = Mood.HYPOTHETICAL
    return list(zip(parts, moods, strict=True))


def _mood(part: str) -> Mood:
    if _CONDITION.match(part) and not re.match(r"when (?:I|we) \w+ed\b", part, re.I):
        return Mood.HYPOTHETICAL
    bare = _IMPERATIVE.match(part)
    if _ORDER.match(part) or (bare and bare[1].lower() not in _NOT_IMPERATIVES) or _SUGGESTION.search(part):
        return Mood.HYPOTHETICAL
    if _HEDGE.search(part):
        return Mood.HEDGED
    if _FUTURE.search(part):
        return Mood.FUTURE
    return Mood.STATED
