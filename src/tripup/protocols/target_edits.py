"""The changes to a request's body that the rules in `target_rules.toml` name.

Each takes a body and its protocol, and returns a copy in which all else is as the agent sent it.
"""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from tripup.protocols.gemini_parts import SIGNATURE, as_objects
from tripup.protocols.interactions_steps import input_steps, signed
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_list, as_str, without
from tripup.protocols.translate_history import PLACEHOLDER_SIGNATURES

_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_PLAIN_FIELDS = ("role", "content", "tool_calls", "tool_call_id")
_PLAIN_CALL_FIELDS = ("id", "type", "function")
_NO_REASONING = " "  # Kimi takes an empty text for a missing one
# It has none of the agent's names, so a model that calls it all the same repeats no write.
_PLACEHOLDER_TOOL = {
    "name": "no_tool",
    "description": "No tool is available now. Never call this one.",
    "inputSchema": {"json": {"type": "object", "properties": {}}},
}


def _each(holder: Json, field: str, change: Callable[[Json], Json]) -> Json:
    """Returns the object with `change` applied to each object in one of its lists."""
    if not isinstance(holder.get(field), list):
        return holder
    return {**holder, field: [change(item) if isinstance(item, dict) else item for item in holder[field]]}


def _sign_calls(body: Json, protocol: str, *, replace: bool = False) -> Json:
    """Gives Gemini's placeholder signature to the calls of each turn that has none, or with `replace` of every turn.

    Gemini itself signs only the first of a turn's calls.
    """
    if protocol == "gemini-interactions":
        steps = input_steps(body.get("input"))
        changed = signed(steps, replace)
        return body if changed == steps else {**body, "input": changed}
    placeholder = PLACEHOLDER_SIGNATURES[protocol]

    def sign_message(message: Json) -> Json:
        calls = as_dicts(message.get("tool_calls"))
        if not calls or (calls[0].get("extra_content") and not replace):
            return message
        return _each(message, "tool_calls", lambda call: call | placeholder)

    def sign_part(part: Json) -> Json:
        if "functionCall" in part:
            return part | placeholder
        return without(part, SIGNATURE) if replace else part

    def sign_content(content: Json) -> Json:
        parts = as_objects(content.get("parts"))
        calls = [part for part in parts if "functionCall" in part]
        if replace or (calls and not calls[0].get(SIGNATURE)):
            return {**content, "parts": [sign_part(part) for part in parts]}
        return content

    if protocol == "gemini":
        return _each(body, "contents", sign_content)
    return _each(body, "messages", sign_message)


def _shorten_call_ids(body: Json, protocol: str) -> Json:
    """Makes each call's id nine letters and digits. An id always gives the same one, so results keep their calls."""

    def shorten(holder: Json, field: str) -> Json:
        call_id = as_str(holder.get(field))
        if field not in holder or _SHORT_ID.fullmatch(call_id):
            return holder
        return {**holder, field: hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]}

    def change(message: Json) -> Json:
        return _each(shorten(message, "tool_call_id"), "tool_calls", partial(shorten, field="id"))

    return _each(body, "messages", change)


def _reply_after_results(body: Json, protocol: str) -> Json:
    """Has the model say "OK." between a tool's result and a user's message."""
    messages: list[Any] = []
    for message in as_list(body.get("messages")):
        follows_result = messages and as_dict(messages[-1]).get("role") == "tool"
        if follows_result and as_dict(message).get("role") == "user":
            messages.append({"role": "assistant", "content": "OK."})
        messages.append(message)
    return {**body, "messages": messages}


def _plain_messages(body: Json, protocol: str) -> Json:
    """Keeps only the fields of a message, and of its calls, that every server knows."""

    def only(names: tuple[str, ...], fields: Json) -> Json:
        return {name: value for name, value in fields.items() if name in names}

    def change(message: Json) -> Json:
        return _each(only(_PLAIN_FIELDS, message), "tool_calls", partial(only, _PLAIN_CALL_FIELDS))

    return _each(body, "messages", change)


def _fill_reasoning_content(body: Json, protocol: str) -> Json:
    """Gives each of the model's messages a `reasoning_content`, if the conversation has tools."""
    has_calls = any(message.get("tool_calls") for message in as_dicts(body.get("messages")))
    if not (has_calls or body.get("tools")):
        return body

    def change(message: Json) -> Json:
        if message.get("role") != "assistant" or message.get("reasoning_content"):
            return message
        return {**message, "reasoning_content": _NO_REASONING}

    return _each(body, "messages", change)


