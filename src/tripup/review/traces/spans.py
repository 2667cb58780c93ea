"""Read OpenTelemetry GenAI spans: OTLP JSON, or what an SDK's console exporter prints."""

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
    trace: str
    start: str  # sorts in order of time
    attributes: Json
    events: list[Json]
    error: str | None


def is_spans(record: Any) -> bool:
    fields = as_dict(record)
    return (
        "resourceSpans" in fields or "resource_spans" in fields or ("attributes" in fields and bool(_trace_id(fields)))
    )


def read_spans(record: Json) -> Iterator[Span]:
    resources = as_dicts(record.get("resourceSpans") or record.get("resource_spans"))
    scopes = [scope for one in resources for scope in as_dicts(one.get("scopeSpans") or one.get("scope_spans"))]
    for span in [span for scope in scopes for span in as_dicts(scope.get("spans"))] if resources else [record]:
        start = span.get("startTimeUnixNano") or span.get("start_time_unix_nano") or span.get("start_time")
        status = as_dict(span.get("status"))
        failed = as_text(status.get("code", status.get("status_code"))) in ("2", "ERROR", "STATUS_CODE_ERROR")
        events = [{"event.name": event.get("name"), **_attributes(event)} for event in as_dicts(span.get("events"))]
        error = as_text(status.get("message") or status.get("description")) if failed else None
        yield Span(_trace_id(span), as_text(start).rjust(40, "0"), _attributes(span), events, error)


def trace_of(spans: list[Span]) -> Trace | None:
    """The conversation that the spans of one trace hold; None if they are not about a model at all."""
    if not any(key.startswith("gen_ai.") for span in spans for key in span.attributes):
        return None
    spans = sorted(spans, key=lambda span: span.start)
    said = [(span, messages) for span in spans if (messages := _messages(span))]
    if not said:
        raise NotATrace(
            f"the spans of trace {spans[0].trace} hold no messages. Turn on content capture, as with "
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
        )
    # Each model call repeats the conversation so far, so the last one holds all of it.
    last, messages = said[-1]
    if not any(message.get("role") == "tool" for message in messages):
        ran = [message for span in spans for message in _execution(span)]
        at = len(messages) - (messages[-1].get("role") == "assistant" and not messages[-1].get("tool_calls"))
        messages = [*({**m, "tool_calls": None} if ran else m for m in messages[:at]), *ran, *messages[at:]]
    system = _text(_structured(last.attributes.get("gen_ai.system_instructions")))
    return read_trace({"id": last.trace, "system": system, "messages": messages}, "spans")


def _trace_id(span: Json) -> str:
    found = span.get("traceId") or span.get("trace_id") or as_dict(span.get("context")).get("trace_id")
    return as_text(found).removeprefix("0x")


def _attributes(holder: Json) -> Json:
    given = holder.get("attributes")
    return (
        given
        if isinstance(given, dict)
        else {as_str(a.get("key")): _any_value(a.get("value")) for a in as_dicts(given)}
    )


def _any_value(value: Any) -> Any:
    kind, inner = next(iter(as_dict(value).items()), ("", None))
    if kind.startswith("array"):
        return [_any_value(item) for item in as_dicts(as_dict(inner).get("values"))]
    return _attributes({"attributes": as_dict(inner).get("values")}) if kind.startswith("kvlist") else inner


def _structured(value: Any) -> Any:
    """An SDK that cannot put structure in an attribute writes it as JSON."""
    return (loads(value) or value) if isinstance(value, str) else value


def _text(parts: Any) -> str:
    if isinstance(parts, str):
        return parts
    return "\n".join(as_text(part.get("content")) for part in as_dicts(parts) if part.get("type") == "text")


def _messages(span: Span) -> list[Json]:
    """In the Chat form, from the current convention or from either of the two before it."""
    for fields in (span.attributes, *span.events):
        given = as_dicts(_structured(fields.get("gen_ai.input.messages")))
        given += as_dicts(_structured(fields.get("gen_ai.output.messages")))[:1]
        if given:
            return [message for entry in given for message in _from_parts(entry)]
    return _from_events(span.events) or _from_flat(span.attributes)


def _from_parts(entry: Json) -> Iterator[Json]:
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
    messages = []
    for event in events:
        if found := _EVENT.fullmatch(as_str(event.get("event.name"))):
            body = as_dict(_structured(event.get("gen_ai.event.content"))) or event
            body = as_dict(_structured(body.get("message"))) or body
            calls = _structured(body.get("tool_calls"))
            messages.append(
                {**body, "role": found[1] or "assistant", "tool_call_id": body.get("id"), "tool_calls": calls}
            )
    return messages


def _from_flat(attributes: Json) -> list[Json]:
    messages: dict[tuple[bool, int], Json] = {}
    calls: dict[tuple[bool, int], dict[str, Json]] = {}
    for key, value in attributes.items():
        if found := _FLAT.fullmatch(key):
            place = (found[1] == "completion", int(found[2]))
            message = messages.setdefault(place, {"role": "assistant" if place[0] else "user"})
            (calls.setdefault(place, {}).setdefault(found[3], {}) if found[3] else message)[found[4]] = value
    return [{**messages[place], "tool_calls": list(calls.get(place, {}).values())} for place in sorted(messages)]


def _execution(span: Span) -> list[Json]:
    """A tool's own span, as a call and its result."""
    fields = span.attributes
    if not (name := fields.get("gen_ai.tool.name")) or ("gen_ai.tool.call.result" not in fields and span.error is None):
        return []
    result = fields.get("gen_ai.tool.call.result") if span.error is None else f"Error: {span.error}"
    call = {"name": name, "arguments": fields.get("gen_ai.tool.call.arguments")}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": as_text(result)}]
