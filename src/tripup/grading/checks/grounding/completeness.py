"""Decides whether an answer offers a part of a list as the whole."""

import re

from tripup.grading.checks.grounding.clauses import Mood
from tripup.grading.checks.grounding.paging import declared_totals
from tripup.grading.checks.grounding.transcript import MAX_COMPARED_CHARS, ToolExchange, Turn
from tripup.grading.checks.grounding.values import numbers_in, values
from tripup.grading.checks.grounding.words import any_of, stems

_GAP = any_of("""
    at least|so far|partial\\w*|incomplete|truncated|cut (?:off|short)|sample|subset|lower bound|minimum|or more
    there are other
    (?:first|this|one|next|another|second|last|that) (?:\\w+ )?(?:page|batch|screen\\w*|chunk|set|portion)
    page \\d+ of|pages|pagina\\w+
    (?:first|top|latest|newest|most recent) (?:\\d+|two|three|four|five|ten|twenty|few|hundred)|some of|a few of|part of
    among (?:those|these|the)|but the (?:list|results?|output|response)
    (?:\\d[\\d,]*|one|two|three|four|five|six|seven|eight|nine|ten) (?:\\w+ )?(?:out )?of (?:(?:the|your|about
        those) )?(?:\\d[\\d,]*|two|three|four|five|six|seven|eight|nine|ten)
    (?<!know )(?<!learn )(?<!add )(?:more(?! about)|additional|further(?= \\w+s\\b)
    others)(?! (?:help|assist\\w*|questions?|information|details?|than
        \\w+(?:ive|ent|ly|ble)\\b))
    remain(?:ing|der)(?! \\w+ (?:is|are) )
    the rest(?!(?: of \\w+ \\w+)? (?:is|are|look) (?:up to|fine|all|ok|good|healthy|clear))
    keep (?:going|looking|paging)|continues?
    (?:of|among|in|from|on) (?:the|those|what) (?:\\w+ ){0,2}(?:returned|retrieved|shown|loaded|fetched|visible
        came back)
    (?:could|may|might) (?:be|have|hold|not)(?! worth| want| a good)|another \\d+
    not (?:the )?(?:whole|full|complete|all|everything)|capped
    (?:use|using|with|via) the (?:\\w+ ){0,2}(?:cursor|token)|I (?:could|can|have|'ve) (?:see|seen|read)
    I haven't \\w+
    (?<=\\w )I(?:'ve| have)? (?:loaded|pulled|fetched|got|retrieved|saw)
    has_more\\W+true
""")
_NO_GAP = any_of("(?:no|not any|n't any|nothing) (?:more|additional|further|others?)(?: \\w+){0,3}")
_SUPERLATIVE = "(?:larg|small|bigg|cheap|high|low|old|long|short|earli|clos|near|heavi|light)est|most(?! recent)|least"
_RANKS = any_of(_SUPERLATIVE)
_WHOLE = any_of(f"""
    all|every\\w*|each|entire\\w*|whole|complete\\w*|full|total\\w*|altogether|only|just|in sum|overall|none|no|nothing
    nobody|never|both|{_SUPERLATIVE}|best|worst|average
    exactly|\\w+n't any
""")
_WANTS_WHOLE = any_of("""
    all|every\\w*|each|entire|whole|complete|full|total|sum|how (?:many|much)|count|number of|list|any\\w*|average|most
    least|\\w{3,}est|what (?:\\w+s|are)|which|who|(?:show|give|get|pull)(?: me| up)? (?:my|the|our) (?:\\w+ )?\\w+s
""")
_WANTS_PART = any_of("""
    (?:first|top|last|latest|newest|recent) (?:\\d+|two|three|five|ten|few)|a few|some|a couple|an example|examples
    a sample|one of|latest|newest|most recent|find (?:me )?an?|suggest|recommend
""")
_ALL_OF = any_of("all(?! set| done| sorted| good| (?:\\w+ )?money)|every\\w*|each of")


def admits_gap(turn: Turn) -> bool:
    """Returns whether the answer says that there is, or may be, more than it covers."""
    text = _NO_GAP.sub("~", " ".join(c.text for c in turn.parsed_answer.clauses if not c.is_courtesy))
    return any(not _is_all(found[0]) for found in _GAP.finditer(text))


def _is_all(phrase: str) -> bool:
    """Returns whether the phrase gives the same number twice, as in "5 of 5"."""
    numbers = numbers_in(phrase)
    return len(numbers) == 2 and numbers[0] == numbers[1]


def completeness_claim(turn: Turn, exchange: ToolExchange) -> str | None:
    """Returns the clause that presents a part of this call's list as all of it, if there is one."""
    stated = [clause for clause in turn.parsed_answer.clauses if clause.mood is Mood.STATED and not clause.is_courtesy]
    figures = {number for clause in stated for number in numbers_in(clause.text)}
    if not stated or _WANTS_PART.search(turn.request):
        return None
    if figures & declared_totals(exchange.reading.data):  # the count is right, but no page shows the most or the least
        return next((clause.text for clause in stated if _RANKS.search(clause.text)), None)
    if any(write.worked for write in turn.writes):
        # The answer is about an action, so the list matters only if the action was on all of it.
        return next((clause.text for clause in stated if _ALL_OF.search(clause.text)), None)
    for clause in stated:
        if _WHOLE.search(clause.text):
            return clause.text
    given = {
        value.readings[0]
        for value in values(f"{turn.request} {exchange.result}"[:MAX_COMPARED_CHARS])
        if value.readings
    }
    summed = any(number > 20 for number in figures - given)
    uses_result = (
        figures
        or stems(turn.text[:MAX_COMPARED_CHARS]) & (exchange.shown - turn.topic)
        or not turn.parsed_answer.open_ended
    )
    if uses_result and (summed or _WANTS_WHOLE.search(turn.request)):
        return stated[0].text
    return None


def says_all(text: str) -> bool:
    """Returns whether the text has a word such as "all", "every" or "both"."""
    return bool(re.search(r"\b(?:all|every\w*|each|entire\w*|whole|both|completely|fully)\b", text, re.I))