def _developer_as_system(body: Json, protocol: str) -> Json:
    def change(message: Json) -> Json:
        return {**message, "role": "system"} if message.get("role") == "developer" else message

    return _each(body, "input" if protocol == "openai-responses" else "messages", change)


def _ask_for_the_tool(body: Json, protocol: str) -> Json:
    """Replaces a tool choice that forces a call with a sentence in the system prompt."""
    if protocol == "bedrock":
        config = as_dict(body.get("toolConfig"))
        choice = as_dict(config.get("toolChoice"))
        name = as_dict(choice.get("tool")).get("name")
        is_forced = "any" in choice or "tool" in choice
        unforced = {**body, "toolConfig": without(config, "toolChoice")}
    elif protocol == "anthropic":
        choice = as_dict(body.get("tool_choice"))
        name = choice.get("name")
        is_forced = choice.get("type") in ("any", "tool")
        unforced = {**body, "tool_choice": {**without(choice, "name"), "type": "auto"}}
    else:
        choice = as_dict(body.get("tool_choice"))
        name = as_dict(choice.get("function")).get("name") or choice.get("name")
        is_forced = bool(name) or body.get("tool_choice") == "required"
        unforced = without(body, "tool_choice")
    if not is_forced:
        return body
    wanted = f'the tool "{name}"' if name else "one of the tools"
    return _with_instruction(unforced, protocol, f"You must answer by calling {wanted}, and not with text alone.")


def _with_instruction(body: Json, protocol: str, text: str) -> Json:
    """Adds a sentence at the end of the system prompt."""
    if protocol == "bedrock":
        return {**body, "system": [*as_list(body.get("system")), {"text": text}]}
    if protocol == "anthropic":
        return {**body, "system": _appended(body.get("system"), text)}
    if protocol == "openai-responses":
        return {**body, "instructions": _appended(body.get("instructions"), text)}
    messages = as_dicts(body.get("messages"))
    if not messages or messages[0].get("role") not in ("system", "developer"):
        messages.insert(0, {"role": "system"})
    first = {**messages[0], "content": _appended(messages[0].get("content"), text)}
    return {**body, "messages": [first, *messages[1:]]}


def _appended(content: Any, text: str) -> Any:
    if isinstance(content, list):
        return [*content, {"type": "text", "text": text}]
    return f"{as_str(content)}\n\n{text}".lstrip()


def _drop_reasoning(body: Json, protocol: str) -> Json:
    """Leaves out the reasoning of earlier replies, and a reply that held nothing else."""
    if protocol == "openai-responses":
        items = as_dicts(body.get("input"))
        if not any(item.get("type") == "reasoning" for item in items):
            return body
        # An item that has its id is refused without the reasoning that came with it.
        kept = [item for item in items if item.get("type") != "reasoning"]
        unnamed = ("message", "function_call")
        return {**body, "input": [without(item, "id") if item.get("type") in unnamed else item for item in kept]}

    def is_reasoning(block: Json) -> bool:
        return block.get("type") in ("thinking", "redacted_thinking") or "reasoningContent" in block

    messages = []
    for message in as_dicts(body.get("messages")):
        blocks = as_dicts(message.get("content"))
        kept = [block for block in blocks if not is_reasoning(block)]
        if kept == blocks:
            messages.append(message)
        elif kept:
            messages.append({**message, "content": kept})
    return {**body, "messages": messages}


def _declare_a_tool(body: Json, protocol: str) -> Json:
    """Declares a placeholder tool, if the conversation has tool calls and the request offers no tool."""
    blocks = [block for message in as_dicts(body.get("messages")) for block in as_dicts(message.get("content"))]
    has_calls = any("toolUse" in block or "toolResult" in block for block in blocks)
    if not has_calls or as_dict(body.get("toolConfig")).get("tools"):
        return body
    return {**body, "toolConfig": {"tools": [{"toolSpec": _PLACEHOLDER_TOOL}]}}


EDITS: dict[str, Callable[[Json, str], Json]] = {
    "sign-calls": _sign_calls,
    "replace-signatures": partial(_sign_calls, replace=True),
    "shorten-call-ids": _shorten_call_ids,
    "reply-after-results": _reply_after_results,
    "plain-messages": _plain_messages,
    "fill-reasoning-content": _fill_reasoning_content,
    "developer-as-system": _developer_as_system,
    "ask-for-the-tool": _ask_for_the_tool,
    "drop-reasoning": _drop_reasoning,
    "declare-a-tool": _declare_a_tool,
}
