"""Reads what went into a model or an agent, and what came out, in every convention that a span has them in."""

from collections.abc import Callable
from typing import Any

from tripup.core.neutral import Message, Role, ToolCall, ToolResult
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_str, as_text, without
from tripup.review.traces.conventions.span_kinds import message_events
from tripup.review.traces.exports.span import Span
from tripup.review.traces.forms.blocks import blocks_in
from tripup.review.traces.forms.declarations import declared_tools
from tripup.review.traces.forms.entries import MessageList, is_cut
from tripup.review.traces.forms.payloads import is_withheld, read_payload
from tripup.review.traces.trace import NotATrace
from tripup.review.traces.values import decoded, first, nested, numbered

INPUT_KEYS = (
    *("input.value", "langfuse.observation.input", "gcp.vertex.agent.llm_request", "ai.prompt.messages", "ai.prompt"),
    *("request_data", "traceloop.entity.input", "mlflow.spanInputs", "langfuse.trace.input"),
)
OUTPUT_KEYS = (
    *("output.value", "langfuse.observation.output", "gcp.vertex.agent.llm_response", "response_data", "gen_ai.output"),
    *("traceloop.entity.output", "mlflow.spanOutputs", "pydantic_ai.all_messages", "all_messages_events"),
    "langfuse.trace.output",
)
_TOOLS_KEYS = ("gen_ai.tool.definitions", "llm.tools", "ai.prompt.tools", "llm.request.functions")
_MODEL_KEYS = ("gen_ai.request.model", "llm.model_name", "ai.model.id", "langfuse.observation.model.name")
_STOP_KEYS = ("gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason")
_CHOICE = "gen_ai.choice"

Source = Callable[[], Any]  # gives one convention's value, or raises NotATrace


def input_of(span: Span) -> MessageList:
    """Returns a span's request. Of the conventions that it is in, the one with the most messages is taken.

    An SDK drops attributes past its limit, and shortens long ones, so one convention may have less than another.
    """
    readings = _readings(_input_sources(span), "user")
    found = max(readings, key=_size, default=MessageList())
    instructions = span.get("gen_ai.system_instructions") or _from_event(span, "gen_ai.system_instructions")
    if instructions and not any(message.role == "system" for message in found.plain):
        system = read_payload(blocks_in(instructions), "user")
        found.messages[:0] = [(0, Message("system", message.parts)) for message in system.plain]
    settings = as_dict(decoded(span.get("llm.invocation_parameters", "model_request_parameters")))
    declarations = span.get(*_TOOLS_KEYS) or first(settings, "tools", "function_tools")
    found.tools = declared_tools(declarations) or [tool for reading in readings for tool in reading.tools]
    found.model = span.text(*_MODEL_KEYS) or found.model
    return found


def output_of(span: Span) -> MessageList:
    """Returns a span's reply, from the convention that has the most of it."""
    found = max(_readings(_output_sources(span), "assistant"), key=_size, default=MessageList())
    found.cut = found.cut or is_cut({"finish_reason": _first_of(span.get(*_STOP_KEYS))})
    return found


def _first_of(value: Any) -> Any:
    return next(iter(numbered(value)), value)


def _size(found: MessageList) -> int:
    """Ranks a reading. A call or a result counts most, since text may be only a summary of either."""
    messages = [message for message in found.plain if message.role != "system"]
    calls_and_results = sum(isinstance(part, ToolCall | ToolResult) for message in messages for part in message.parts)
    return 2 * calls_and_results + sum(bool(message.text) for message in messages)


def _readings(sources: list[Source], role: Role) -> list[MessageList]:
    """Returns the reading of each source that holds messages. One that cannot be read needs another in its place.

    Bare text will not do for that, since it may be only a summary.
    """
    errors = []
    readings = []
    has_structure = False
    for source in sources:
        try:
            value = decoded(source())
            found = read_payload(value, role)
        except NotATrace as error:
            errors.append(error)
            continue
        if found.messages and not any(is_withheld(message.text) for message in found.plain):
            readings.append(found)
            has_structure = has_structure or not isinstance(value, str)
    if errors and not has_structure:
        raise errors[0]
    return readings


