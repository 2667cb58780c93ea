"""Converts a message of OpenAI's Chat Completions API to and from the chunks of a stream."""

from collections.abc import Iterator
from typing import Any

from tripup.protocols import http_responses, sse
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_str, loads, present, without


def write_deltas(message: Json) -> Iterator[Json]:
    """Yields the deltas that stream a message: its text, then each tool call."""
    calls = as_dicts(message.get("tool_calls"))
    # These fields go with the first delta only.
    opening = {"role": "assistant", "content": None, **without(message, "role", "content", "tool_calls")}
    if message["content"] is not None:
        yield {**opening, "content": ""}
        yield from ({"content": piece} for piece in http_responses.deltas(message["content"]))
        opening = {}
    elif not calls:
        yield opening
    for index, call in enumerate(calls):
        function = as_dict(call.get("function"))
        start = {"index": index, **call}
        if function:
            start["function"] = {**function, "arguments": ""}
        yield {**opening, "tool_calls": [start]}
        opening = {}
        for piece in http_responses.deltas(as_str(function.get("arguments"))):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def assemble(body: bytes) -> Json:
    """Returns the completion that a stream's chunks add up to. Only the first choice is kept."""
    completion: Json = {}
    message: Json = {}
    calls: list[Json] = []
    open_calls: dict[int, Json] = {}
    finish = None
    for event in sse.parse(body):
        chunk = as_dict(loads(event.data))
        if chunk.get("error"):
            break
        if event.data == "[DONE]":
            finish = finish or "stop"
        completion |= present(id=chunk.get("id"), model=chunk.get("model"), usage=chunk.get("usage"))
        for choice in as_dicts(chunk.get("choices")):
            if choice.get("index"):
                continue
            delta = as_dict(choice.get("delta"))
            finish = choice.get("finish_reason") or finish
            _extend(message, without(delta, "role", "tool_calls"))
            for call in as_dicts(delta.get("tool_calls")):
                _extend(_call_for(call, calls, open_calls), without(call, "index"))
    message["tool_calls"] = calls
    return {**completion, "choices": [{"message": message, "finish_reason": finish}]}


def _call_for(delta: Json, calls: list[Json], open_calls: dict[int, Json]) -> Json:
    """Returns the call that a delta continues, or starts a new one."""
    index = as_int(delta.get("index"))
    if index not in open_calls or _starts_another_call(delta, open_calls[index]):
        open_calls[index] = {}
        calls.append(open_calls[index])
    return open_calls[index]


def _starts_another_call(delta: Json, call: Json) -> bool:
    """Returns whether a delta has a name and a new id. Some servers number every call 0, or not at all."""
    has_name = as_dict(delta.get("function")).get("name")
    has_new_id = delta.get("id") and call.get("id") and call["id"] != delta["id"]
    return bool(has_name and has_new_id)


def _as_blocks(content: Any) -> Any:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content


def _join_mixed_content(old: Any, new: Any) -> Any:
    """Joins two pieces of content, of which one is a string and the other a list of blocks."""
    blocks = _as_blocks(old)
    if isinstance(new, str) and blocks and isinstance(as_dict(blocks[-1]).get("text"), str):
        blocks[-1]["text"] += new
    else:
        blocks += _as_blocks(new)
    return blocks


def _extend(whole: Json, delta: Json) -> None:
    """Merges a delta into a message or a call, in place. Strings and lists are appended, except those that name it."""
    for name, value in delta.items():
        old = whole.get(name)
        if name == "content" and {type(old), type(value)} == {str, list}:  # Mistral thinks in blocks, then writes text
            whole[name] = _join_mixed_content(old, value)
        elif isinstance(old, dict) and isinstance(value, dict):
            _extend(old, value)
        elif isinstance(value, str | list) and type(old) is type(value) and name not in ("id", "type", "name"):
            whole[name] += value
        elif value is not None and not old:
            whole[name] = value
