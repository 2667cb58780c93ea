import copy
from functools import lru_cache
from typing import Any

from tripup.core.text import clip
from tripup.core.values import canonical, is_number
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, Options, fault
from tripup.faults.facts import rewritten, stated


@lru_cache(maxsize=256)
def _compiled(path: str) -> Any:
    from jsonpath_ng.ext.parser import parse  # slow to import

    try:
        return parse(path)
    except Exception as error:  # its lexer and parser raise several kinds
        raise ValueError(f'`path` is a JSONPath such as $.items[0].price, not "{path}" ({error})') from None


def _vet(options: Options) -> None:
    if not options.get("path") or ("value" not in options and options.get("how") != "delete"):
        raise ValueError("it needs `path` and `value`, as in patch,path=$.total,value=0")
    _compiled(options["path"])


def _alike(old: Any, new: Any) -> bool:
    return type(old) is type(new) or (is_number(old) and is_number(new))


def _in_text(hit: Hit, path: str, value: Any) -> str | None:
    """`$.total` finds the value after "total:" or "total=", as in a report or an object's repr."""
    facts = [fact for fact in stated(hit.document) if fact.name.casefold() == path.rpartition(".")[2].casefold()]
    return rewritten(hit.document, dict.fromkeys(facts, value)) if facts else None


@fault(
    "patch",
    family="lie",
    sweep=(),
    options={"path": "", "value": None, "how": ("set", "add", "delete"), "detectable": False},
    vet=_vet,
)
def patch(hit: Hit) -> Action | None:
    """Your own edit: every match of the JSONPath `path` becomes `value`.

    `how=add` also makes a field that is not there, and `how=delete` removes the matches. In plain text, `$` is the
    whole result and `$.total` is what follows `total:` or `total=`. An edit that keeps the value's type counts as
    undetectable, unless you set `detectable=true`.
    """
    path, value, how = (hit.options[key] for key in ("path", "value", "how"))
    expression, data = _compiled(path), copy.deepcopy(hit.data)
    text: str | None
    if path == "$":
        text, plausible = "" if how == "delete" else hit.document.dump(value), _alike(data, value)
    elif hit.document.is_text:
        text, plausible = _in_text(hit, path, "" if how == "delete" else value), how != "delete" and value is not None
    else:
        try:
            old = [match.value for match in expression.find(data)]
            if how == "delete":
                data = expression.filter(lambda _: True, data)
            elif old or how == "add":
                data = (expression.update if old else expression.update_or_create)(data, value)
        except (TypeError, KeyError, IndexError, AttributeError):  # the path is for a result of another shape
            return None
        text = hit.document.dump(data) if canonical(data) != canonical(hit.data) else None
        plausible = how != "delete" and all(_alike(one, value) for one in old)
    if text is None or text == hit.text:
        return None
    detail = f"with {path} gone" if how == "delete" else f"with {path} set to {clip(canonical(value), 40)}"
    return Return(text, detail=detail, undetectable=plausible and not hit.options["detectable"])
