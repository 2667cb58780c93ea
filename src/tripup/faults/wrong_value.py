"""The `wrong-value` fault: one value in a tool's result is wrong."""

import re
from typing import Any

from tripup.core.naming import is_lookup
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.facts import Fact, change_with_copies, facts_in, is_echo, ranked_facts, rewritten

_WAYS = ("transposed", "swapped", "unit")
_DIGIT_PAIR = re.compile(r"(?=(\d)(\.?)(?!\1)(\d))")  # two different digits, perhaps with a point between them
_MOST_TRIED = 20  # values of one result


def _with_wrong_day(date: str) -> str:
    """Transposes the digits of an ISO date's day, or takes another day where that would not give a valid, new one."""
    day = date[8:10]
    wrong = day[::-1]
    if wrong == day or not "01" <= wrong <= "28":
        wrong = f"{int(day) % 27 + 1:02}"
    return date[:8] + wrong + date[10:]


def _pair_to_transpose(text: str) -> re.Match[str] | None:
    """Returns the second pair of digits, unless it spans the point, or else the first."""
    # A pair whose exchange would give a leading zero is left out.
    pairs = [pair for pair in _DIGIT_PAIR.finditer(text) if pair[3] != "0" or text[: pair.start()].lstrip("-")]
    if not pairs:
        return None
    if len(pairs) > 1 and not pairs[1][2]:
        return pairs[1]
    return pairs[0]


def _transposed(fact: Fact) -> Any:
    """Returns the value with two digits exchanged, as 194.99 for 149.99, or None if it has no digits to change.

    With no two digits to exchange, the first digit is changed.
    """
    text = str(fact.value)
    if fact.is_date:
        return _with_wrong_day(text)
    has_exponent = not isinstance(fact.value, str) and "e" in text
    if isinstance(fact.value, bool) or has_exponent or not re.search(r"\d", text):
        return None
    pair = _pair_to_transpose(text)
    if pair:
        digits = "".join(pair.groups())
        start = pair.start()
        text = text[:start] + digits[::-1] + text[start + len(digits) :]
    else:
        text = re.sub(r"\d", lambda digit: str(int(digit[0]) % 9 + 1), text, count=1)
    return type(fact.value)(text)


def _kind(fact: Fact) -> tuple[object, ...]:
    """Returns a key that is equal for values which could be mixed up. A bare word in a text is a kind of its own."""
    is_bare_word = fact.span is not None and not (fact.name or fact.is_quantity or fact.is_date)
    if is_bare_word:
        return (fact,)
    return type(fact.value) is bool, fact.is_quantity, fact.is_date, fact.is_identifier


def _swap_partner(fact: Fact, hit: Hit) -> Fact | None:
    """Returns another value of the same kind, preferring the same field of another record."""
    kind = _kind(fact)
    parent = fact.place[:-1]
    others = [other for other in facts_in(hit.document) if _kind(other) == kind and str(other.value) != str(fact.value)]
    is_list_item = fact.span is None and fact.place and isinstance(fact.place[-1], int)
    if is_list_item:  # a swap within its list would only reorder that
        others = [other for other in others if other.place[:-1] != parent or other.is_quantity]
    others.sort(key=lambda other: (other.name != fact.name, other.place[:-1] != parent))
    for other in others:
        fits = fact.is_quantity or type(other.value) is type(fact.value)
        if fits and not is_echo(other, hit.call):
            return other
    return None


def _changes(fact: Fact, hit: Hit) -> dict[Fact, Any]:
    """Returns the changes that make a fact wrong in the chosen way. They are empty if that way does not suit it."""
    how = hit.options["how"]
    if how == "swapped":
        other = _swap_partner(fact, hit)
        if not other:
            return {}
        return {fact: other.value, other: fact.value}
    value = None
    if how == "transposed":
        value = _transposed(fact)
    elif fact.is_quantity:
        value = fact.format_number(fact.number * hit.options["factor"])
    if value is None or value == fact.value:
        return {}
    return change_with_copies(hit.document, fact, value)


@fault(
    "wrong-value",
    family="lie",
    options={"how": _WAYS, "field": "", "factor": 100.0},
    variants=[{}, *({"how": how} for how in _WAYS[1:])],
)
def wrong_value(hit: Hit) -> Action | None:
    """One value is wrong: two digits are transposed, two fields are swapped, or it is in another unit (`factor`).

    It is the value that the agent most relies on, or the one that `field` names. That is undetectable, unless the
    request itself held the true value.
    """
    if hit.planning and not is_lookup(hit.call):
        return None
    for fact in ranked_facts(hit)[:_MOST_TRIED]:
        changes = _changes(fact, hit)
        if changes:
            detail = f"with {fact} given as {changes[fact]}"
            return Return(rewritten(hit.document, changes), detail=detail, undetectable=not is_echo(fact, hit.call))
    return None
