"""Tells which backend a record is from, and has it read as spans."""

from collections.abc import Iterator

from tripup.protocols.loose_json import Json, as_dict, as_dicts
from tripup.review.traces.containers.record import FileRecord
from tripup.review.traces.exports import backends, otel
from tripup.review.traces.exports.span import Span
from tripup.review.traces.values import first


def spans_in(record: FileRecord) -> list[Span]:
    """Returns the spans that a record holds. There are none if it is in no backend's form."""
    fields = as_dict(record.value)
    if "run_type" in fields:
        return list(backends.read_runs(fields))
    if "span_data" in fields or fields.get("object") == "trace":
        return [backends.read_agents_sdk(fields)]
    if backends.is_observation(fields):
        return list(_observations(fields, record.owner))
    if isinstance(fields.get("context.trace_id"), dict):
        return [otel.read_otel(row, "") for row in _rows(fields)]
    if backends.is_langfuse_trace(fields, record.is_wrapper):
        return [backends.read_langfuse_trace(fields)]
    if record.is_wrapper:
        return []
    if otel.is_otel(fields):
        return list(_otel_spans(fields, record.owner))
    event = backends.read_ingestion_event(fields)
    return [event] if event else []


def _observations(fields: Json, owner: str) -> Iterator[Span]:
    span = backends.read_observation(fields, owner)
    yield span
    for child in filter(backends.is_observation, as_dicts(fields.get("children"))):
        yield from _observations({"parentObservationId": span.id, **child}, span.trace)


def _otel_spans(fields: Json, owner: str) -> Iterator[Span]:
    span = otel.read_otel(fields, owner)
    yield span
    for child in as_dicts(first(fields, "child_spans", "children")):
        yield from _otel_spans({"parent_id": span.id, **child}, span.trace)


def _rows(columns: Json) -> Iterator[Json]:
    """Yields the rows of a data frame that pandas saved by columns, as it does by default."""
    for index in columns["context.trace_id"]:
        yield {"context.span_id": index, **{name: as_dict(cells).get(index) for name, cells in columns.items()}}
