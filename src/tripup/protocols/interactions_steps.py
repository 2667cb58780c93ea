"""Reads and writes the steps of Gemini's Interactions API, of which both a request's input and a reply are made."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from tripup.core.neutral import Message, Opaque, Part, Text, ToolCall, ToolResult
from tripup.protocols.gemini_parts import SKIP_SIGNATURE
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_str, as_text, loads, present, without
from tripup.protocols.parts import (
    ATTRIBUTES,
    Conversation,
    attributes,
    content_parts,
    native,
    opaque,
    parts_for,
    read_text_block,
    text_parts,
)

PROTOCOL = "gemini-interactions"
CONTENT_KINDS = ("text", "image", "audio", "video", "document", "file")  # blocks that stand inside a step
CALL = "function_call"
RESULT = "function_result"
THOUGHT = "thought"
OUTPUT = "model_output"
_USER = "user_input"
_SYSTEM = "system_input"
_AGENTS_STEPS = (_USER, _SYSTEM, RESULT)
_PLACEHOLDER_STEP = {"type": THOUGHT, "signature": SKIP_SIGNATURE}
PLACEHOLDER_THOUGHT = opaque(THOUGHT, PROTOCOL, _PLACEHOLDER_STEP)


def input_steps(given: Any) -> list[Json]:
    """Returns a request's input as a list of steps. It may come as a text, as blocks of content, or as one step."""
    if isinstance(given, str):
        given = {"type": "text", "text": given}
    steps: list[Json] = []
    for is_content, run in groupby(as_dicts(given) or as_dicts([given]), _is_content):
        if is_content:
            steps.append({"type": _USER, "content": list(run)})
        else:
            steps += run
    return steps


def _is_content(block: Any) -> bool:
    return as_dict(block).get("type") in CONTENT_KINDS


def _is_the_models(step: Json) -> bool:
    return step.get("type") not in _AGENTS_STEPS


def _read_content(content: Any) -> list[Part]:
    return content_parts(content, PROTOCOL, read_text_block)


def read_input(body: Json) -> tuple[Message, ...]:
    """Reads a request's system instruction and input. Each run of the model's steps becomes one message."""
    conversation = Conversation()
    conversation.add_system(text_parts(body.get("system_instruction")))
    for by_model, run in groupby(input_steps(body.get("input")), _is_the_models):
        if by_model:
            conversation.add("assistant", [part for step in run for part in _read_models_step(step)])
            continue
        for step in run:
            _add_agents_step(conversation, step)
    return tuple(conversation.messages)


def _add_agents_step(conversation: Conversation, step: Json) -> None:
    if step["type"] == RESULT:
        result = step.get("result")
        content = _read_content(result) if _holds_blocks(result) else text_parts(as_text(result))
        is_error = step.get("is_error") is True
        conversation.add_result(as_str(step.get("call_id")), content, as_str(step.get("name")), is_error)
    elif step["type"] == _SYSTEM:
        tool_changes = attributes(PROTOCOL, without(step, "type", "content"))
        conversation.add_system(tool_changes + _read_content(step.get("content")))
    else:
        conversation.add("user", _read_content(step.get("content")))


def _holds_blocks(result: Any) -> bool:
    """Returns whether a tool's result is blocks of content, and not the tool's own JSON."""
    return isinstance(result, list) and bool(result) and all(map(_is_content, result))


def read_output(steps: Any) -> list[Part]:
    """Reads the steps of a reply, which may begin by repeating the input."""
    parts: list[Part] = []
    for step in as_dicts(steps):
        if _is_the_models(step):
            parts += _read_models_step(step)
        else:
            parts.clear()
    return parts


def _read_models_step(step: Json) -> list[Part]:
    kind = step.get("type")
    if kind == OUTPUT:
        return _read_content(step.get("content"))
    if kind == CALL:
        call = ToolCall(as_str(step.get("id")), as_str(step.get("name")), as_text(step.get("arguments", {})))
        return [*attributes(PROTOCOL, present(signature=step.get("signature"))), call]
    if kind == THOUGHT:  # a stream leaves out the empty fields that a whole reply has
        step = {"type": THOUGHT, **present(signature=step.get("signature"), summary=step.get("summary"))}
    return [opaque(kind, PROTOCOL, step)]


