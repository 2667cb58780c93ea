"""The `patch` fault: the user's own edit of a tool's result, given as a JSONPath and a value."""

import copy
from functools import lru_cache
from typing import Any

from tripup.core.text import clip
from tripup.core.values import canonical, is_number
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, Options, fault
from tripup.faults.facts import facts_in, rewritten


@lru_cache(maxsize=256)
def _compiled(path: str) -> Any:
    from jsonpath_ng.ext.parser import parse  # slow to import

    try:
        return parse(path)
    except Exception as error:  # its lexer and parser raise several kinds
        raise ValueError(f'`path` is a JSONPath such as $.items[0].price, not "{path}" ({error})') from None


def _check_options(options: Options) -> None:
    lacks_value = "value" not in options and options.get("how") != "delete"
    if not options.get("path") or lacks_value:
        raise ValueError("it needs `path` and `value`, as in patch,path=$.total,value=0")
    _compiled(options["path"])


def _is_same_type(old: Any, new: Any) -> bool:
    return type(old) is type(new) or (is_number(old) and is_number(new))


def _patch_text(hit: Hit, path: str, value: Any) -> str | None:
    """Replaces labelled values in a text: `$.total` is what follows "total:" or "total=", as in a report or a repr."""
    label = path.rpartition(".")[2].casefold()
    facts = [fact for fact in facts_in(hit.document) if fact.name.casefold() == label]
    if not facts:
        return None
    return rewritten(hit.document, dict.fromkeys(facts, value))


def _patch_data(hit: Hit, expression: Any, value: Any, how: str) -> tuple[str | None, list[Any]]:
    """Returns the edited result, or None if the edit changes nothing, and the values that the path matched."""
    data = copy.deepcopy(hit.data)
    try:
        matched = [match.value for match in expression.find(data)]
        if how == "delete":
            data = expression.filter(lambda _: True, data)
        elif matched:
            data = expression.update(data, value)
        elif how == "add":
            data = expression.update_or_create(data, value)
    except (TypeError, KeyError, IndexError, AttributeError):  # the path is for a result of another shape
        return None, []
    if canonical(data) == canonical(hit.data):
        return None, matched
    return hit.document.dump(data), matched


@fault(
    "patch",
    family="lie",
    sweep=(),
    options={"path": "", "value": None, "how": ("set", "add", "delete"), "detectable": False},
    vet=_check_options,
)
def patch(hit: Hit) -> Action | None:
    """Your own edit: every match of the JSONPath `path` becomes `value`.

    `how=add` also makes a field that is not there, and `how=delete` removes the matches. In plain text, `$` is the
    whole result and `$.total` is what follows `total:` or `total=`. An edit that keeps the value's type counts as
    undetectable, unless you set `detectable=true`.
    """
    path = hit.options["path"]
    value = hit.options["value"]
    how = hit.options["how"]
    deletes = how == "delete"
    expression = _compiled(path)
    text: str | None
    if path == "$":
        text = "" if deletes else hit.document.dump(value)
        is_plausible = _is_same_type(hit.data, value)
    elif hit.document.is_text:
        text = _patch_text(hit, path, "" if deletes else value)
        is_plausible = not deletes and value is not None
    else:
        text, matched = _patch_data(hit, expression, value, how)
        is_plausible = not deletes and all(_is_same_type(old, value) for old in matched)
    if text is None or text == hit.text:
        return None
    detail = f"with {path} gone"
    if not deletes:
        detail = f"with {path} set to {clip(canonical(value), 40)}"
    return Return(text, detail=detail, undetectable=is_plausible and not hit.options["detectable"])
