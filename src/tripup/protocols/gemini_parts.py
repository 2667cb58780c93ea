"""Reads and writes the contents, parts and schemas of Gemini's API."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tripup.core.neutral import Message, Part, Text, ToolCall, ToolResult
from tripup.protocols.loose_json import (
    Json,
    as_dict,
    as_dicts,
    as_list,
    as_str,
    as_text,
    dumps,
    loads,
    present,
    without,
)
from tripup.protocols.parts import (
    Conversation,
    attributes,
    is_made_up,
    made_up_id,
    native,
    opaque,
    parts_for,
    role_of,
    text_parts,
)

PROTOCOL = "gemini"
SIGNATURE = "thoughtSignature"
SKIP_SIGNATURE = "skip_thought_signature_validator"  # what Gemini documents for calls that another model made
_WRAPPERS = ("output", "result", "content", "error")  # a response must be an object, so clients wrap a tool's value
_SNAKE = re.compile(r"_([a-z])")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")  # may come as text
_MOST_DIGITS = 18  # so that a count fits in 64 bits
_DATA_KINDS = ("inlineData", "fileData", "executableCode", "codeExecutionResult")


def camel_keys(value: Any) -> Json:
    """Returns an object with its keys in camel case and its nulls left out.

    The protocol takes each field's name in camel case or snake case, and its own SDK mixes them.
    """
    fields = {}
    for name, field in as_dict(value).items():
        if field is None:
            continue
        if "_" in name:
            name = _camel_case(name)
        fields[name] = field
    return fields


@lru_cache(maxsize=256)
def _camel_case(name: str) -> str:
    return _SNAKE.sub(lambda found: found[1].upper(), name)


def as_objects(value: Any) -> list[Json]:
    """Returns a list of objects with keys in camel case. Where a list is due, the protocol also takes one object."""
    if isinstance(value, dict):
        return [camel_keys(value)]
    return [camel_keys(item) for item in as_dicts(value)]


def json_schema(schema: Any) -> Json:
    """Converts a schema in Gemini's older notation to JSON Schema."""
    fields = camel_keys(schema)
    result = without(fields, "nullable", "propertyOrdering")
    kind = as_str(fields.get("type")).lower()
    if kind:
        result["type"] = [kind, "null"] if fields.get("nullable") else kind
    for name in _COUNTS:
        count = as_str(fields.get(name))[:_MOST_DIGITS]
        if count.isdecimal():
            result[name] = int(count)
    if fields.get("nullable") and "enum" in fields:
        result["enum"] = [*as_list(fields["enum"]), None]
    if "properties" in fields:
        result["properties"] = {name: json_schema(field) for name, field in as_dict(fields["properties"]).items()}
    if "items" in fields:
        result["items"] = json_schema(fields["items"])
    if "anyOf" in fields:
        result["anyOf"] = [json_schema(choice) for choice in as_list(fields["anyOf"])]
        if fields.get("nullable"):
            result["anyOf"].append({"type": "null"})
    return result


def read_parts(blocks: Iterable[Json], earlier_calls: int = 0) -> list[Part]:
    """Reads Gemini's parts as neutral ones. A call with no id is numbered on from `earlier_calls`."""
    parts: list[Part] = []
    for block in blocks:
        signature: list[Part] = []
        if block.get(SIGNATURE):
            signature = attributes(PROTOCOL, {SIGNATURE: block[SIGNATURE]})
        call = as_dict(block.get("functionCall"))
        if call:
            call_id = as_str(call.get("id")) or made_up_id(earlier_calls)
            parts += [*signature, ToolCall(call_id, as_str(call.get("name")), dumps(as_dict(call.get("args"))))]
            earlier_calls += 1
        elif block.get("thought") or (signature and block.get("text") == ""):
            parts.append(opaque("thought", PROTOCOL, block))
        elif "text" in block:
            parts += signature + text_parts(block["text"])
        elif block:
            kind = next((kind for kind in _DATA_KINDS if kind in block), min(block))
            parts.append(opaque(kind, PROTOCOL, block))
    return parts


def _wrapper_key(response: Json) -> str | None:
    """Returns the key under which the client wrapped a tool's value, or None if the response is the value."""
    if response.keys() == {"name", "content"}:  # Google's first examples, and the Vercel AI SDK
        return "content"
    if len(response) != 1:
        return None
    return next((name for name in _WRAPPERS if name in response), None)


def read_contents(body: Json) -> tuple[Message, ...]:
    """Reads a request's system instruction and contents. Each tool result becomes a message of its own."""
    conversation = Conversation()
    instruction = body.get("systemInstruction")
    conversation.add_system(text_parts(instruction) or read_parts(as_objects(as_dict(instruction).get("parts"))))
    for content in as_objects(body.get("contents")):
        blocks = as_objects(content.get("parts"))
        results = [as_dict(block["functionResponse"]) for block in blocks if "functionResponse" in block]
        for result in results:
            response = as_dict(result.get("response"))
            wrapper = _wrapper_key(response)
            returned = text_parts(as_text(response[wrapper] if wrapper else response))
            returned += read_parts(as_objects(result.get("parts")))
            conversation.add_result(as_str(result.get("id")), returned, as_str(result.get("name")), wrapper == "error")
        rest = read_parts((block for block in blocks if "functionResponse" not in block), conversation.calls)
        if rest or not results:
            conversation.add(role_of(content.get("role")), rest)
    return tuple(conversation.messages)


def write_response(result: ToolResult, old: Json) -> Json:
    """Writes a tool's result in the shape in which the client sent `old`, the one that it replaces."""
    wrapper = _wrapper_key(old)
    value = loads(result.content)
    if result.is_error:
        return {"error": result.content}
    if wrapper is None and isinstance(value, dict):
        return value
    if wrapper is None or wrapper == "error":
        return {"output": result.content}
    if value is None or isinstance(old[wrapper], str):
        return {**old, wrapper: result.content}
    return {**old, wrapper: value}


def write_parts(parts: Iterable[Part]) -> list[Json]:
    """Writes neutral parts as Gemini's, each with its signature if it has one."""
    return [_write_part(part) | fields for part, fields in parts_for(parts, PROTOCOL)]


def _write_part(part: Part) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    if isinstance(part, ToolCall):
        return {"functionCall": {**_id_field(part.id), "name": part.name, "args": as_dict(loads(part.arguments))}}
    if isinstance(part, ToolResult):
        response = {"error" if part.is_error else "output": part.content}
        return {"functionResponse": {**_id_field(part.call_id), "name": part.name, "response": response}}
    return native(part)


def _id_field(call_id: str) -> Json:
    if is_made_up(call_id):
        return {}
    return present(id=call_id)


def join_texts(blocks: Iterable[Json]) -> list[Json]:
    """Joins each run of text in a stream's parts into one part."""
    joined: list[Json] = []
    for block in blocks:
        if joined and _continues(joined[-1], block):
            last = joined[-1]
            joined[-1] = {**last, **block, "text": as_str(last["text"]) + as_str(block["text"])}
        else:
            joined.append(block)
    return joined


def _continues(last: Json, block: Json) -> bool:
    """Returns whether a part continues the text of the one before it. A signature ends a text."""
    are_texts = "text" in block and "text" in last
    return are_texts and block.get("thought") == last.get("thought") and SIGNATURE not in last
