"""The content blocks of Anthropic's Messages protocol, whole and as stream events."""

from collections.abc import Iterable, Iterator
from typing import Any

from tripup.core.neutral import Message, Opaque, Part, Text, ToolCall, ToolResult
from tripup.protocols import wires
from tripup.protocols.loose import Json, as_dict, as_int, as_list, as_str, as_text, complete_members, dumps, present
from tripup.protocols.parts import Conversation, content_parts, native, own_parts, role_of, text_block, text_parts

PROTOCOL = "anthropic"


def _read_block(block: Json) -> list[Part] | None:
    if block.get("type") == "tool_use":
        return [ToolCall(as_str(block.get("id")), as_str(block.get("name")), as_text(block.get("input")))]
    return text_block(block)


def read_content(content: Any) -> list[Part]:
    return content_parts(content, PROTOCOL, _read_block)


def is_result(block: Any) -> bool:
    return as_dict(block).get("type") == "tool_result"


def read_messages(body: Json) -> tuple[Message, ...]:
    conversation = Conversation()
    if system := read_content(body.get("system")):
        conversation.add("system", system)
    for entry in as_list(body.get("messages")):
        message = entry if isinstance(entry, dict) else {"content": entry}
        content = message.get("content")
        results = [block for block in as_list(content) if is_result(block)]
        for block in results:
            call_id, failed = as_str(block.get("tool_use_id")), bool(block.get("is_error"))
            conversation.add_result(call_id, read_content(block.get("content")), is_error=failed)
        rest = read_content([block for block in as_list(content) if not is_result(block)] if results else content)
        if rest or not results:
            conversation.add(role_of(message.get("role")), rest)
    return tuple(conversation.messages)


def write_block(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": complete_members(part.arguments)}
    if isinstance(part, ToolResult):
        result = {"type": "tool_result", "tool_use_id": part.call_id, "content": part.content}
        return result | present(is_error=part.is_error or None)
    return native(part)


def write_blocks(parts: Iterable[Part]) -> list[Json]:
    blocks: list[Json] = []
    for part, _ in own_parts(parts, PROTOCOL):
        if isinstance(part, Opaque) and blocks and is_result(blocks[-1]):  # an image that the tool returned
            held = blocks[-1]["content"]
            earlier = held if isinstance(held, list) else write_blocks(text_parts(held))
            blocks[-1]["content"] = [*earlier, native(part)]
        else:
            blocks.append(write_block(part))
    return blocks


def block_events(part: Part, index: int) -> Iterator[Json]:
    """A block's start and its deltas."""
    block = write_block(part)
    blank: Json = {}
    deltas: list[Json] = []
    if isinstance(part, Text):
        blank = {"text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in wires.deltas(part.text)]
    elif "input" in block:
        blank = {"input": {}}
        arguments = part.arguments if isinstance(part, ToolCall) else dumps(block["input"])
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *wires.deltas(arguments)]]
    elif block.get("type") == "thinking":
        blank = {"thinking": "", "signature": ""}
        thinking = wires.deltas(as_str(block.get("thinking")))
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in thinking]
        deltas.append({"type": "signature_delta", "signature": as_str(block.get("signature"))})
    yield {"type": "content_block_start", "index": index, "content_block": block | blank}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)


def assemble(events: list[Json]) -> Json:
    """The message that a stream's events add up to. A tool's input stays text, since it may be cut."""
    message: Json = {}
    blocks: dict[int, Json] = {}
    inputs: dict[int, str] = {}
    for event in events:
        kind, index, delta = event.get("type"), as_int(event.get("index")), as_dict(event.get("delta"))
        if kind == "message_start":
            message = as_dict(event.get("message"))
        elif kind == "message_delta":
            counted = {name: tokens for name, tokens in as_dict(event.get("usage")).items() if tokens}
            message |= {"stop_reason": delta.get("stop_reason"), "usage": as_dict(message.get("usage")) | counted}
        elif kind == "content_block_start":
            block = blocks[index] = as_dict(event.get("content_block"))
            if block.get("input") == {}:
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
