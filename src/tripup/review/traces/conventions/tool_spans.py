"""Reads a tool's call and its result from the tool's own span, and an HTTP request from a client's."""

import re
from typing import Any

from tripup.core.neutral import ToolCall, ToolResult
from tripup.core.values import IDEMPOTENCY_FIELD, json_or_text
from tripup.protocols.loose_json import as_dict, as_int, as_list, as_text, present
from tripup.review.traces.conventions.model_spans import INPUT_KEYS, OUTPUT_KEYS
from tripup.review.traces.conventions.span_kinds import TOOL_NAME_KEYS
from tripup.review.traces.exports.span import Span
from tripup.review.traces.forms.blocks import blocks_in, read_result
from tripup.review.traces.forms.entries import is_message
from tripup.review.traces.forms.payloads import read_payload
from tripup.review.traces.trace import NotATrace, TracedRequest
from tripup.review.traces.values import decoded, first

_NAME = re.compile(r"(?:(?:execute_tool|tools/call|running tool:|tool:|function:) )?(.*?)(?:\.tool)?", re.I | re.S)
_ID_KEYS = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
_ARGUMENT_KEYS = (
    *("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "ai.toolCall.input"),
    *("tool_arguments", "gen_ai.tool.args", "gen_ai.tool.arguments", "gen_ai.tool.input"),
)
_RESULT_KEYS = (
    *("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "ai.toolCall.result", "ai.toolCall.output"),
    *("tool_response", "gen_ai.tool.output", "gen_ai.tool.result"),
)


def call_of(span: Span) -> ToolCall:
    """Returns the call that a tool's span stands for."""
    named = _NAME.fullmatch(span.name)
    name = span.text(*TOOL_NAME_KEYS, "traceloop.entity.name") or (named[1] if named else span.name)
    given = span.get(*_ARGUMENT_KEYS, *INPUT_KEYS) or _from_event(span, "gen_ai.tool.message", "content")
    result = result_of(span)
    return ToolCall(span.text(*_ID_KEYS) or (result.call_id if result else ""), name, as_text(_arguments(given)))


def _arguments(given: Any) -> Any:
    """Returns a tool's arguments, without what a decorator or a callback wraps around them."""
    data = decoded(given)
    fields = as_dict(data)
    if "input_str" in fields:
        return fields.get("inputs") or decoded(fields["input_str"])
    if "kwargs" in fields and ("args" in fields or len(fields) == 1):
        positional = as_list(fields.get("args"))
        return {**present(args=positional[0] if len(positional) == 1 else positional), **as_dict(fields["kwargs"])}
    if fields.keys() == {"input"} and isinstance(decoded(fields["input"]), dict):
        return decoded(fields["input"])
    return data


def result_of(span: Span) -> ToolResult | None:
    """Returns the result that a tool's span shows, or None if it shows none."""
    gave = span.get(*_RESULT_KEYS, *OUTPUT_KEYS)
    if gave is None:
        gave = blocks_in(_from_event(span, "gen_ai.choice", "message"))
    data = decoded(gave)
    if as_dict(data).keys() in ({"output"}, {"output", "kwargs"}):
        gave = data["output"]
        data = decoded(gave)
    failed = span.error is not None or span.text("gen_ai.tool.status", "tool.status") == "error"
    if gave is None:
        return ToolResult("", f"Error: {span.error}", is_error=True) if failed else None
    result = _as_message(data) or read_result({}, data if isinstance(data, dict | list | str) else gave)
    return ToolResult(result.call_id, result.content, is_error=result.is_error or failed)


def _as_message(data: Any) -> ToolResult | None:
    """Returns the result in a value that is a whole tool message, as LangChain's tools give."""
    if not is_message(data):
        return None
    try:
        parts = [part for message in read_payload(data, "assistant").plain for part in message.parts]
    except NotATrace:  # then it is the tool's own data
        return None
    return next((part for part in parts if isinstance(part, ToolResult)), None)


def _from_event(span: Span, name: str, key: str) -> Any:
    return next((first(event, key) for event in span.events if event.get("event.name") == name), None)


def status_of(span: Span) -> int | None:
    """Returns the HTTP status that a span gives, if any."""
    status = json_or_text(span.text("http.response.status_code", "http.status_code"))
    return as_int(status) or None


def request_of(span: Span) -> TracedRequest:
    """Returns the request that an HTTP client's span stands for."""
    status = status_of(span)
    error = span.error
    if status and status >= 400 and (not error or error == str(status)):
        error = f"HTTP {status}"
    headers = as_dict(span.get("http.request.header"))
    return TracedRequest(
        span.text("http.request.method", "http.method").upper(),
        span.text("url.full", "http.url", "url.path", "http.target"),
        status,
        error,
        keyed=any(IDEMPOTENCY_FIELD.search(name) for name in headers),
    )
