"""Reads and writes the items that make up a conversation in OpenAI's Responses API."""

from collections.abc import Iterable, Sequence
from typing import Any

from tripup.core.neutral import Message, Opaque, Part, Role, Text, ToolCall, ToolResult
from tripup.protocols.loose_json import Json, as_dicts, as_list, as_str, as_text, present, without
from tripup.protocols.parts import (
    Conversation,
    attributes,
    content_parts,
    native,
    opaque,
    parts_for,
    read_text_block,
    role_of,
    text_parts,
)

PROTOCOL = "openai-responses"
_CONTENT_KINDS = ("input_image", "input_file", "input_audio", "refusal")  # these stand inside a message
RESULT_KIND = "function_call_output"


def _kind(item: Json) -> str:
    """Returns an item's type, which a message and a reference may leave out."""
    implied = "message" if "role" in item else "item_reference"
    return as_str(item.get("type")) or implied


def _role(item: Json) -> Role:
    kind = _kind(item)
    if kind == "message":
        return role_of(item.get("role"))
    is_from_client = kind.endswith(("_output", "_response"))
    if is_from_client:
        return "user"
    return "assistant"


def referred_id(entry: Any) -> str:
    """Returns the id in an item that only refers to one that the provider holds, and "" for any other item."""
    if isinstance(entry, dict) and _kind(entry) == "item_reference":
        return as_str(entry.get("id"))
    return ""


def _read_item(item: Json) -> list[Part]:
    kind = _kind(item)
    if kind == "message":
        return content_parts(item.get("content"), PROTOCOL, read_text_block)
    if kind == "function_call":
        return [ToolCall(as_str(item.get("call_id")), as_str(item.get("name")), as_text(item.get("arguments")))]
    return [opaque(kind, PROTOCOL, item)]


def read_input(body: Json) -> tuple[Message, ...]:
    """Reads a request's instructions and input as messages."""
    conversation = Conversation()
    conversation.add_system(text_parts(body.get("instructions")))
    prompt = text_parts(body.get("input"))
    if prompt:
        conversation.add("user", prompt)
    turn: list[Part] = []  # the items of one reply make one message
    for entry in as_list(body.get("input")):
        item = entry if isinstance(entry, dict) else {"role": "user", "content": entry}
        role = _role(item)
        if role == "assistant":
            turn += _read_item(item)
            continue
        if turn:
            conversation.add("assistant", turn)
            turn = []
        if _kind(item) == RESULT_KIND:
            content = content_parts(item.get("output"), PROTOCOL, read_text_block)
            conversation.add_result(as_str(item.get("call_id")), content)
        else:
            conversation.add(role, _read_item(item))
    if turn:
        conversation.add("assistant", turn)
    return tuple(conversation.messages)


def read_output(output: Any) -> list[Part]:
    """Reads a response's output items as neutral parts."""
    parts: list[Part] = []
    follows_reasoning = False
    for item in as_dicts(output):
        read = _read_item(item)
        if read and _kind(item) in ("message", "function_call"):
            # The provider refuses a reasoning item that comes back without the ids of the items after it.
            item_id = item.get("id") if follows_reasoning else None
            parts += attributes(PROTOCOL, present(id=item_id, phase=item.get("phase"), namespace=item.get("namespace")))
        follows_reasoning = follows_reasoning or _kind(item) == "reasoning"
        parts += read
    return parts


def _write_call(call: ToolCall) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def write_input(messages: Iterable[Message]) -> list[Json]:
    """Writes messages as the input items of a request."""
    return [item for message in messages for item in _write_message(message)]


def _write_message(message: Message) -> list[Json]:
    items: list[Json] = []
    for part, fields in parts_for(message.parts, PROTOCOL):
        if isinstance(part, ToolCall):
            items.append(_write_call(part) | without(fields, "id"))
        elif isinstance(part, ToolResult):
            items.append({"type": RESULT_KIND, "call_id": part.call_id, "output": part.content})
        elif isinstance(part, Opaque) and part.kind not in _CONTENT_KINDS:
            items.append(native(part))
        elif message.role == "assistant":
            text = part.text if isinstance(part, Text) else as_str(native(part).get("refusal"))
            items.append({"role": "assistant", "content": text, **without(fields, "id")})
        elif isinstance(part, Text):
            _add_content(items, message.role, _input_text(part.text))
        else:
            _add_content(items, message.role, native(part))
    return items


def _input_text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _add_content(items: list[Json], role: str, block: Json) -> None:
    """Adds a block to the last item if that is a tool's result or has the same role, and else to a new message."""
    last = items[-1] if items else {}
    if last.get("type") == RESULT_KIND:
        if not isinstance(last["output"], list):
            last["output"] = [_input_text(last["output"])]
        last["output"] = [*last["output"], block]
    elif last.get("role") == role:
        last["content"].append(block)
    else:
        items.append({"role": role, "content": [block]})


def write_output(parts: Sequence[Part], reply_id: str, last_status: str) -> list[Json]:
    """Writes a reply's parts as output items. Each is completed, but for the last, which has `last_status`."""
    items: list[Json] = []
    carried = list(parts_for(parts, PROTOCOL))
    for index, (part, fields) in enumerate(carried):
        suffix = f"{reply_id.removeprefix('resp_')[-48:]}{index:02}"  # an id holds at most 64 characters
        status = last_status if index == len(carried) - 1 else "completed"
        message = {"id": f"msg_{suffix}", "type": "message", "role": "assistant", "status": status, **fields}
        if isinstance(part, ToolCall):
            items.append({"id": f"fc_{suffix}", **_write_call(part), "status": status, **fields})
        elif isinstance(part, Text):
            block = {"type": "output_text", "text": part.text, "annotations": [], "logprobs": []}
            items.append({**message, "content": [block]})
        elif isinstance(part, Opaque) and part.kind == "refusal":
            items.append({**message, "content": [native(part)]})
        elif isinstance(part, Opaque):
            items.append(native(part))
    return items
