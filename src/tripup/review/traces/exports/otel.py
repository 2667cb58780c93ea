"""Reads OpenTelemetry's spans and log records, as OTLP, an SDK, Jaeger, Tempo, Zipkin or a data frame has them."""

from typing import Any

from tripup.core.values import json_or_text
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_str, as_text
from tripup.review.traces.exports.span import Span, plain_id, timed
from tripup.review.traces.values import decoded, first, first_text

_TRACE_KEYS = ("traceId", "traceID", "trace_id", "context.trace_id", "TraceId")
_SPAN_KEYS = ("spanId", "spanID", "span_id", "context.span_id", "SpanId")
_PARENT_KEYS = ("parentSpanId", "parentSpanID", "parent_span_id", "parent_id", "parentId", "ParentSpanId")
_START_KEYS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "start_timestamp", "timestamp")
_END_KEYS = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime", "end_timestamp")
_LOG_TIME_KEYS = ("timeUnixNano", "time_unix_nano", "timestamp", "observedTimeUnixNano", "observed_timestamp")
_ATTRIBUTE_KEYS = ("attributes", "span_attributes", "SpanAttributes", "tags")
_NAME_KEYS = ("name", "operationName", "span_name", "SpanName")
_LOG_KEYS = frozenset(["body", "severityNumber", "severity_number", "eventName", "event_name", "timeUnixNano"])
_COLUMN = "attributes."  # a data frame has a column for each attribute
_ERROR_CODES = ("2", "ERROR", "STATUS_CODE_ERROR", "STATUSCODE.ERROR")


def is_otel(record: Json) -> bool:
    """Returns whether an object is a span or a log record."""
    ids = {**as_dict(decoded(record.get("context"))), **record}
    if "messages" in record:
        return False
    if ids.keys() & _SPAN_KEYS or record.keys() & {"startTimeUnixNano", "timeUnixNano", "observedTimeUnixNano"}:
        return True
    if "attributes" in record:
        return bool(ids.keys() & {*_TRACE_KEYS, "name"})
    return bool(ids.keys() & _TRACE_KEYS) and bool(record.keys() & {"localEndpoint", "annotations", "duration"})


def read_otel(record: Json, owner: str) -> Span:
    """Reads a span or a log record. `owner` is the trace's id, if the record does not give it."""
    fields = {**as_dict(decoded(record.get("context"))), **record}
    attributes = _attributes(first(record, *_ATTRIBUTE_KEYS))
    attributes |= {key.removeprefix(_COLUMN): value for key, value in record.items() if key.startswith(_COLUMN)}
    attributes = {key: value for key, value in attributes.items() if value is not None}
    trace = plain_id(first(fields, *_TRACE_KEYS)) or owner
    span_id = plain_id(first(fields, *_SPAN_KEYS, "id"))
    if _LOG_KEYS & record.keys() and not record.keys() & _NAME_KEYS:
        return timed(Span(trace, span_id, events=[_event(record)], form="log"), first(record, *_LOG_TIME_KEYS), None)
    if record.get("span_kind"):  # Phoenix moves it out of the attributes
        attributes["span_kind"] = record["span_kind"]
    events = [_event(event) for event in as_dicts(decoded(first(record, "events", "span_events", "logs")))]
    span = Span(trace, span_id, _parent(record), first_text(record, *_NAME_KEYS), attributes=attributes, events=events)
    timed(span, first(record, *_START_KEYS), first(record, *_END_KEYS))
    if span.end == span.start:
        span.end += as_int(record.get("duration")) * 1000  # Jaeger and Zipkin give microseconds
    span.error = _error(record, span)
    return span


def _parent(record: Json) -> str:
    holders = [record.get("parent"), record.get("parentSpanContext"), *as_dicts(record.get("references"))]
    ids = [first(record, *_PARENT_KEYS), *(first(as_dict(holder), *_SPAN_KEYS) for holder in holders)]
    return plain_id(next(filter(None, ids), ""))


def _error(record: Json, span: Span) -> str | None:
    """Returns what a span says of its failure, or None if it did not fail."""
    status = decoded(record.get("status"))
    fields = {**span.attributes, **record, **as_dict(status)}
    code = first(fields, "code", "status_code", "statusCode", "otel.status_code", "otel_status_code", "status")
    flag = span.attributes.get("error")  # Jaeger's is true, and Zipkin's is the message
    is_flagged = flag not in (None, False, "false") and not isinstance(flag, dict)
    if as_text(code).upper() not in _ERROR_CODES and not is_flagged and not span.get("error.type"):
        return None
    keys = ("status_message", "statusMessage", "otel.status_description", "otel_status_message", "error.message")
    described = first_text(as_dict(status), "message", "description") or first_text(fields, *keys)
    texts = [described or as_str(flag).removeprefix("true")]
    for event in span.events[::-1]:
        if event.get("event.name") == "exception":
            texts += [first_text(event, "exception.type"), first_text(event, "exception.message")]
            break
    else:
        texts.append(span.text("error.type"))
    said = texts[0]
    return ": ".join(filter(None, [*(text for text in texts[1:] if text.rpartition(".")[2] not in said), said]))


def _event(event: Json) -> Json:
    """Returns the attributes and the body of an event or a log record as one object."""
    fields = _attributes(first(event, "attributes", "fields"))
    body = event.get("body")
    if len(as_dict(body)) == 1 and next(iter(as_dict(body))).endswith(("Value", "_value")):
        body = _any_value(body)
    name = first(event, "name", "eventName", "event_name") or first(fields, "event.name", "event", "message")
    return {**fields, **as_dict(decoded(body)), "event.name": name}


def _attributes(given: Any) -> Json:
    given = decoded(given)
    if isinstance(given, dict):
        return dict(given)
    return {as_str(pair.get("key")): _any_value(pair.get("value")) for pair in as_dicts(given)}


def _any_value(value: Any) -> Any:
    """Converts an OTLP AnyValue to a plain value."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_any_value(item) for item in as_dicts(as_dict(inner).get("values"))]
    if kind.startswith("kvlist"):
        return _attributes(as_dict(inner).get("values"))
    if kind.startswith("int") and isinstance(inner, str):
        return json_or_text(inner)
    return inner
