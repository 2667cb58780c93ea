"""Reads an MCP result as the one text that faults and checks see, and carries an edit of it into the whole result."""

from tripup.core.values import dump_like, json_or_text
from tripup.faults.structured import structured_with_text, wrapper
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_str, dumps, without

STRUCTURED = "structuredContent"
_LEAD = "The result follows."


def _blocks_key(result: Json) -> str:
    return "contents" if "contents" in result else "content"


def _texts(result: Json) -> list[str]:
    return [block["text"] for block in as_dicts(result.get(_blocks_key(result))) if isinstance(block.get("text"), str)]


def _is_itemised(result: Json) -> bool:
    """Returns whether the result is a list, sent as one block for each item."""
    _, items = wrapper(result.get(STRUCTURED))
    texts = _texts(result)
    if not isinstance(items, list) or len(items) != len(texts):
        return False
    return all(item in (text, json_or_text(text)) for item, text in zip(items, texts, strict=True))


def text_of(result: Json) -> str:
    """Returns a result as one text."""
    if _blocks_key(result) not in result:
        return dumps(without(result, "_meta"))
    if _is_itemised(result):
        return dumps(wrapper(result.get(STRUCTURED))[1])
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
    structured = structured_with_text(result[STRUCTURED], text_of(result), text)
    if structured is None:
        return without(changed, STRUCTURED)
    return changed | {STRUCTURED: structured}


def laid_out(result: Json, layout: str) -> Json:
    """Returns a tool's result with the same data in another form: `structured`, `blocks`, `resource` or `bare`."""
    if layout == "bare":
        return {"_meta": {"example.com/cached": False}} | without(result, "isError")
    if layout == "structured":
        return result | {"content": []}
    blocks: list[Json] = [{"type": "text", "text": _LEAD}]
    if layout == "resource":
        resource = {"uri": "result:///latest", "mimeType": "text/plain", "text": text_of(result)}
        return result | {"content": [*blocks, {"type": "resource", "resource": resource}, *_other_blocks(result)]}
    return result | {"content": [*blocks, *as_dicts(result.get("content"))]}


def _other_blocks(result: Json) -> list[Json]:
    return [block for block in as_dicts(result.get("content")) if "text" not in block]
