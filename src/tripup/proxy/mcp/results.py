"""Reads an MCP result as the one text that faults and checks see, and carries an edit of it into the whole result."""

import difflib
import re
from collections.abc import Callable
from typing import Any

from tripup.core.values import dump_like, is_number, json_or_text, leaves
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_list, as_str, dumps, without

STRUCTURED = "structuredContent"
_TOKEN = re.compile(r"\w+(?:[.@-]\w+)*")
_MOST_COMPARED = 5000  # tokens; the comparison is quadratic


def _blocks_key(result: Json) -> str:
    return "contents" if "contents" in result else "content"


def _texts(result: Json) -> list[str]:
    return [block["text"] for block in as_dicts(result.get(_blocks_key(result))) if isinstance(block.get("text"), str)]


def _wrapper(result: Json) -> tuple[str, Any]:
    """Returns the only field of the structured content, in which servers wrap what is not an object."""
    structured = as_dict(result.get(STRUCTURED))
    if len(structured) != 1:
        return "", None
    return next(iter(structured.items()))


def _is_itemised(result: Json) -> bool:
    """Returns whether the result is a list, sent as one block for each item."""
    _, items = _wrapper(result)
    texts = _texts(result)
    if not isinstance(items, list) or len(items) != len(texts):
        return False
    return all(item in (text, json_or_text(text)) for item, text in zip(items, texts, strict=True))


def text_of(result: Json) -> str:
    """Returns a result as one text."""
    if _blocks_key(result) not in result:
        return dumps(without(result, "_meta"))
    if _is_itemised(result):
        return dumps(_wrapper(result)[1])
    texts = _texts(result)
    if texts:
        return "\n".join(texts)
    if STRUCTURED in result:
        return dumps(result[STRUCTURED])
    return " ".join(f"[{as_str(block.get('type')) or 'blob'}]" for block in as_dicts(result[_blocks_key(result)]))


def with_text(result: Json, text: str) -> Json:
    """Returns the result with another text, both in its blocks and in its structured content."""
    key = _blocks_key(result)
    value = json_or_text(text)
    if key not in result:
        return as_dict(value)
    old = as_dicts(result[key])
    blank = {"type": "text"} if key == "content" else {"uri": ""}
    template = next((block for block in old if "text" in block), blank)
    texts = [text]
    if _is_itemised(result) and isinstance(value, list):
        like = next(iter(_texts(result)), "")
        texts = [item if isinstance(item, str) else dump_like(like, item) for item in value]
    others = [block for block in old if "text" not in block and text.strip()]
    changed = result | {key: [*(template | {"text": part} for part in texts), *others]}
    if STRUCTURED not in result:
        return changed
    structured = _structured_with_text(result, text_of(result), text)
    if structured is None:
        return without(changed, STRUCTURED)
    return changed | {STRUCTURED: structured}


def structured_for(text: str, schema: Json) -> Json | None:
    """Returns structured content for a text that no server sent, given the tool's output schema."""
    value = json_or_text(text)
    fields = as_dict(schema.get("properties"))
    if len(fields) == 1:
        (name,) = fields
        if name not in as_dict(value):
            return {name: text if as_dict(fields[name]).get("type") == "string" else value}
    if schema and isinstance(value, dict):
        return value
    return None


def _structured_with_text(result: Json, old: str, new: str) -> Any:
    """Returns the structured content, edited as the text was.

    It is None where it cannot hold the new text, so that the truth does not get through by it.
    """
    structured = result[STRUCTURED]
    name, wrapped = _wrapper(result)
    before = json_or_text(old)
    after = json_or_text(new)
    if structured == before and isinstance(after, dict):
        return after
    if name and wrapped == old:
        return {name: new}
    if name and wrapped == before and (not isinstance(after, str) or isinstance(before, str)):
        return {name: after}
    if old and old in new:
        return _surrounded(structured, *new.split(old, 1))
    if not new.strip():
        return _mapped(structured, lambda leaf: "" if isinstance(leaf, str) else leaf, keep_items=False)
    if structured == before or wrapped == before:
        return None
    edited = _edited_alike(structured, old, new)
    return None if edited == structured else edited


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