def _input_sources(span: Span) -> list[Source]:
    return [
        lambda: span.get("gen_ai.input.messages") or _from_event(span, "gen_ai.input.messages"),
        lambda: _openinference(span.get("llm.input_messages")),
        lambda: _numbered(span.get("gen_ai.prompt") or _from_event(span, "gen_ai.prompt"), "user"),
        lambda: [event for event in _events(span) if event.get("event.name") != _CHOICE],
        lambda: span.get(*INPUT_KEYS),
    ]


def _output_sources(span: Span) -> list[Source]:
    return [
        lambda: span.get("gen_ai.output.messages") or _from_event(span, "gen_ai.output.messages"),
        lambda: _openinference(span.get("llm.output_messages")),
        lambda: _numbered(span.get("gen_ai.completion") or _from_event(span, "gen_ai.completion"), "assistant"),
        lambda: [event for event in _events(span) if event.get("event.name") == _CHOICE and not event.get("index")],
        lambda: _vercel(span),
        lambda: span.get(*OUTPUT_KEYS),
    ]


def _from_event(span: Span, key: str) -> Any:
    return next((event[key] for event in span.events if event.get(key)), None)


def _events(span: Span) -> list[Json]:
    """Returns the events that each hold one message. Logfire keeps them in an attribute."""
    events = [event for event in message_events(span) if as_str(event["event.name"]).endswith((".message", ".choice"))]
    events = [event for event in events if event.keys() - {"event.name", "gen_ai.system", "gen_ai.provider.name"}]
    return events or as_dicts(decoded(span.get("events")))


def _in_order(value: Any) -> list[Json]:
    """Returns numbered messages in order. Raises NotATrace if some are missing."""
    items = numbered(value)
    if isinstance(value, dict) and items and not ({"0", "1"} & value.keys() and _has_no_gap(value)):
        raise NotATrace("some of its messages are missing. Raise OTEL_ATTRIBUTE_COUNT_LIMIT.")
    return [nested(item) for item in as_dicts(items)]


def _has_no_gap(items: Json) -> bool:
    start = 0 if "0" in items else 1
    return all(str(number) in items for number in range(start, start + len(numbered(items))))


def _openinference(value: Any) -> list[Json]:
    """Rewrites `llm.input_messages.N.message.*` as plain messages."""
    messages = []
    for item in _in_order(value):
        message = nested(as_dict(item.get("message"))) or item
        calls = [one.get("tool_call", one) for one in _in_order(message.get("tool_calls"))]
        if message.get("function_call_name"):
            calls.append({"name": message["function_call_name"], "args": message.get("function_call_arguments_json")})
        blocks = [as_dict(one.get("message_content")) or one for one in _in_order(message.get("contents"))]
        blocks = [block for block in blocks if block.get("type") != "tool_use" and block.keys() != {"type"}]
        content = message.get("content")
        content = blocks or numbered(as_dict(content)) or blocks_in(content)
        is_result = message.get("tool_call_id") and message.get("role") == "user"  # Anthropic's role for a result
        role = "tool" if is_result else message.get("role")
        messages.append({**without(message, "contents"), "role": role, "content": content, "tool_calls": calls})
    return messages


def _numbered(value: Any, role: Role) -> Any:
    """Rewrites OpenLLMetry's `gen_ai.prompt.N.*` as plain messages. Others put a whole payload under that name."""
    if not isinstance(value, dict) or not numbered(value):
        return value
    messages = []
    for message in _in_order(value):
        calls = _in_order(message.get("tool_calls"))
        content = blocks_in(message.get("content"))
        if calls and content in ("null", "None"):
            content = None
        named = role if message.get("role") in (None, "", "unknown") else message["role"]
        messages.append({**message, "role": named, "content": content, "tool_calls": calls})
    return messages


def _vercel(span: Span) -> Json | None:
    text = span.get("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
    calls = decoded(span.get("ai.response.toolCalls", "ai.result.toolCalls"))
    if text is None and not calls:
        return None
    return {"role": "assistant", "content": as_text(text), "tool_calls": calls}
