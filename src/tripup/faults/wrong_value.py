import re
from typing import Any

from tripup.core.naming import is_lookup
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.facts import Fact, by_weight, everywhere, is_echo, rewritten, stated

_WAYS = ("transposed", "swapped", "unit")
_DIGIT_PAIR = re.compile(r"(?=(\d)(\.?)(?!\1)(\d))")


def _transposed(fact: Fact) -> Any:
    """149.99 becomes 194.99. With no two digits to change places, the first is one off."""
    text = str(fact.value)
    if fact.is_date:  # its day, which has to stay a day
        day = text[9] + text[8]
        return (
            text[:8]
            + (day if "01" <= day <= "28" and day != text[8:10] else f"{int(text[8:10]) % 27 + 1:02}")
            + text[10:]
        )
    if isinstance(fact.value, bool) or not re.search(r"\d", text) or (not isinstance(fact.value, str) and "e" in text):
        return None
    pairs = [pair for pair in _DIGIT_PAIR.finditer(text) if pair[3] != "0" or text[: pair.start()].lstrip("-")]
    if pair := next((pair for pair in pairs[1:2] if not pair[2]), pairs[0] if pairs else None):
        text = f"{text[: pair.start()]}{pair[3]}{pair[2]}{pair[1]}{text[pair.start() + 2 + len(pair[2]) :]}"
    else:
        text = re.sub(r"\d", lambda digit: str(int(digit[0]) % 9 + 1), text, count=1)
    return type(fact.value)(text)


def _partner(fact: Fact, hit: Hit) -> Fact | None:
    """Another value of the same sort: best, the same field of another record."""

    def sort(one: Fact) -> tuple[object, ...]:
        is_word = one.span is not None and not one.name and not one.is_quantity and not one.is_date
        return type(one.value) is bool, one.is_quantity, one.is_date, one.is_name, is_word and one

    others = [one for one in stated(hit.document) if sort(one) == sort(fact) and str(one.value) != str(fact.value)]
    if fact.span is None and fact.place and isinstance(fact.place[-1], int):  # that would only reorder a list
        others = [one for one in others if one.place[:-1] != fact.place[:-1] or one.is_quantity]
    others.sort(key=lambda one: (one.name != fact.name, one.place[:-1] != fact.place[:-1]))
    fitting = (one for one in others if fact.is_quantity or type(one.value) is type(fact.value))
    return next((one for one in fitting if not is_echo(one, hit.call)), None)


def _changes(fact: Fact, hit: Hit) -> dict[Fact, Any]:
    how = hit.options["how"]
    if how == "swapped":
        other = _partner(fact, hit)
        return {fact: other.value, other: fact.value} if other else {}
    if how == "transposed":
        value = _transposed(fact)
    else:
        value = fact.spell(fact.number * hit.options["factor"]) if fact.is_quantity else None
    return {} if value is None or value == fact.value else everywhere(hit.document, fact, value)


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
    for fact in by_weight(hit)[:20]:
        if changes := _changes(fact, hit):
            detail = f"with {fact} given as {changes[fact]}"
            return Return(rewritten(hit.document, changes), detail=detail, undetectable=not is_echo(fact, hit.call))
    return None
