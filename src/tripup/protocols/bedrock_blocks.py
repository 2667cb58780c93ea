"""Reads and writes the content blocks of Bedrock's Converse API, whole and as stream events."""

from collections.abc import Iterable, Iterator
from typing import Any

from tripup.core.neutral import Message, Opaque, Part, Text, ToolCall, ToolResult
from tripup.protocols import http_responses
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_str, as_text, complete_members
from tripup.protocols.parts import Conversation, native, opaque, parts_for, role_of, text_parts

PROTOCOL = "bedrock"


def read_content(content: Any) -> list[Part]:
    """Reads a list of content blocks as neutral parts."""
    parts: list[Part] = []
    for block in as_dicts(content):
        use = as_dict(block.get("toolUse"))
        if "text" in block or "json" in block:
            parts += text_parts(as_text(block.get("text", block.get("json"))))
        elif use:
            parts.append(ToolCall(as_str(use.get("toolUseId")), as_str(use.get("name")), as_text(use.get("input"))))
        elif block and "cachePoint" not in block:  # a cache point moves to the newest message in each request
            parts.append(opaque(min(block), PROTOCOL, block))
    return parts


def read_messages(body: Json) -> tuple[Message, ...]:
    """Reads a request's system prompt and messages. Each tool result becomes a message of its own."""
    conversation = Conversation()
    conversation.add_system(read_content(body.get("system")))
    for message in as_dicts(body.get("messages")):
        blocks = as_dicts(message.get("content"))
        results = [as_dict(block["toolResult"]) for block in blocks if "toolResult" in block]
        for result in results:
            call_id = as_str(result.get("toolUseId"))
            failed = result.get("status") == "error"
            conversation.add_result(call_id, read_content(result.get("content")), is_error=failed)
        rest = read_content([block for block in blocks if "toolResult" not in block])
        if rest or not results:
            conversation.add(role_of(message.get("role")), rest)
    return tuple(conversation.messages)


def write_block(part: Part) -> Json:
    """Writes one part as a content block."""
    if isinstance(part, Text):
        return {"text": part.text}
    if isinstance(part, ToolCall):
        return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": complete_members(part.arguments)}}
    if isinstance(part, ToolResult):
        result = {"toolUseId": part.call_id, "content": [{"text": part.content}]}
        if part.is_error:
            result["status"] = "error"
        return {"toolResult": result}
    return native(part)


def write_blocks(parts: Iterable[Part]) -> list[Json]:
    """Writes a message's parts as content blocks. What a tool returned beside its text goes inside its result."""
    blocks: list[Json] = []
    for part, _ in parts_for(parts, PROTOCOL):
        if isinstance(part, Opaque) and blocks and "toolResult" in blocks[-1]:
            blocks[-1]["toolResult"]["content"].append(write_block(part))
        else:
            blocks.append(write_block(part))
    return blocks


def block_events(part: Part) -> Iterator[tuple[str, Json]]:
    """Yields the name and fields of each stream event of one block: its start, where it has one, and its deltas."""
    deltas: list[Json]
    if isinstance(part, Text):
        deltas = [{"text": piece} for piece in http_responses.deltas(part.text)]
    elif isinstance(part, ToolCall):
        yield "contentBlockStart", {"start": {"toolUse": {"toolUseId": part.id, "name": part.name}}}
        deltas = [{"toolUse": {"input": piece}} for piece in http_responses.deltas(part.arguments)]
    else:
        block = write_block(part)
        thought = as_dict(as_dict(block.get("reasoningContent")).get("reasoningText"))
        deltas = [{"reasoningContent": {name: thought[name]}} for name in ("text", "signature") if name in thought]
        deltas = deltas or [block]
    yield from (("contentBlockDelta", {"delta": delta}) for delta in deltas)


def assemble(events: Iterable[tuple[str, Json]]) -> Json:
    """Returns the response that a stream's events add up to. A tool's input stays text, since it may be cut."""
    response: Json = {}
    blocks: dict[int, Json] = {}
    for name, event in events:
        index = as_int(event.get("contentBlockIndex"))
        if name == "contentBlockStart":
            blocks[index] = as_dict(event.get("start"))
        elif name == "contentBlockDelta":
            _extend(blocks.setdefault(index, {}), as_dict(event.get("delta")))
        elif name == "contentBlockStop":
            use = as_dict(blocks.get(index, {}).get("toolUse"))
            if use:
                use["input"] = use.get("input") or "{}"  # a tool with no arguments sends no JSON
        elif name in ("messageStop", "metadata"):
            response |= event
    return {**response, "output": {"message": {"content": [block for _, block in sorted(blocks.items())]}}}


def _extend(block: Json, delta: Json) -> None:
    """Merges a delta into a block, in place. Strings are appended."""
    for name, value in delta.items():
        if name == "reasoningContent" and "redactedContent" not in as_dict(value):
            value = {"reasoningText": value}
        if isinstance(value, dict):
            block[name] = as_dict(block.get(name))
            _extend(block[name], value)
        elif isinstance(value, str):
            block[name] = as_str(block.get(name)) + value
        else:
            block[name] = value
