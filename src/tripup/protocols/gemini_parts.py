"""The contents, parts and schemas of Gemini's protocol."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tripup.core.neutral import Message, Part, Text, ToolCall, ToolResult
from tripup.protocols.loose import Json, as_dict, as_dicts, as_list, as_str, as_text, dumps, loads, present, without
from tripup.protocols.parts import (
    Conversation,
    attributes,
    is_made_up,
    made_up_id,
    native,
    opaque,
    own_parts,
    role_of,
    text_parts,
)

PROTOCOL = "gemini"
SIGNATURE = "thoughtSignature"
_WRAPPERS = ("output", "result", "content", "error")  # a response must be an object, so clients wrap a tool's value
_SNAKE = re.compile(r"_([a-z])")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")  # may come as text
_DATA_KINDS = ("inlineData", "fileData", "executableCode", "codeExecutionResult")


def camel(value: Any) -> Json:
    """The protocol takes each field's name in either case, and its own SDK mixes them."""
    return {_camel(name) if "_" in name else name: field for name, field in as_dict(value).items() if field is not None}


@lru_cache(maxsize=256)
def _camel(name: str) -> str:
    return _SNAKE.sub(lambda found: found[1].upper(), name)


def listed(value: Any) -> list[Json]:
    """Where a list is due, the protocol also takes one object."""
    return [camel(item) for item in ([value] if isinstance(value, dict) else as_dicts(value))]


def json_schema(schema: Any) -> Json:
    """Gemini's older schema notation, as JSON Schema."""
    fields = camel(schema)
    result = without(fields, "nullable", "propertyOrdering")
    if kind := as_str(fields.get("type")).lower():
        result["type"] = [kind, "null"] if fields.get("nullable") else kind
    result |= {name: int(count) for name in _COUNTS if (count := as_str(fields.get(name))[:18]).isdecimal()}
    if fields.get("nullable") and "enum" in fields:
        result["enum"] = [*as_list(fields["enum"]), None]
    if "properties" in fields:
        result["properties"] = {name: json_schema(field) for name, field in as_dict(fields["properties"]).items()}
    if "items" in fields:
        result["items"] = json_schema(fields["items"])
    if "anyOf" in fields:
        result["anyOf"] = [json_schema(choice) for choice in as_list(fields["anyOf"])]
        result["anyOf"] += [{"type": "null"}] if fields.get("nullable") else []
    return result


def read_parts(blocks: Iterable[Json], earlier_calls: int = 0) -> list[Part]:
    parts: list[Part] = []
    for block in blocks:
        signed = attributes(PROTOCOL, {SIGNATURE: block[SIGNATURE]}) if block.get(SIGNATURE) else []
        if call := as_dict(block.get("functionCall")):
            call_id = as_str(call.get("id")) or made_up_id(earlier_calls)
            parts += [*signed, ToolCall(call_id, as_str(call.get("name")), dumps(as_dict(call.get("args"))))]
            earlier_calls += 1
        elif block.get("thought") or (signed and block.get("text") == ""):
            parts.append(opaque("thought", PROTOCOL, block))
        elif "text" in block:
            parts += signed + text_parts(block["text"])
        elif block:
            kind = next((kind for kind in _DATA_KINDS if kind in block), min(block))
            parts.append(opaque(kind, PROTOCOL, block))
    return parts


def _wrapper(response: Json) -> str | None:
    if response.keys() == {"name", "content"}:  # Google's first examples, and the Vercel AI SDK
        return "content"
    return next((name for name in _WRAPPERS if name in response), None) if len(response) == 1 else None


def read_contents(body: Json) -> tuple[Message, ...]:
    conversation = Conversation()
    instruction = body.get("systemInstruction")
    if system := text_parts(instruction) or read_parts(listed(as_dict(instruction).get("parts"))):
        conversation.add("system", system)
    for content in listed(body.get("contents")):
        blocks = listed(content.get("parts"))
        results = [as_dict(block["functionResponse"]) for block in blocks if "functionResponse" in block]
        for result in results:
            response = as_dict(result.get("response"))
            wrapper = _wrapper(response)
            held = text_parts(as_text(response[wrapper] if wrapper else response))
            held += read_parts(listed(result.get("parts")))
            conversation.add_result(as_str(result.get("id")), held, as_str(result.get("name")), wrapper == "error")
        rest = read_parts((block for block in blocks if "functionResponse" not in block), conversation.calls)
        if rest or not results:
            conversation.add(role_of(content.get("role")), rest)
    return tuple(conversation.messages)


def write_response(result: ToolResult, old: Json) -> Json:
    """A result in the shape in which the client sent the one that it replaces."""
    wrapper, value = _wrapper(old), loads(result.content)
    if result.is_error:
        return {"error": result.content}
    if wrapper is None and isinstance(value, dict):
        return value
    if wrapper is None or wrapper == "error":
        return {"output": result.content}
    return {**old, wrapper: result.content if value is None or isinstance(old[wrapper], str) else value}


def write_parts(parts: Iterable[Part]) -> list[Json]:
    return [_write_part(part) | fields for part, fields in own_parts(parts, PROTOCOL)]


def _write_part(part: Part) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    if isinstance(part, ToolCall):
        return {"functionCall": {**_id(part.id), "name": part.name, "args": as_dict(loads(part.arguments))}}
    if isinstance(part, ToolResult):
        response = {"error" if part.is_error else "output": part.content}
        return {"functionResponse": {**_id(part.call_id), "name": part.name, "response": response}}
    return native(part)


def _id(call_id: str) -> Json:
    return {} if is_made_up(call_id) else present(id=call_id)


def join_texts(blocks: Iterable[Json]) -> list[Json]:
    """A stream's parts, with each run of text made one."""
    joined: list[Json] = []
    for block in blocks:
        last = joined[-1] if joined else {}
        if "text" in block and "text" in last and block.get("thought") == last.get("thought") and SIGNATURE not in last:
            joined[-1] = {**last, **block, "text": as_str(last["text"]) + as_str(block["text"])}
        else:
            joined.append(block)
    return joined
