import re
from typing import Any

from tripup.core.naming import name_words
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.documents import Document, Place, nodes
from tripup.faults.facts import Fact, by_weight, rewritten, stated

_WAYS = ("renamed", "retyped", "nested", "gone")


def _renamed(name: str) -> str:
    """The other naming convention, where the name has several words."""
    first, *rest = name_words(name) or [name]
    other = first + "".join(map(str.title, rest)) if "_" in name else "_".join([first, *rest])
    return other if rest and other != name else f"{name}_value"


def _retyped(fact: Fact, value: Any) -> Any:
    if not isinstance(value, str):
        return str(value).lower()
    same = Fact(fact.name, value, ())
    return same.number if same.is_quantity else [value]


def _drifted(record: dict[Any, Any], fact: Fact, how: str) -> dict[Any, Any]:
    name, value = fact.name, record[fact.name]
    new = {
        "renamed": {_renamed(name): value},
        "retyped": {name: _retyped(fact, value)},
        "nested": {name: {"value": value}},
        "gone": {},
    }[how]
    return {key: child for old in record for key, child in (new if old == name else {old: record[old]}).items()}


def _shape(place: Place) -> Place:
    return tuple(step if isinstance(step, str) else 0 for step in place)


def _in_data(document: Document, fact: Fact, how: str) -> str:
    """A new version changes every record alike."""
    holder = _shape(fact.place[: len(fact.place) - 1 - fact.place[::-1].index(fact.name)])
    records = [
        (place, value) for place, value in nodes(document.data) if isinstance(value, dict) and fact.name in value
    ]
    return document.text_with(
        {place: _drifted(value, fact, how) for place, value in records if _shape(place) == holder}
    )


def _in_text(document: Document, fact: Fact, how: str) -> str:
    label = rf"(?<!\w){re.escape(fact.name)}(?=[\"'*]*\s?[:=>])"
    alike = [other for other in stated(document) if other.name == fact.name]
    if how == "renamed":
        return document.dump(re.sub(label, _renamed(fact.name), document.data))
    if how == "gone":
        values = "|".join(re.escape(other.value) for other in alike)
        field = rf"[<\"'*]*{label}[^\n]{{1,30}}?(?:{values})(?:[\"']\)(?=[,)}}])|[\"']|</\w+>)?[,;]?[ \n]?"
        return document.dump(re.sub(field, "", document.data))
    form = "[{}]" if how == "retyped" else "(value={})"
    return rewritten(document, {other: form.format(other.value) for other in alike})


@fault(
    "schema-drift",
    family="drift",
    options={"how": _WAYS, "field": ""},
    variants=[{}, *({"how": how} for how in _WAYS[1:])],
)
def schema_drift(hit: Hit) -> Action | None:
    """A field of the result is renamed, retyped, nested or gone, as after an upgrade that nobody announced.

    It is the field that the agent most relies on, or the one that `field` names.
    """
    how, document = hit.options["how"], hit.document
    if hit.planning and how != "renamed" and (hit.call.write or (document.is_text and how != "gone")):
        return None
    for fact in by_weight(hit):
        if fact.name and (fact.span is None or document.is_text):
            text = (_in_text if document.is_text else _in_data)(document, fact, how)
            return Return(text, detail=f"with {fact.name} {how}") if text != hit.text else None
    return None
