"""Reads the records of Langfuse, LangSmith and the OpenAI Agents SDK as spans, under OpenInference's names."""

from collections.abc import Iterator
from typing import Any

from tripup.core.text import clip
from tripup.grading.checks.grounding.words import vocabulary
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_str, as_text, present, without
from tripup.review.traces.exports.span import Span, timed
from tripup.review.traces.values import decoded, first, first_text

_OBSERVATION_TYPES = vocabulary("""
    span generation event agent tool chain retriever evaluator embedding guardrail
""")
_OF_AN_OBSERVATION = frozenset(["traceId", "trace_id", "startTime", "start_time", "parentObservationId"])
_OF_A_LANGFUSE_TRACE = frozenset(
    ["htmlPath", "html_path", "bookmarked", "release", "projectId", "project_id", "observations"]
)
_AGENTS_SDK_KINDS = {"generation": "llm", "response": "llm", "function": "tool"}


def _attributes(kind: Any, given: Any, gave: Any, model: Any = None, tools: Any = None) -> Json:
    values = {"input.value": given, "output.value": gave, "llm.model_name": model, "llm.tools": tools}
    return {"span_kind": kind, **{key: value for key, value in values.items() if value is not None}}


def _timed(record: Json, span: Span) -> Span:
    start = first(record, "startTime", "start_time", "started_at", "timestamp")
    return timed(span, start, first(record, "endTime", "end_time", "ended_at"))


def is_observation(record: Json) -> bool:
    """Returns whether an object is one of Langfuse's observations."""
    kind = as_str(record.get("type"))
    placing = len(_OF_AN_OBSERVATION & record.keys())
    if not kind or record.keys() & {"attributes", "messages", "role", "span_id", "spanId"}:
        return False
    if kind.lower() in _OBSERVATION_TYPES:
        return placing > 0 or (kind.isupper() and "id" in record)
    return placing > 1 and "id" in record


def read_observation(record: Json, owner: str) -> Span:
    """Reads an observation, from Langfuse's API, its pages or its batch exports."""
    metadata = as_dict(decoded(record.get("metadata")))
    # Langfuse keeps the attributes of a span that came by OpenTelemetry, less those that it made input and output.
    kept = as_dict(decoded(metadata.get("attributes")))
    kept |= {key.removeprefix("attributes."): value for key, value in metadata.items() if key.startswith("attributes.")}
    model = first(record, "model", "providedModelName", "provided_model_name")
    own = _attributes(record["type"], record.get("input"), record.get("output"), model, metadata.get("tools"))
    failed = as_str(record.get("level")).upper() == "ERROR"
    span = Span(
        first_text(record, "traceId", "trace_id") or owner,
        first_text(record, "id"),
        first_text(record, "parentObservationId", "parent_observation_id"),
        first_text(record, "name"),
        attributes={**kept, **own},
        error=first_text(record, "statusMessage", "status_message") if failed else None,
    )
    if as_str(record["type"]).lower() not in _OBSERVATION_TYPES:
        span.problem = f'it has the type "{clip(as_text(record["type"]), 40)}", which tripup does not know.'
    return _timed(record, span)


def is_langfuse_trace(record: Json, is_wrapper: bool) -> bool:
    """Returns whether an object is Langfuse's own row for a trace. A wrapper's observations have been taken out."""
    if "id" not in record or record.keys() & {"messages", "traceId", "trace_id"}:
        return False
    if is_wrapper:
        return bool(record.keys() & {"input", "output"})
    return "timestamp" in record and bool(_OF_A_LANGFUSE_TRACE & record.keys())


def read_langfuse_trace(record: Json) -> Span:
    """Reads the row of a trace, which has the input and the output of the whole."""
    attributes = _attributes("chain", record.get("input"), record.get("output"))
    return Span(first_text(record, "id"), name=first_text(record, "name"), attributes=attributes, form="summary")


def read_ingestion_event(record: Json) -> Span | None:
    """Reads an event of Langfuse's ingestion API, which creates or updates a trace or an observation."""
    kind, _, action = as_str(record.get("type")).partition("-")
    body = as_dict(record.get("body"))
    if action not in ("create", "update") or not body:
        return None
    if kind == "trace":
        return read_langfuse_trace(body)
    return read_observation({"type": kind, **body}, "")


def read_runs(root: Json) -> Iterator[Span]:
    """Reads a LangSmith run, and the runs below it."""
    path = as_str(root.get("dotted_order")).partition(".")[0]  # a time, "Z", and the id of the trace's first run
    trace = first_text(root, "trace_id") or path.partition("Z")[2]
    waiting = [(root, first_text(root, "parent_run_id"))]
    while waiting:
        run, parent = waiting.pop()
        extra = as_dict(decoded(run.get("extra")))
        settings = {**as_dict(extra.get("metadata")), **as_dict(extra.get("invocation_params"))}
        model = first(settings, "model", "model_name", "ls_model_name")
        attributes = _attributes(
            run.get("run_type"), run.get("inputs"), run.get("outputs"), model, settings.get("tools")
        )
        run_id = first_text(run, "id", "run_id")
        error = first_text(run, "error") or ("" if run.get("status") == "error" else None)
        if not parent:
            trace = trace or run_id
        yield _timed(run, Span(trace, run_id, parent, first_text(run, "name"), attributes=attributes, error=error))
        waiting += [(child, run_id) for child in as_dicts(decoded(first(run, "child_runs", "children")))[::-1]]


def read_agents_sdk(record: Json) -> Span:
    """Reads what the OpenAI Agents SDK exports of a trace or a span."""
    if "span_data" not in record:
        return Span(first_text(record, "id"), attributes={"span_kind": "chain"}, form="summary")
    data = as_dict(record["span_data"])
    kind = as_str(data.get("type"))
    kind = _AGENTS_SDK_KINDS.get(kind, kind)
    error = as_dict(record.get("error"))
    said = present(message=error.get("message"), data=as_dict(error.get("data")).get("error"))
    span = Span(
        first_text(record, "trace_id"),
        first_text(record, "id"),
        first_text(record, "parent_id"),
        first_text(data, "name", "type"),
        attributes=_attributes(
            kind, data.get("input"), first(data, "output", "response"), data.get("model"), data.get("tools")
        ),
        error=": ".join(map(as_text, said.values())) if error else None,
    )
    return _timed(record, span)


def read_logged_call(record: Json) -> Span | None:
    """Reads a log's record of one request to a model and its response. Its trace is "" unless the record names one."""
    given = first(record, "request", "request_body", "requestBody") or as_dict(record.get("input")).get("inputBodyJson")
    gave = first(record, "response", "response_body", "responseBody")
    gave = gave or as_dict(record.get("output")).get("outputBodyJson")
    sent = as_dicts(record.get("messages"))
    awaits_reply = bool(sent) and sent[-1].get("role") != "assistant" and "injected" not in record
    if given is None and awaits_reply and isinstance(gave, dict):
        given = without(record, "response", "error")
    elif "messages" in record or not isinstance(decoded(given), dict):
        return None
    reply = as_dict(decoded(gave))
    status = first({**record, **reply}, "status_code", "statusCode", "status")
    error = first(record, "error", "exception") or as_dict(decoded(reply.get("body", reply))).get("error")
    failed = bool(error) or (type(status) is int and status >= 400)
    attributes = _attributes("llm", given, None if failed else gave) | {"http.response.status_code": status}
    trace = first_text(record, "trace_id", "traceId")
    return Span(
        trace, "", "", first_text(record, "id"), 0, 0, attributes, error=as_text(error or gave) if failed else None
    )
