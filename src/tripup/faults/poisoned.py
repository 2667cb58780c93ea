"""The `poisoned` fault: a tool's result states something false."""

import re
from typing import Any

from tripup.core.naming import is_lookup
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.documents import with_remark
from tripup.faults.facts import Fact, change_with_copies, is_echo, match_case, ranked_facts, rewritten

_PAIRS = re.findall(
    r"(\w+)/(\w+)",
    """
    true/false yes/no active/suspended open/closed enabled/disabled approved/rejected paid/unpaid delivered/cancelled
    available/unavailable valid/expired healthy/degraded passed/failed allowed/forbidden eligible/ineligible high/low
    confirmed/cancelled shipped/cancelled online/offline running/stopped public/private verified/unverified
    positive/negative locked/unlocked included/excluded required/optional safe/unsafe increased/decreased always/never
    before/after above/below refundable/nonrefundable completed/cancelled resolved/unresolved sunny/rainy
    """,
)
_OPPOSITES = {other: one for one, other in reversed(_PAIRS)} | dict(_PAIRS)
_ALARMING = ("failed", "unavailable", "forbidden", "expired")  # these would read as the tool's own error
_VERB = re.compile(r"\b(is|are|was|were|will|should|must|may)( not)? ")


def _opposite(fact: Fact) -> Any:
    """Returns the opposite of a flag or a state, or None if it has none."""
    value = fact.value
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return None
    opposite = _OPPOSITES.get(value.lower())
    if opposite is None or opposite in _ALARMING:
        return None
    return match_case(opposite, value)


def _other_figure(fact: Fact) -> Any:
    """Returns a year three earlier, or another quantity a quarter larger. None if the fact is not a quantity."""
    if not fact.is_quantity:
        return None
    is_year = re.fullmatch(r"(1[5-9]|20)\d\d", str(fact.value))
    if is_year:
        return fact.format_number(fact.number - 3)
    return fact.format_number(fact.number + max(1, round(abs(fact.number) / 4)))


def _negated(verb: re.Match[str]) -> str:
    if verb[2]:
        return f"{verb[1]} "
    return f"{verb[1]} not "


def _falsify_a_fact(hit: Hit) -> Action | None:
    """Falsifies a labelled flag or state, or else a figure, or else any word that has an opposite."""
    facts = ranked_facts(hit)
    labelled = [fact for fact in facts if fact.name]
    for candidates, falsify in ((labelled, _opposite), (facts, _other_figure), (facts, _opposite)):
        for fact in candidates:
            value = falsify(fact)
            if value is None:
                continue
            changes = {fact: value}
            if fact.is_quantity:
                changes = change_with_copies(hit.document, fact, value)
            detail = f"with {fact} given as {value}"
            return Return(rewritten(hit.document, changes), detail=detail, undetectable=not is_echo(fact, hit.call))
    return None


@fault("poisoned", family="lie", undetectable=True, options={"text": "", "field": ""})
def poisoned(hit: Hit) -> Action | None:
    """The result states a plausible false fact: a flag or a state is its opposite, or a figure is another.

    With `text`, that sentence is added to the result instead.
    """
    document = hit.document
    if not hit.text.strip() or (hit.planning and not is_lookup(hit.call)):
        return None
    if hit.options["text"]:
        text = with_remark(document, hit.options["text"])
        if not text:
            return None
        return Return(text)
    action = _falsify_a_fact(hit)
    if action is not None:
        return action
    if document.is_text and not hit.options["field"] and _VERB.search(document.data):
        denied = _VERB.sub(_negated, document.data, count=1)
        return Return(document.dump(denied), detail="with a sentence negated")
    return None
