"""A result as the one text that faults and checks see, and an edit of that text carried into all of the result."""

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
    """The only field of the structured content, as servers wrap what is not an object."""
    structured = as_dict(result.get(STRUCTURED))
    return next(iter(structured.items())) if len(structured) == 1 else ("", None)


def _is_itemised(result: Json) -> bool:
    """A list, sent as one block an item."""
    items, texts = _wrapper(result)[1], _texts(result)
    if not isinstance(items, list) or len(items) != len(texts):
        return False
    return all(item in (text, json_or_text(text)) for item, text in zip(items, texts, strict=True))


def text_of(result: Json) -> str:
    if _blocks_key(result) not in result:
        return dumps(without(result, "_meta"))
    if _is_itemised(result):
        return dumps(_wrapper(result)[1])
    if texts := _texts(result):
        return "\n".join(texts)
    if STRUCTURED in result:
        return dumps(result[STRUCTURED])
    return " ".join(f"[{as_str(block.get('type')) or 'blob'}]" for block in as_dicts(result[_blocks_key(result)]))


def with_text(result: Json, text: str) -> Json:
    key, value = _blocks_key(result), json_or_text(text)
    if key not in result:
        return as_dict(value)
    old = as_dicts(result[key])
    model = next((block for block in old if "text" in block), {"type": "text"} if key == "content" else {"uri": ""})
    texts = [text]
    if _is_itemised(result) and isinstance(value, list):
        like = next(iter(_texts(result)), "")
        texts = [item if isinstance(item, str) else dump_like(like, item) for item in value]
    others = [block for block in old if "text" not in block and text.strip()]
    changed = result | {key: [*(model | {"text": part} for part in texts), *others]}
    if STRUCTURED not in result:
        return changed
    structured = _alike(result, text_of(result), text)
    return without(changed, STRUCTURED) if structured is None else changed | {STRUCTURED: structured}


def structured_for(text: str, schema: Json) -> Json | None:
    """Structured content for a text that no server sent, given the tool's output schema."""
    value, fields = json_or_text(text), as_dict(schema.get("properties"))
    if len(fields) == 1 and (name := next(iter(fields))) not in as_dict(value):
        return {name: text if as_dict(fields[name]).get("type") == "string" else value}
    return value if schema and isinstance(value, dict) else None


def _alike(result: Json, old: str, new: str) -> Any:
    """None where the structured content cannot hold the new text, so that the truth does not get through by it."""
    structured, (name, wrapped) = result[STRUCTURED], _wrapper(result)
    before, after = json_or_text(old), json_or_text(new)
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
    if isinstance(value, dict):
        return {key: _mapped(child, change, keep_items) for key, child in value.items()}
    if isinstance(value, list):
        return [_mapped(child, change) for child in as_list(value) if keep_items]
    return change(value)


def _surrounded(structured: Any, ahead: str, behind: str) -> Any:
    """What was put round the text goes round the longest string."""
    longest = max((leaf for _, leaf in leaves(structured) if isinstance(leaf, str)), key=len, default=None)
    if longest is None:
        return as_dict(structured) | {"note": ahead + behind}
    return _mapped(structured, lambda leaf: ahead + leaf + behind if leaf is longest else leaf)


def _edited_alike(structured: Any, old: str, new: str) -> Any:
    """The text is prose about the data: each word or number that changed in one changes in the other."""
    before, after = _TOKEN.findall(old)[:_MOST_COMPARED], _TOKEN.findall(new)[:_MOST_COMPARED]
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
