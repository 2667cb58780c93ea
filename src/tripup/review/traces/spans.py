"""Reads OpenTelemetry GenAI spans: OTLP JSON, or what an SDK's console exporter prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_str, as_text, loads
from tripup.review.traces.messages import read_trace
from tripup.review.traces.trace import NotATrace, Trace

_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message|gen_ai\.choice")
_FLAT = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,6})\.(?:tool_calls\.(\d{1,6})\.)?(\w+)")


@dataclass(frozen=True)
class Span:
    """The parts of an OpenTelemetry span that a conversation is read from."""

    trace: str  # the trace's id
    start: str  # sorts in order of time
    attributes: Json
    events: list[Json]
    error: str | None  # None unless the span failed


def is_spans(record: Any) -> bool:
    """Returns whether a JSON value is an OTLP export or a single span."""
    fields = as_dict(record)
    if "resourceSpans" in fields or "resource_spans" in fields:
        return True
    return "attributes" in fields and bool(_trace_id(fields))


def read_spans(record: Json) -> Iterator[Span]:
    """Yields the spans of an OTLP export, or the single span that the record is."""
    resources = as_dicts(record.get("resourceSpans") or record.get("resource_spans"))
    scopes = [scope for one in resources for scope in as_dicts(one.get("scopeSpans") or one.get("scope_spans"))]
    spans = [record]
    if resources:
        spans = [span for scope in scopes for span in as_dicts(scope.get("spans"))]
    for span in spans:
        start = span.get("startTimeUnixNano") or span.get("start_time_unix_nano") or span.get("start_time")
        status = as_dict(span.get("status"))
        failed = as_text(status.get("code", status.get("status_code"))) in ("2", "ERROR", "STATUS_CODE_ERROR")
        events = [{"event.name": event.get("name"), **_attributes(event)} for event in as_dicts(span.get("events"))]
        error = as_text(status.get("message") or status.get("description")) if failed else None
        yield Span(_trace_id(span), as_text(start).rjust(40, "0"), _attributes(span), events, error)


def trace_of(spans: list[Span]) -> Trace | None:
    """Returns the conversation that the spans of one trace hold, or None if they are not about a model at all."""
    if not any(key.startswith("gen_ai.") for span in spans for key in span.attributes):
        return None
    spans = sorted(spans, key=lambda span: span.start)
    read = ((span, _messages(span)) for span in spans)
    conversations = [(span, messages) for span, messages in read if messages]
    if not conversations:
        raise NotATrace(
            f"the spans of trace {spans[0].trace} hold no messages. Turn on content capture, as with "
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
        )
    # Each model call repeats the conversation so far, so the last one holds all of it.
    last, messages = conversations[-1]
    if not any(message.get("role") == "tool" for message in messages):
        messages = _with_tool_spans(messages, spans)
    system = _text(_parse_if_json(last.attributes.get("gen_ai.system_instructions")))
    return read_trace({"id": last.trace, "system": system, "messages": messages}, "spans")


def _with_tool_spans(messages: list[Json], spans: list[Span]) -> list[Json]:
    """Inserts the calls and results of the tools' own spans before the final answer, in place of the bare calls."""
    tool_messages = [message for span in spans for message in _tool_messages(span)]
    if not tool_messages:
        return messages
    answer_at = len(messages)
    if messages[-1].get("role") == "assistant" and not messages[-1].get("tool_calls"):
        answer_at -= 1
    earlier = [{**message, "tool_calls": None} for message in messages[:answer_at]]
    return [*earlier, *tool_messages, *messages[answer_at:]]


def _trace_id(span: Json) -> str:
    found = span.get("traceId") or span.get("trace_id") or as_dict(span.get("context")).get("trace_id")
    return as_text(found).removeprefix("0x")


def _attributes(holder: Json) -> Json:
    given = holder.get("attributes")
    if isinstance(given, dict):
        return given
    return {as_str(pair.get("key")): _any_value(pair.get("value")) for pair in as_dicts(given)}


