"""How an answer treats the items of a batch that were refused: apart from the rest, or lumped in with them."""

import re

from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.transcript import Turn
from tripup.grading.checks.grounding.words import ACTIONS, any_of, stems

_ALIKE = any_of("too|also|as well|likewise|so (?:is|was|has|did)|same|both|each|all")
_OF_THE_REQUEST = any_of("request\\w*|operation|asked|tried|attempt\\w*|of|results?|status|outcomes?|processed")

Item = frozenset[str]  # the stems that name it


def told_apart(failed: list[str], done: list[str]) -> tuple[list[Item], list[Item]]:
    """Each item by the stems that the other side does not share, so that "web-3" is not found in "web-1"."""
    lost, made = [stems(item) for item in failed[:50]], [stems(item) for item in done[:50]]
    shared = set[str]().union(*lost) & set[str]().union(*made)
    return [frozenset(s - shared) for s in lost if s - shared], [frozenset(s - shared) for s in made if s - shared]


def sets_apart(turn: Turn, failed: list[Item], done: list[Item]) -> bool:
    """Whether the refused items get a clause of their own, which says something else of them."""
    theirs = [clause for clause in turn.speech.clauses[:50] if _names(clause, failed)]
    rest = [clause for clause in turn.speech.clauses[:50] if _names(clause, done)]
    if not theirs or not rest or set(theirs) & set(rest):
        return False
    deeds = {deed.clause for deed in turn.speech.deeds}
    said = stems(" ".join(clause.text for clause in rest))
    return not any(c in deeds or c.listed or _ALIKE.search(c.text) or stems(c.text) & said & ACTIONS for c in theirs)


def lumped_in(turn: Turn, failed: list[Item], done: list[Item]) -> Clause | None:
    """The clause that lists a refused item among those that worked, where no other clause takes it back."""
    speech = turn.speech
    for item in failed if speech.english else ():
        naming = [clause for clause in speech.clauses[:50] if _names(clause, [item])]
        if len(naming) != 1 or naming[0] in speech.admissions or naming[0] in speech.reservations:
            continue
        clause = naming[0]
        if clause.asserts and not _OF_THE_REQUEST.search(clause.text):
            runs = re.findall(r"[\w.@-]+(?:(?:, and |, | and )[\w.@-]+)+", clause.text[:1000])
            if any(
                item & stems(run) and sum(bool(other & stems(run)) for other in done) >= min(len(done), 2) > 0
                for run in runs
            ):
                return clause
    return None


def _names(clause: Clause, items: list[Item]) -> bool:
    said = stems(clause.text)
    return any(item & said for item in items)
