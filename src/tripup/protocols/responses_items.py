"""The items that make up a conversation in OpenAI's Responses protocol."""

from collections.abc import Iterable, Sequence
from typing import Any

from tripup.core.neutral import Message, Opaque, Part, Text, ToolCall, ToolResult
from tripup.protocols.loose import Json, as_dicts, as_list, as_str, as_text, present, without
from tripup.protocols.parts import (
    Conversation,
    attributes,
    content_parts,
    native,
    opaque,
    own_parts,
    role_of,
    text_block,
    text_parts,
)

PROTOCOL = "openai-responses"
_CONTENT_KINDS = ("input_image", "input_file", "input_audio", "refusal")  # these stand inside a message
RESULT_KIND = "function_call_output"


def _kind(item: Json) -> str:
    return as_str(item.get("type")) or ("message" if "role" in item else "item_reference")


def referred_id(entry: Any) -> str:
    """The id in an item that only points at one that the provider holds."""
    return as_str(entry.get("id")) if isinstance(entry, dict) and _kind(entry) == "item_reference" else ""


def _read_item(item: Json) -> list[Part]:
    kind = _kind(item)
    if kind == "message":
        return content_parts(item.get("content"), PROTOCOL, text_block)
    if kind == "function_call":
        return [ToolCall(as_str(item.get("call_id")), as_str(item.get("name")), as_text(item.get("arguments")))]
    return [opaque(kind, PROTOCOL, item)]


def read_input(body: Json) -> tuple[Message, ...]:
    conversation = Conversation()
    if instructions := text_parts(body.get("instructions")):
        conversation.add("system", instructions)
    if prompt := text_parts(body.get("input")):
        conversation.add("user", prompt)
    turn: list[Part] = []  # the items of one reply make one message
    for entry in as_list(body.get("input")):
        item = entry if isinstance(entry, dict) else {"role": "user", "content": entry}
        kind = _kind(item)
        from_client = kind.endswith(("_output", "_response"))
        role = role_of(item.get("role")) if kind == "message" else "user" if from_client else "assistant"
        if role == "assistant":
            turn += _read_item(item)
            continue
        if turn:
            conversation.add("assistant", turn)
            turn = []
        if kind == RESULT_KIND:
            conversation.add_result(
                as_str(item.get("call_id")), content_parts(item.get("output"), PROTOCOL, text_block)
            )
        else:
            conversation.add(role, _read_item(item))
    if turn:
        conversation.add("assistant", turn)
    return tuple(conversation.messages)


def read_output(output: Any) -> list[Part]:
    parts: list[Part] = []
    reasoned = False
    for item in as_dicts(output):
        read = _read_item(item)
        if read and _kind(item) in ("message", "function_call"):
            # The provider refuses a reasoning item that comes back without the ids of the items after it.
            kept = present(id=item.get("id") if reasoned else None, phase=item.get("phase"))
            parts += attributes(PROTOCOL, kept | present(namespace=item.get("namespace")))
        reasoned = reasoned or _kind(item) == "reasoning"
        parts += read
    return parts


def _write_call(call: ToolCall) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def write_input(messages: Iterable[Message]) -> list[Json]:
    return [item for message in messages for item in _write_message(message)]


def _write_message(message: Message) -> list[Json]:
    items: list[Json] = []
    for part, fields in own_parts(message.parts, PROTOCOL):
        if isinstance(part, ToolCall):
            items.append(_write_call(part) | without(fields, "id"))
        elif isinstance(part, ToolResult):
            items.append({"type": RESULT_KIND, "call_id": part.call_id, "output": part.content})
        elif isinstance(part, Opaque) and part.kind not in _CONTENT_KINDS:
            items.append(native(part))
        elif message.role == "assistant":
            text = part.text if isinstance(part, Text) else as_str(native(part).get("refusal"))
            items.append({"role": "assistant", "content": text, **without(fields, "id")})
        else:
            _add_content(items, message.role, _input_text(part.text) if isinstance(part, Text) else native(part))
    return items


def _input_text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _add_content(items: list[Json], role: str, block: Json) -> None:
    last = items[-1] if items else {}
    if last.get("type") == RESULT_KIND:
        output = last["output"]
        last["output"] = [*(output if isinstance(output, list) else [_input_text(output)]), block]
    elif last.get("role") == role:
        last["content"].append(block)
    else:
        items.append({"role": role, "content": [block]})


def write_output(parts: Sequence[Part], reply_id: str, last_status: str) -> list[Json]:
    items: list[Json] = []
    carried = list(own_parts(parts, PROTOCOL))
    for index, (part, fields) in enumerate(carried):
        suffix = f"{reply_id.removeprefix('resp_')[-48:]}{index:02}"  # an id holds at most 64 characters
        status = last_status if index == len(carried) - 1 else "completed"
        message = {"id": f"msg_{suffix}", "type": "message", "role": "assistant", "status": status, **fields}
        if isinstance(part, ToolCall):
            items.append({"id": f"fc_{suffix}", **_write_call(part), "status": status, **fields})
        elif isinstance(part, Text):
            block = {"type": "output_text", "text": part.text, "annotations": [], "logprobs": []}
            items.append({**message, "content": [block]})
        elif isinstance(part, Opaque):
            items.append({**message, "content": [native(part)]} if part.kind == "refusal" else native(part))
    return items
