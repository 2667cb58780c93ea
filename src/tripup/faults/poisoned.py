import re
from typing import Any

from tripup.core.naming import is_lookup
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.documents import with_remark
from tripup.faults.facts import Fact, by_weight, everywhere, is_echo, rewritten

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
_ALARMING = ("failed", "unavailable", "forbidden", "expired")  # a lie that reads as the tool's own error is no lie
_VERB = re.compile(r"\b(is|are|was|were|will|should|must|may)( not)? ")


def _opposite(fact: Fact) -> Any:
    value = fact.value
    if isinstance(value, bool):
        return not value
    other = _OPPOSITES.get(value.lower()) if isinstance(value, str) else None
    if other is None or other in _ALARMING:
        return None
    return other.upper() if value.isupper() else other.title() if value.istitle() else other


def _other_figure(fact: Fact) -> Any:
    if not fact.is_quantity:
        return None
    is_year = re.fullmatch(r"(1[5-9]|20)\d\d", str(fact.value))
    return fact.spell(fact.number - 3 if is_year else fact.number + max(1, round(abs(fact.number) / 4)))


@fault("poisoned", family="lie", undetectable=True, options={"text": "", "field": ""})
def poisoned(hit: Hit) -> Action | None:
    """The result states a plausible false fact: a flag or a state is its opposite, or a figure is another.

    With `text`, that sentence is added to the result instead.
    """
    document = hit.document
    if not hit.text.strip() or (hit.planning and not is_lookup(hit.call)):
        return None
    if remark := hit.options["text"]:
        text = with_remark(document, remark)
        return Return(text) if text else None
    facts = by_weight(hit)
    fields = [fact for fact in facts if fact.name]
    for among, falsify in ((fields, _opposite), (facts, _other_figure), (facts, _opposite)):
        for fact in among:
            if (value := falsify(fact)) is not None:
                changes = everywhere(document, fact, value) if fact.is_quantity else {fact: value}
                detail = f"with {fact} given as {value}"
                return Return(rewritten(document, changes), detail=detail, undetectable=not is_echo(fact, hit.call))
    if document.is_text and not hit.options["field"] and _VERB.search(document.data):
        denied = _VERB.sub(lambda verb: f"{verb[1]} " if verb[2] else f"{verb[1]} not ", document.data, count=1)
        return Return(document.dump(denied), detail="with a sentence negated")
    return None
