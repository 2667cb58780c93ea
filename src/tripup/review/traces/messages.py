"""Reads a trace that was saved as a list of messages, or as an object around one."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tripup.core.neutral import Message, ToolCall, ToolResult
from tripup.core.text import clip
from tripup.protocols.loose_json import Json, as_dict, as_text
from tripup.protocols.parts import made_up_id
from tripup.review.traces.forms.entries import MessageList, is_message
from tripup.review.traces.forms.payloads import (
    CONVERSATION_KEYS,
    STATE_KEYS,
    add_settings,
    is_withheld,
    read_payload,
    was_cut_by_export,
)
from tripup.review.traces.trace import SHAPE, NotATrace, ToolRun, Trace
from tripup.review.traces.values import decoded, first, first_text

_ANSWER_KEYS = ("response", "output", "message", "completion", "answer", "final_output", "final_answer")
_MOST_LEVELS = 4


def read_trace(record: Any, fallback_id: str) -> Trace:
    """Reads a JSON object, or a bare list of messages, as a trace. Raises NotATrace if it is neither."""
    fields = {"messages": record} if isinstance(record, list) else record
    if not isinstance(fields, dict):
        raise NotATrace(f"{clip(as_text(record) or 'null', 40)} is not a trace. {SHAPE}")
    found = MessageList()
    add_settings(found, fields)
    entries = _entries(fields, _MOST_LEVELS)
    if entries is None:
        _add_input_and_output(found, fields)
    else:
        found.add_entries(_of_the_main_agent(entries))
        _add_answer_saved_apart(found, fields)
    trace_id = first_text(fields, "id", "trace_id", "traceId") or fallback_id
    return trace_of(trace_id, found, injected=_injected(fields.get("injected")))


def trace_of(
    trace_id: str, found: MessageList, runs: dict[int, ToolRun] | None = None, injected: tuple[str, ...] = ()
) -> Trace:
    """Returns the trace that these messages make. Raises NotATrace if they are not a whole conversation.

    `runs` has what spans show of each tool call, by its place among the calls that the messages hold.
    """
    if not found.errors and not any(message.role == "assistant" for message in found.plain):
        raise NotATrace('no message has the role "assistant", so there is nothing to grade.')
    messages = list(paired(found.messages))
    for index, message in messages:
        _check_whole(index, message)
    tools = tuple({tool.name: tool for tool in found.tools}.values())
    return Trace(trace_id, messages, injected, found.cut, found.model, tools, runs or {}, tuple(found.errors))


def _entries(fields: Json, levels: int) -> list[Any] | None:
    """Returns the list of messages that an object holds, perhaps in a framework's state, or None."""
    if "messages" in fields:
        entries = decoded(fields["messages"])  # a database column holds it as text
        if not isinstance(entries, list) or not entries:
            raise NotATrace('"messages" must be a list of at least one message.')
        return entries[0] if len(entries) == 1 and _is_conversation(entries[0]) else entries
    for key in CONVERSATION_KEYS:
        entries = decoded(fields.get(key))
        if _is_conversation(entries):
            return list(entries)
    stored = list(as_dict(fields.get("store")).values())  # LlamaIndex keeps each chat under its key
    if len(stored) == 1 and _is_conversation(stored[0]):
        return list(stored[0])
    states = (as_dict(fields[key]) for key in STATE_KEYS if key in fields and levels)
    return next(filter(None, (_entries(state, levels - 1) for state in states)), None)


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def _add_answer_saved_apart(found: MessageList, fields: Json) -> None:
    """Adds the reply that an object has beside the messages that were sent, unless those end with one."""
    if found.messages and found.plain[-1].role == "assistant":
        return
    alternatives = {key: fields[key] for key in ("choices", "candidates") if key in fields}
    reply = read_payload(alternatives or first(fields, *_ANSWER_KEYS), "assistant")
    if not holds_its_request(reply):
        _append(found, reply)


def _append(found: MessageList, payload: MessageList) -> None:
    found.messages += [(found.entries + index, message) for index, message in payload.messages]
    found.entries += payload.entries
    found.cut = payload.cut


def _add_input_and_output(found: MessageList, fields: Json) -> None:
    given = first(fields, "input", "inputs")
    gave = first(fields, "output", "outputs")
    if given is None and not isinstance(decoded(gave), dict | list):
        raise NotATrace(f'there is no "messages" among its keys ({clip(", ".join(fields), 60)}). {SHAPE}')
    prompt = read_payload(given, "user")
    reply = read_payload(gave, "assistant")
    for payload in [reply] if holds_its_request(reply) else [prompt, reply]:
        _append(found, payload)


def holds_its_request(output: MessageList) -> bool:
    """Returns whether an output is the whole conversation, as a graph's final state is, and not only the reply."""
    return any(message.role == "user" for message in output.plain)


def _of_the_main_agent(entries: list[Any]) -> list[Any]:
    """Blanks the lines of Claude Code's sub-agents, whose work comes back as a tool's result."""
    asides = [bool(first(as_dict(entry), "parent_tool_use_id", "isSidechain")) for entry in entries]
    if not any("message" in as_dict(entry) and not aside for entry, aside in zip(entries, asides, strict=True)):
        return entries
    return [
        {"type": "aside", "sessionId": ""} if aside else entry for entry, aside in zip(entries, asides, strict=True)
    ]


def paired(messages: list[tuple[int, Message]]) -> Iterator[tuple[int, Message]]:
    """Yields the messages with an id on each call, and with a call before each result that names its tool."""
    calls = 0
    waiting = 0
    ids = set()
    for index, message in messages:
        parts = list(message.parts)
        for at, part in enumerate(parts):
            if isinstance(part, ToolCall):
                parts[at] = replace(part, id=part.id or made_up_id(calls))
                ids.add(part.id or made_up_id(calls))
                calls += 1
                waiting += 1
            elif isinstance(part, ToolResult) and waiting:
                waiting -= 1
            elif isinstance(part, ToolResult) and part.call_id in ids:  # the same result again
                continue
            elif isinstance(part, ToolResult) and part.name:
                yield index, Message("assistant", (ToolCall(part.call_id or made_up_id(calls), part.name, ""),))
                calls += 1
            elif isinstance(part, ToolResult) and not (calls and part.is_error):  # that is a remark on a bad reply
                raise NotATrace(f"messages[{index}] is a tool's result, but the call that it answers is missing.")
        yield index, Message(message.role, tuple(parts))


def _check_whole(index: int, message: Message) -> None:
    """Raises NotATrace if the export withheld or shortened what the agent said, or what a tool gave."""
    texts = [part.content for part in message.parts if isinstance(part, ToolResult)]
    if message.role == "assistant":
        texts.append(message.text)
    if any(map(is_withheld, texts)):
        raise NotATrace(f"the content of messages[{index}] was withheld. Turn on content capture, or turn off masking.")
    if message.role == "assistant" and was_cut_by_export(message.text):
        raise NotATrace(f"messages[{index}] was cut off by the export. Raise the exporter's size limit.")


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
