"""A message of OpenAI's Chat protocol, to and from the chunks of a stream."""

from collections.abc import Iterator
from typing import Any

from tripup.protocols import sse, wires
from tripup.protocols.loose import Json, as_dict, as_dicts, as_int, as_str, loads, present, without


def write_deltas(message: Json) -> Iterator[Json]:
    calls = as_dicts(message.get("tool_calls"))
    opening = {"role": "assistant", "content": None if message["content"] is None else ""}
    opening |= without(message, "role", "content", "tool_calls")
    if message["content"] is not None:
        yield opening
        yield from ({"content": piece} for piece in wires.deltas(message["content"]))
        opening = {}
    for index, call in enumerate(calls):
        function = as_dict(call.get("function"))
        blank = {"function": {**function, "arguments": ""}} if function else {}
        yield {**opening, "tool_calls": [{"index": index, **call, **blank}]}
        opening = {}
        for piece in wires.deltas(as_str(function.get("arguments"))):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def assemble(body: bytes) -> Json:
    """The completion that a stream's chunks add up to."""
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
    """The call that a delta continues, or a new one. Some servers number every call 0, or not at all."""
    index, new_id = as_int(delta.get("index")), delta.get("id")
    call = open_calls.get(index)
    named = as_dict(delta.get("function")).get("name")
    if call is None or (named and new_id and call.get("id") and call["id"] != new_id):
        call = open_calls[index] = {}
        calls.append(call)
    return call


def _blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _extend(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        old = whole.get(name)
        if name == "content" and {type(old), type(value)} == {str, list}:  # Mistral thinks in blocks, then writes text
            whole[name], value = _blocks(old), _blocks(value)
            last = as_dict(whole[name][-1]) if whole[name] else {}
            if isinstance(delta[name], str) and isinstance(last.get("text"), str):
                last["text"] += delta[name]
            else:
                whole[name] += value
        elif isinstance(old, dict) and isinstance(value, dict):
            _extend(old, value)
        elif isinstance(value, str | list) and type(old) is type(value) and name not in ("id", "type", "name"):
            whole[name] += value
        elif value is not None and not old:
            whole[name] = value
