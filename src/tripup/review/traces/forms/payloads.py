"""Finds the messages in a request, a response, or a framework's state, whatever is wrapped around them."""

import re
from typing import Any

from tripup.core.neutral import Role
from tripup.core.text import clip
from tripup.core.values import leaves
from tripup.protocols.loose_json import Json, as_dict, as_list, as_str, as_text
from tripup.review.traces.forms.blocks import is_block
from tripup.review.traces.forms.declarations import declared_tools
from tripup.review.traces.forms.entries import MessageList, is_cut, is_message
from tripup.review.traces.trace import NotATrace
from tripup.review.traces.values import decoded, first, looks_like_data

# The keys under which a whole conversation is kept.
CONVERSATION_KEYS = (
    *("messages", "contents", "all_messages", "chat_history", "history", "conversation", "conversations"),
    *("events", "steps", "trajectory", "traj", "transcript", "turns", "items", "data"),
)
STATE_KEYS = ("values", "channel_values", "checkpoint", "llm_context", "state", "session", "memory")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction", "system_prompt")
_ALTERNATIVE_KEYS = ("choices", "candidates", "generations")  # of which an agent uses the first
_HOLDER_KEYS: dict[Role, tuple[str, ...]] = {
    "user": ("input", "inputs", "prompt", "prompts", "new_message", "body", "request", "kwargs", "args"),
    "assistant": ("output", "outputs", "response", "body", "completion", "result", "update"),
}
_TEXT_KEYS = ("content", "text", "tool_calls", "toolCalls")
_WITHHELD = re.compile(r"__REDACTED__|<elided>|[<\[]\s*(?:redacted|masked|hidden|fully masked)[^<>]{0,30}[>\]]", re.I)
_CUT = re.compile(r"(?:<truncated[^<>]*>|(?:\.\.\.|…) ?[\[(]truncated[^\[\]()]*[\])])\s*\Z", re.I)
_OF_A_CONVERSATION = re.compile(r"(?:^|\.)(?:role|speaker|tool_?calls?|tool_?use|function_?call)(?:\.|$)", re.I)
_BUFFER_LINE = re.compile(r"(?:^|\n)(System|Human|AI|Tool): ")  # as LangChain writes a chat as one prompt
_PRINTED_OBJECT = re.compile(r"""\[?(?:[A-Z]\w+\(\w+=|content=['"]|<[\w.]+ object at 0x)""")
_MOST_LEVELS = 8


def read_payload(value: Any, role: Role) -> MessageList:
    """Reads what went into a model or an agent, for the role "user", or what came out, for "assistant"."""
    found = MessageList()
    _add(found, value, role, _MOST_LEVELS)
    return found


def is_withheld(text: str) -> bool:
    """Returns whether a text is only the mark that an instrumentation leaves in place of content."""
    return bool(_WITHHELD.fullmatch(text))


def was_cut_by_export(text: str) -> bool:
    """Returns whether a text ends with the mark that a backend leaves where it shortens a value."""
    return bool(_CUT.search(text[-100:]))


def add_settings(found: MessageList, fields: Json) -> None:
    """Adds the system prompt, the tools and the model that a request names beside its messages."""
    config = {**as_dict(fields.get("toolConfig")), **as_dict(fields.get("config")), **fields}
    if not any(message.role == "system" for message in found.plain):
        found.add_system(first(config, *_SYSTEM_KEYS))
    found.tools = found.tools or declared_tools(first(config, "tools", "functions"))
    found.model = found.model or as_str(first(fields, "model", "modelId", "model_name", "modelVersion"))


def _add(found: MessageList, value: Any, role: Role, levels: int) -> None:
    value = decoded(value)
    if value in (None, "", [], {}):
        return
    if not levels:
        raise NotATrace("its messages are nested too deeply.")
    if is_message(value):
        found.add_entries([value])
    elif isinstance(value, list):
        _add_list(found, value, role, levels)
    elif isinstance(value, dict):
        _add_object(found, value, role, levels)
    elif isinstance(value, str) and (looks_like_data(value) or was_cut_by_export(value)):
        raise NotATrace(f"it is cut off or damaged, and ends with {value[-30:]!r}. Raise the exporter's size limit.")
    elif isinstance(value, str) and _PRINTED_OBJECT.match(value):
        raise NotATrace(f"it is an object as Python prints it ({clip(value, 40)}). Save it as JSON.")
    else:
        found.add_entries([{"role": role, "content": as_text(value)}])


def _add_list(found: MessageList, items: list[Any], role: Role, levels: int) -> None:
    if all(map(is_block, items)) and not any("call_id" in item or "role" in item for item in items):
        found.add_entries([{"role": role, "content": items}])
    elif any(is_message(decoded(item)) for item in items):
        found.add_entries(items)
    elif len(items) == 1:  # a batch of one
        _add(found, items[0], role, levels - 1)
    else:
        _add_data(found, items, role)


def _add_object(found: MessageList, fields: Json, role: Role, levels: int) -> None:
    if role == "user":
        add_settings(found, fields)
    elif fields.get("object") == "response":  # it repeats the request's settings
        found.tools = declared_tools(fields.get("tools"))
    lists = [fields[key] for key in CONVERSATION_KEYS[:3] if fields.get(key)]
    alternatives = as_list(first(fields, *_ALTERNATIVE_KEYS))
    holders = [key for key in (*_HOLDER_KEYS[role], *STATE_KEYS) if fields.get(key)]
    prompt = as_str(next(iter(as_list(fields.get("prompts"))), ""))
    if lists:
        _add(found, lists[0], role, levels - 1)
    elif _BUFFER_LINE.match(prompt):
        _, *pieces = _BUFFER_LINE.split(prompt)
        found.add_entries({"role": name, "content": text} for name, text in zip(pieces[::2], pieces[1::2], strict=True))
    elif fields.keys() & _ALTERNATIVE_KEYS:
        _add(found, alternatives[:1], role, levels - 1)
    elif holders:
        _add(found, fields[holders[0]], role, levels - 1)
    elif is_block(fields):
        found.add_entries([{"role": role, "content": [fields]}])
    elif fields.keys() & _TEXT_KEYS:
        found.add_entries([{**fields, "role": role}])
    elif not fields.keys() & _HOLDER_KEYS[role]:
        _add_data(found, fields, role)
    found.cut = found.cut or is_cut(fields)


def _add_data(found: MessageList, data: Json | list[Any], role: Role) -> None:
    """Adds data that is in no known form as text, as for a structured answer, unless it seems to hold messages."""
    path = next((path for path, _ in leaves(data) if _OF_A_CONVERSATION.search(path)), None)
    if path:
        raise NotATrace(f"it holds messages in a form that tripup does not know, as at {clip(path, 60)}.")
    found.add_entries([{"role": role, "content": as_text(data)}])
