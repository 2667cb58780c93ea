"""Carries an edit of an MCP result's text into its structured content, and checks that against the tool's schema."""

import difflib
import re
from collections.abc import Callable
from typing import Any

from tripup.core.values import is_number, json_or_text, leaves
from tripup.protocols.loose_json import Json, as_dict, as_list

_TOKEN = re.compile(r"\w+(?:[.@-]\w+)*")
_MOST_COMPARED = 5000  # tokens; the comparison is quadratic


def conforms(structured: Any, schema: Json) -> bool:
    """Returns whether a client accepts this structured content, or with None its absence, under an output schema."""
    from jsonschema import Draft202012Validator, validators  # slow to import
    from referencing import Registry

    if structured is None:
        return False
    try:
        validator = validators.validator_for(schema, Draft202012Validator)
        return bool(validator(schema, registry=Registry()).is_valid(structured))  # so that no $ref is fetched
    except Exception:  # the schema itself is broken, which the library reports in many ways
        return False


def wrapper(structured: Any) -> tuple[str, Any]:
    """Returns the only field of the structured content, in which servers wrap what is not an object."""
    fields = as_dict(structured)
    if len(fields) != 1:
        return "", None
    return next(iter(fields.items()))


def blanked(structured: Any) -> Any:
    """Returns data of the same shape that says nothing: its texts and lists are empty, and its numbers 0."""
    return _mapped(structured, lambda leaf: None if leaf is None else type(leaf)(), keep_items=False)


def structured_for(text: str, schema: Json) -> Json | None:
    """Returns structured content for a text that no server sent, given the tool's output schema."""
    value = json_or_text(text)
    fields = as_dict(schema.get("properties"))
    if len(fields) == 1:
        (name,) = fields
        kind = as_dict(fields[name]).get("type")
        if name not in as_dict(value):
            return _wrapped(name, text if kind == "string" else value, is_list=kind == "array")
    if schema and isinstance(value, dict):
        return value
    return None


def structured_with_text(structured: Any, old: str, new: str) -> Any:
    """Returns the structured content, edited as the text was.

    It is None where it cannot hold the new text, so that the truth does not get through by it.
    """
    name, wrapped = wrapper(structured)
    before = json_or_text(old)
    after = json_or_text(new)
    if structured == before and isinstance(after, dict):
        return after
    if name and wrapped == old:
        return {name: new}
    if name and wrapped == before and (not isinstance(after, str) or isinstance(before, str)):
        return _wrapped(name, after, is_list=isinstance(wrapped, list))
    if old and old in new:
        return _surrounded(structured, *new.split(old, 1))
    if not new.strip():
        return _mapped(structured, lambda leaf: "" if isinstance(leaf, str) else leaf, keep_items=False)
    if structured == before or wrapped == before:
        return None
    edited = _edited_alike(structured, old, new)
    return None if edited == structured else edited


def _wrapped(name: str, value: Any, is_list: bool) -> Json:
    """Puts a value in the wrapper. The fields that a list has gained, such as a cursor, go beside it."""
    lists = [key for key, child in as_dict(value).items() if isinstance(child, list)]
    if not is_list or len(lists) != 1:
        return {name: value}
    return {name if key == lists[0] else key: child for key, child in value.items()}


def _mapped(value: Any, change: Callable[[Any], Any], keep_items: bool = True) -> Any:
    """Returns the value with each leaf changed. Without `keep_items`, its lists are emptied."""
    if isinstance(value, dict):
        return {key: _mapped(child, change, keep_items) for key, child in value.items()}
    if isinstance(value, list):
        return [_mapped(child, change) for child in as_list(value) if keep_items]
    return change(value)


def _surrounded(structured: Any, ahead: str, behind: str) -> Any:
    """Puts round the longest string what a fault has put round the text."""
    longest = max((leaf for _, leaf in leaves(structured) if isinstance(leaf, str)), key=len, default=None)
    if longest is None:
        return as_dict(structured) | {"note": ahead + behind}
    return _mapped(structured, lambda leaf: ahead + leaf + behind if leaf is longest else leaf)


def _edited_alike(structured: Any, old: str, new: str) -> Any:
    """Changes in the data each word or number that changed in the text, which is prose about it."""
    before = _TOKEN.findall(old)[:_MOST_COMPARED]
    after = _TOKEN.findall(new)[:_MOST_COMPARED]
    swaps: dict[str, str] = {}
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if kind == "replace" and end - start == new_end - new_start:
            swaps.update(zip(before[start:end], after[new_start:new_end], strict=True))
    numbers = [(json_or_text(was), json_or_text(now)) for was, now in swaps.items()]

    def change(leaf: Any) -> Any:
        if isinstance(leaf, str):
            return _TOKEN.sub(lambda word: swaps.get(word[0], word[0]), leaf)
        return next((now for was, now in numbers if is_number(leaf) and was == leaf and is_number(now)), leaf)

    return _mapped(structured, change)
