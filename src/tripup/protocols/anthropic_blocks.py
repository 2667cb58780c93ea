"""Reads and writes the content blocks of Anthropic's Messages API, whole and as stream events."""

from collections.abc import Iterable, Iterator
from typing import Any

from tripup.core.neutral import Message, Opaque, Part, Text, ToolCall, ToolResult
from tripup.protocols import http_responses
from tripup.protocols.loose_json import (
    Json,
    as_dict,
    as_int,
    as_list,
    as_str,
    as_text,
    complete_members,
    dumps,
    present,
)
from tripup.protocols.parts import Conversation, content_parts, native, parts_for, read_text_block, role_of, text_parts

PROTOCOL = "anthropic"


def _read_block(block: Json) -> list[Part] | None:
    if block.get("type") == "tool_use":
        return [ToolCall(as_str(block.get("id")), as_str(block.get("name")), as_text(block.get("input")))]
    return read_text_block(block)


def read_content(content: Any) -> list[Part]:
    """Reads a message's content, which is a string or a list of blocks, as neutral parts."""
    return content_parts(content, PROTOCOL, _read_block)


def is_result(block: Any) -> bool:
    """Returns whether a block is a tool's result."""
    return as_dict(block).get("type") == "tool_result"


def read_messages(body: Json) -> tuple[Message, ...]:
    """Reads a request's system prompt and messages. Each tool result becomes a message of its own."""
    conversation = Conversation()
    conversation.add_system(read_content(body.get("system")))
    for entry in as_list(body.get("messages")):
        message = entry if isinstance(entry, dict) else {"content": entry}
        content = message.get("content")
        results = [block for block in as_list(content) if is_result(block)]
        for block in results:
            call_id = as_str(block.get("tool_use_id"))
            conversation.add_result(call_id, read_content(block.get("content")), is_error=bool(block.get("is_error")))
        if results:
            content = [block for block in as_list(content) if not is_result(block)]
        rest = read_content(content)
        if rest or not results:
            conversation.add(role_of(message.get("role")), rest)
    return tuple(conversation.messages)


def write_block(part: Part) -> Json:
    """Writes one part as a content block."""
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": complete_members(part.arguments)}
    if isinstance(part, ToolResult):
        result = {"type": "tool_result", "tool_use_id": part.call_id, "content": part.content}
        return result | present(is_error=part.is_error or None)
    return native(part)


def write_blocks(parts: Iterable[Part]) -> list[Json]:
    """Writes a message's parts as content blocks. What a tool returned beside its text goes inside its result."""
    blocks: list[Json] = []
    for part, _ in parts_for(parts, PROTOCOL):
        if isinstance(part, Opaque) and blocks and is_result(blocks[-1]):  # an image that the tool returned
            content = blocks[-1]["content"]
            if not isinstance(content, list):
                content = write_blocks(text_parts(content))
            blocks[-1]["content"] = [*content, native(part)]
        else:
            blocks.append(write_block(part))
    return blocks


def block_events(part: Part, index: int) -> Iterator[Json]:
    """Yields the stream events of one block: its start and its deltas. The caller adds the stop, unless it is cut."""
    block = write_block(part)
    blank: Json = {}
    deltas: list[Json] = []
    if isinstance(part, Text):
        blank = {"text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in http_responses.deltas(part.text)]
    elif "input" in block:
        blank = {"input": {}}
        arguments = part.arguments if isinstance(part, ToolCall) else dumps(block["input"])
        deltas = [
            {"type": "input_json_delta", "partial_json": piece} for piece in ["", *http_responses.deltas(arguments)]
        ]
    elif block.get("type") == "thinking":
        blank = {"thinking": "", "signature": ""}
        thinking = http_responses.deltas(as_str(block.get("thinking")))
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in thinking]
        deltas.append({"type": "signature_delta", "signature": as_str(block.get("signature"))})
    yield {"type": "content_block_start", "index": index, "content_block": block | blank}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)


def assemble(events: list[Json]) -> Json:
    """Returns the message that a stream's events add up to. A tool's input stays text, since it may be cut."""
    message: Json = {}
    blocks: dict[int, Json] = {}
    inputs: dict[int, str] = {}
    for event in events:
        kind = event.get("type")
        index = as_int(event.get("index"))
        delta = as_dict(event.get("delta"))
        if kind == "message_start":
            message = as_dict(event.get("message"))
        elif kind == "message_delta":
            counted = {name: tokens for name, tokens in as_dict(event.get("usage")).items() if tokens}
            message |= {"stop_reason": delta.get("stop_reason"), "usage": as_dict(message.get("usage")) | counted}
        elif kind == "content_block_start":
            blocks[index] = as_dict(event.get("content_block"))
            if blocks[index].get("input") == {}:
                inputs[index] = ""
        elif kind == "content_block_stop" and inputs.get(index) == "":
            del inputs[index]  # a tool with no arguments sends no JSON
        elif kind == "content_block_delta" and index in blocks:
            if "partial_json" in delta:
                inputs[index] = inputs.get(index, "") + as_str(delta["partial_json"])
            for field in ("text", "thinking", "signature", "content"):
                if field in delta:
                    blocks[index][field] = as_str(blocks[index].get(field)) + as_str(delta[field])
    for index, text in inputs.items():
        blocks[index]["input"] = text if blocks[index].get("type") == "tool_use" else complete_members(text)
    return {"stop_reason": None, **message, "content": [block for _, block in sorted(blocks.items())]}
