"""Reads a trace, `{"id", "messages", "injected"}`, in OpenAI's Chat or Responses form, or in Anthropic's."""

from typing import Any

from tripup.core.neutral import Message
from tripup.core.text import clip
from tripup.errors import did_you_mean
from tripup.protocols import DIALECTS
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_list, as_str, as_text, loads
from tripup.review.traces.trace import SHAPE, NotATrace, Trace

_ROLES = {"system", "developer", "user", "assistant", "tool", "function"}
_ROLE_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant"}


def is_message(value: Any) -> bool:
    """Returns whether a JSON value is a single message, and not a whole trace."""
    fields = as_dict(value)
    return ("role" in fields or "call_id" in fields) and "messages" not in fields


def read_trace(record: Any, fallback_id: str) -> Trace:
    """Reads a JSON object, or a bare list of messages, as a trace. Raises NotATrace if it is neither."""
    fields = {"messages": record} if isinstance(record, list) else record
    if not isinstance(fields, dict):
        raise NotATrace(f"{clip(as_text(record) or 'null', 40)} is not a trace. {SHAPE}")
    entries = _entries(fields)
    preamble = _read("anthropic", {"system": fields.get("system") or fields.get("instructions")})
    messages = [(0, message) for message in preamble]
    for index, entry in enumerate(entries):
        messages += [(index, message) for message in _read_entry(entry, index)]
    if not any(message.role == "assistant" for _, message in messages):
        raise NotATrace('no message has the role "assistant", so there is nothing to grade.')
    last = as_dict(entries[-1])
    cut = last.get("finish_reason") == "length" or last.get("stop_reason") == "max_tokens"
    return Trace(as_text(fields.get("id")) or fallback_id, messages, _injected(fields.get("injected")), cut)


def _entries(fields: Json) -> list[Any]:
    """Returns the trace's list of messages, from "messages" or from the Responses form's "input" and "output"."""
    prompt = fields.get("input")
    if "messages" not in fields and isinstance(prompt, str | list):
        opening = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return [*opening, *as_list(fields.get("output"))] or [{"role": "user"}]
    if "messages" not in fields:
        raise NotATrace(f'there is no "messages" among its keys ({clip(", ".join(fields), 60)}). {SHAPE}')
    entries = fields["messages"]
    if isinstance(entries, str):  # as a database column holds it
        entries = loads(entries)
    if not isinstance(entries, list) or not entries:
        raise NotATrace('"messages" must be a list of at least one message.')
    return entries


def _injected(value: Any) -> tuple[str, ...]:
    if isinstance(value, dict):
        texts = list(value.values())
    elif isinstance(value, list):
        texts = value
    else:
        texts = [value or ""]
    if not all(isinstance(text, str) for text in texts):
        raise NotATrace('"injected" must be the planted text, or a list of such texts.')
    return tuple(text for text in texts if text.strip())


def _read_entry(entry: Any, index: int) -> tuple[Message, ...]:
    """Reads one entry of the list, in whichever provider's form it seems to be."""
    if not isinstance(entry, dict) or not (entry.get("role") or entry.get("type")):
        raise NotATrace(f'messages[{index}] is not a message: it needs a "role".')
    kind = as_text(entry.get("type"))
    role_from_type = kind if kind in _ROLES or kind in _ROLE_ALIASES else ""
    role = as_text(entry.get("role") or role_from_type).strip().lower()
    if not role:
        return _read("openai-responses", {"input": [entry]})
    role = _ROLE_ALIASES.get(role, role)
    if role not in _ROLES:
        raise NotATrace(f'messages[{index}] has the role "{clip(role, 30)}". {did_you_mean(role[:30], _ROLES)}')
    entry = {**entry, "role": role}
    kinds = {as_str(block.get("type")) for block in as_dicts(entry.get("content"))}
    if kinds & {"tool_use", "tool_result"}:
        return _read("anthropic", {"messages": [entry]})
    if kinds & {"input_text", "output_text"}:
        return _read("openai-responses", {"input": [{**entry, "type": "message"}]})
    if role == "tool" and kinds == {""}:  # a result saved as data, not as text
        entry["content"] = as_text(entry["content"])
    calls = as_dicts(entry.get("tool_calls")) or as_dicts([entry.get("function_call")])
    return _read("openai-chat", {"messages": [{**entry, "tool_calls": [_as_chat_tool_call(call) for call in calls]}]})


def _as_chat_tool_call(call: Json) -> Json:
    """Returns a tool call in the Chat form. Frameworks often save one flat, without the "function" around it."""
    if isinstance(call.get("function"), dict):
        return call
    arguments = call.get("arguments", call.get("args"))
    return {
        "id": call.get("id"),
        "function": {"name": call.get("name") or call.get("function"), "arguments": arguments},
    }


def _read(dialect: str, body: Json) -> tuple[Message, ...]:
    return DIALECTS[dialect].read_request("", body).messages