def write_input(messages: Iterable[Message]) -> list[Json]:
    """Writes messages as steps."""
    steps: list[Json] = []
    for message in messages:
        if message.role == "assistant":
            steps += [with_arguments_parsed(step) for step in write_output(message.parts)]
        elif message.role == "tool":
            steps += _write_results(message.parts)
        elif message.role == "system":
            steps.append({**_tool_changes(message), "type": _SYSTEM, "content": _write_content(message.parts)})
        elif message.parts:
            steps.append({"type": _USER, "content": _write_content(message.parts)})
    return steps


def is_instruction(message: Message) -> bool:
    """Returns whether a message can stand as a request's system instruction."""
    return message.role == "system" and not _tool_changes(message)


def _tool_changes(message: Message) -> Json:
    for part in message.parts:
        if isinstance(part, Opaque) and (part.dialect, part.kind) == (PROTOCOL, ATTRIBUTES):
            return native(part)
    return {}


def _write_content(parts: Iterable[Part]) -> list[Json]:
    blocks = []
    for part, _ in parts_for(parts, PROTOCOL):
        if isinstance(part, Text):
            blocks.append({"type": "text", "text": part.text})
        elif isinstance(part, Opaque):
            blocks.append(native(part))
    return blocks


def _write_results(parts: tuple[Part, ...]) -> list[Json]:
    steps: list[Json] = [
        with_result({"type": RESULT, "call_id": part.call_id, **present(name=part.name)}, part)
        for part in parts
        if isinstance(part, ToolResult)
    ]
    images = _write_content(parts)
    if steps and images:
        steps[-1]["result"] = _write_content(text_parts(steps[-1]["result"])) + images
    return steps


def with_result(step: Json, result: ToolResult) -> Json:
    """Returns a tool's step with this result, in the shape in which the step has its own."""
    old = step.get("result")
    value: Any = result.content
    if _holds_blocks(old):
        value = [{"type": "text", "text": result.content}]
    elif isinstance(old, dict) and isinstance(loads(result.content), dict):
        value = loads(result.content)
    return {**without(step, "is_error"), "result": value, **present(is_error=result.is_error or None)}


def write_output(parts: Iterable[Part]) -> list[Json]:
    """Writes the model's parts as steps. A call's arguments stay text, which is how a stream carries them."""
    steps: list[Json] = []
    for part, fields in parts_for(parts, PROTOCOL):
        if isinstance(part, ToolCall):
            steps.append({"type": CALL, "id": part.id, "name": part.name, "arguments": part.arguments, **fields})
        elif isinstance(part, Opaque) and part.kind not in CONTENT_KINDS:
            steps.append(native(part))
        elif steps and steps[-1].get("type") == OUTPUT:
            steps[-1]["content"] += _write_content([part])
        else:
            steps.append({"type": OUTPUT, "content": _write_content([part])})
    return steps


def with_arguments_parsed(step: Json) -> Json:
    """Returns a step of `write_output` as it stands outside a stream."""
    if step.get("type") != CALL:
        return step
    return {**step, "arguments": as_dict(loads(step["arguments"]))}


def signed(steps: list[Json], replace: bool = False) -> list[Json]:
    """Starts each turn of tool calls that has no signature with a placeholder, since Gemini refuses it otherwise.

    Thoughts with no signature are left out, as it refuses those too. With `replace`, every signature counts as none.
    """
    kept: list[Json] = []
    for _, run in groupby(steps, _is_the_models):
        turn = [step for step in run if step.get("type") != THOUGHT or (step.get("signature") and not replace)]
        if replace:
            turn = [without(step, "signature") if step.get("type") == CALL else step for step in turn]
        has_calls = any(step.get("type") == CALL for step in turn)
        has_signature = any(step.get("signature") for step in turn if step.get("type") in (THOUGHT, CALL))
        if has_calls and not has_signature:
            kept.append(dict(_PLACEHOLDER_STEP))
        kept += turn
    return kept