def _any_value(value: Any) -> Any:
    """Converts an OTLP AnyValue to a plain value."""
    kind, inner = next(iter(as_dict(value).items()), ("", None))
    if kind.startswith("array"):
        return [_any_value(item) for item in as_dicts(as_dict(inner).get("values"))]
    if kind.startswith("kvlist"):
        return _attributes({"attributes": as_dict(inner).get("values")})
    return inner


def _parse_if_json(value: Any) -> Any:
    """Decodes a string of JSON, which an SDK writes when it cannot put structure in an attribute."""
    if isinstance(value, str):
        return loads(value) or value
    return value


def _text(parts: Any) -> str:
    if isinstance(parts, str):
        return parts
    return "\n".join(as_text(part.get("content")) for part in as_dicts(parts) if part.get("type") == "text")


def _messages(span: Span) -> list[Json]:
    """Returns a span's messages in the Chat form, from the current convention or from either of the two before it."""
    for fields in (span.attributes, *span.events):
        given = as_dicts(_parse_if_json(fields.get("gen_ai.input.messages")))
        given += as_dicts(_parse_if_json(fields.get("gen_ai.output.messages")))[:1]
        if given:
            return [message for entry in given for message in _from_parts(entry)]
    return _from_events(span.events) or _from_flat(span.attributes)


def _from_parts(entry: Json) -> Iterator[Json]:
    """Converts a message with "parts", as in the current convention, to Chat messages."""
    if "parts" not in entry:
        yield entry
        return
    parts = as_dicts(entry["parts"])
    for part in parts:
        if part.get("type") == "tool_call_response":
            result = as_text(part.get("response", part.get("result")))
            yield {"role": "tool", "tool_call_id": part.get("id"), "content": result}
    calls = [part for part in parts if part.get("type") == "tool_call"]
    if calls or _text(parts) or entry.get("role") == "assistant":
        yield {**entry, "content": _text(parts), "tool_calls": calls}


def _from_events(events: list[Json]) -> list[Json]:
    """Reads the convention that has one event for each message."""
    messages = []
    for event in events:
        found = _EVENT.fullmatch(as_str(event.get("event.name")))
        if found:
            body = as_dict(_parse_if_json(event.get("gen_ai.event.content"))) or event
            body = as_dict(_parse_if_json(body.get("message"))) or body
            calls = _parse_if_json(body.get("tool_calls"))
            messages.append(
                {**body, "role": found[1] or "assistant", "tool_call_id": body.get("id"), "tool_calls": calls}
            )
    return messages


def _from_flat(attributes: Json) -> list[Json]:
    """Reads the convention that has numbered attributes, such as `gen_ai.prompt.0.role`."""
    messages: dict[tuple[bool, int], Json] = {}
    calls: dict[tuple[bool, int], dict[str, Json]] = {}
    for key, value in attributes.items():
        found = _FLAT.fullmatch(key)
        if not found:
            continue
        side, number, call_number, field = found.groups()
        is_completion = side == "completion"
        place = (is_completion, int(number))
        message = messages.setdefault(place, {"role": "assistant" if is_completion else "user"})
        if call_number:
            call = calls.setdefault(place, {}).setdefault(call_number, {})
            call[field] = value
        else:
            message[field] = value
    return [{**messages[place], "tool_calls": list(calls.get(place, {}).values())} for place in sorted(messages)]


def _tool_messages(span: Span) -> list[Json]:
    """Returns a tool's own span as two messages, a call and its result. Any other span gives none."""
    fields = span.attributes
    name = fields.get("gen_ai.tool.name")
    has_outcome = "gen_ai.tool.call.result" in fields or span.error is not None
    if not name or not has_outcome:
        return []
    result = fields.get("gen_ai.tool.call.result") if span.error is None else f"Error: {span.error}"
    call = {"name": name, "arguments": fields.get("gen_ai.tool.call.arguments")}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": as_text(result)}]
