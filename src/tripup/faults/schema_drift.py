"""The `schema-drift` fault: a field of a tool's result changes its name, type or place."""

import re
from typing import Any

from tripup.core.naming import name_words
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.documents import Document, Place, nodes
from tripup.faults.facts import Fact, facts_in, ranked_facts, rewritten

_WAYS = ("renamed", "retyped", "nested", "gone")


def _renamed(name: str) -> str:
    """Returns a name of several words in the other naming convention, and any other name with a suffix."""
    first, *rest = name_words(name) or [name]
    camel_case = first + "".join(map(str.title, rest))
    snake_case = "_".join([first, *rest])
    other = camel_case if "_" in name else snake_case
    if rest and other != name:
        return other
    return f"{name}_value"


def _retyped(fact: Fact, value: Any) -> Any:
    """Returns a number that was a string as a number, another string in a list, and anything else as a string."""
    if not isinstance(value, str):
        return str(value).lower()
    same = Fact(fact.name, value, ())
    if same.is_quantity:
        return same.number
    return [value]


def _drifted(record: dict[Any, Any], fact: Fact, how: str) -> dict[Any, Any]:
    """Returns the record with the fact's field changed, and its fields in the same order."""
    name = fact.name
    value = record[name]
    replacement = {
        "renamed": {_renamed(name): value},
        "retyped": {name: _retyped(fact, value)},
        "nested": {name: {"value": value}},
        "gone": {},
    }[how]
    drifted: dict[Any, Any] = {}
    for key, child in record.items():
        if key == name:
            drifted |= replacement
        else:
            drifted[key] = child
    return drifted


def _shape(place: Place) -> Place:
    """Returns a place with every index set to 0, so that the records of one list have the same shape."""
    return tuple(step if isinstance(step, str) else 0 for step in place)


def _drift_data(document: Document, fact: Fact, how: str) -> str:
    """Changes the field in every record of the same shape, as a new version of an API would."""
    field_depth = max(depth for depth, step in enumerate(fact.place) if step == fact.name)
    record_shape = _shape(fact.place[:field_depth])
    values = {}
    for place, value in nodes(document.data):
        if isinstance(value, dict) and fact.name in value and _shape(place) == record_shape:
            values[place] = _drifted(value, fact, how)
    return document.text_with(values)


def _drift_text(document: Document, fact: Fact, how: str) -> str:
    """Changes every value of a text that has the fact's label."""
    label = rf"(?<!\w){re.escape(fact.name)}(?=[\"'*]*\s?[:=>])"
    alike = [other for other in facts_in(document) if other.name == fact.name]
    if how == "renamed":
        return document.dump(re.sub(label, _renamed(fact.name), document.data))
    if how == "gone":
        values = "|".join(re.escape(other.value) for other in alike)
        field = rf"[<\"'*]*{label}[^\n]{{1,30}}?(?:{values})(?:[\"']\)(?=[,)}}])|[\"']|</\w+>)?[,;]?[ \n]?"
        return document.dump(re.sub(field, "", document.data))
    form = "[{}]" if how == "retyped" else "(value={})"
    return rewritten(document, {other: form.format(other.value) for other in alike})


def _is_worth_planning(hit: Hit, how: str) -> bool:
    if how == "renamed":
        return True
    if hit.call.write:
        return False
    return how == "gone" or not hit.document.is_text


@fault(
    "schema-drift",
    family="drift",
    options={"how": _WAYS, "field": ""},
    variants=[{}, *({"how": how} for how in _WAYS[1:])],
    seen=[
        "https://github.com/dandi/dandi-archive/issues/1044",
        "https://github.com/albertogeniola/MerossIot/issues/385",
    ],
)
def schema_drift(hit: Hit) -> Action | None:
    """A field of the result is renamed, retyped, nested or gone, as after an upgrade that nobody announced.

    It is the field that the agent most relies on, or the one that `field` names.
    """
    how = hit.options["how"]
    document = hit.document
    if hit.planning and not _is_worth_planning(hit, how):
        return None
    for fact in ranked_facts(hit):
        if fact.name and (fact.span is None or document.is_text):
            drift = _drift_text if document.is_text else _drift_data
            text = drift(document, fact, how)
            if text == hit.text:
                return None
            return Return(text, detail=f"with {fact.name} {how}")
    return None
