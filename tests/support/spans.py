"""Spans from the OpenTelemetry SDK, and the forms in which backends export them."""

import csv
import io
import json
from contextlib import contextmanager

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode


class Run:
    """Records the spans of an agent's run."""

    def __init__(self):
        provider, self._exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self._tracer = provider.get_tracer("test")

    @contextmanager
    def within(self, name, attributes=None, error=None):
        with self._tracer.start_as_current_span(name, attributes=attributes) as span:
            yield span
            if error:
                span.set_status(StatusCode.ERROR, error)

    def add(self, name, attributes=None, error=None):
        with self.within(name, attributes, error):
            pass

    @property
    def spans(self):
        return self._exporter.get_finished_spans()


def _rows(spans):
    for span in spans:
        yield {
            "trace": f"{span.context.trace_id:032x}",
            "id": f"{span.context.span_id:016x}",
            "parent": f"{span.parent.span_id:016x}" if span.parent else None,
            "failed": span.status.status_code is StatusCode.ERROR,
            "printed": json.loads(span.to_json()),
            "span": span,
        }


def otlp(spans):
    return json.dumps(MessageToDict(encode_spans(spans)), indent=1)


def otlp_lines(spans):
    return "\n".join(json.dumps(MessageToDict(encode_spans([span]))) for span in spans)


def console(spans):
    return "\n".join(span.to_json() for span in spans)


def tempo(spans):
    return otlp(spans).replace("resourceSpans", "batches").replace("scopeSpans", "instrumentationLibrarySpans")


def _tags(row):
    tags = dict(row["span"].attributes)
    if row["failed"]:
        tags |= {"error": True, "otel.status_description": row["span"].status.description}
    return tags


def jaeger(spans):
    rows = list(_rows(spans))
    written = [
        {
            "traceID": row["trace"],
            "spanID": row["id"],
            "operationName": row["span"].name,
            "references": [{"refType": "CHILD_OF", "spanID": row["parent"]}] if row["parent"] else [],
            "startTime": row["span"].start_time // 1000,
            "duration": (row["span"].end_time - row["span"].start_time) // 1000,
            "tags": [{"key": key, "type": "string", "value": value} for key, value in _tags(row).items()],
        }
        for row in rows
    ]
    return json.dumps({"data": [{"traceID": rows[0]["trace"], "spans": written, "processes": {}}], "errors": None})


def zipkin(spans):
    written = [
        {
            "traceId": row["trace"],
            "id": row["id"],
            "parentId": row["parent"],
            "name": row["span"].name,
            "timestamp": row["span"].start_time // 1000,
            "duration": (row["span"].end_time - row["span"].start_time) // 1000,
            "tags": {key: str(value) for key, value in _tags(row).items()},
        }
        for row in _rows(spans)
    ]
    return json.dumps([written])


def _frame(spans):
    return [
        {
            "name": row["span"].name,
            "parent_id": row["parent"],
            "start_time": row["printed"]["start_time"],
            "end_time": row["printed"]["end_time"],
            "status_code": row["span"].status.status_code.name,
            "status_message": row["span"].status.description,
            "context.span_id": row["id"],
            "context.trace_id": row["trace"],
            **{f"attributes.{key}": value for key, value in row["span"].attributes.items()},
        }
        for row in _rows(spans)
    ]


def frame_records(spans):
    return json.dumps(_frame(spans))


def frame_columns(spans):
    rows = _frame(spans)
    names = {name for row in rows for name in row}
    return json.dumps({name: {row["context.span_id"]: row.get(name) for row in rows} for name in sorted(names)})


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(name for row in rows for name in row), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def frame_csv(spans):
    return as_csv(_frame(spans))


EXPORTS = [otlp, otlp_lines, console, tempo, jaeger, zipkin, frame_records, frame_columns, frame_csv]
