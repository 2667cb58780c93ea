import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support.filed import file_run, hostile_run, trial

from tripup.report import otlp


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(otlp, "_PAUSES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.requests, server.statuses, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def spans(receiver):
    """Decoded by OpenTelemetry's own definitions, which refuse an unknown field or a wrong type."""
    for _, headers, body in receiver.requests:
        message = ExportTraceServiceRequest()
        if headers["Content-Type"] == "application/json":

            def ids_as_base64(value):
                return {k: base64.b64encode(bytes.fromhex(v)).decode() if k.endswith("Id") else v for k, v in value}

            ParseDict(json.loads(body, object_pairs_hook=ids_as_base64), message)
        else:
            message.ParseFromString(body)
        yield from message.resource_spans[0].scope_spans[0].spans


def attributes(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


@pytest.mark.parametrize(("protocol", "kind"), [("http/protobuf", "x-protobuf"), ("http/json", "json")])
def test_each_trial_is_a_trace_of_genai_spans(protocol, kind, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YQ==, x-team=a")
    assert file_run([trial("reset", "crashed"), trial("slow")], "--otlp", receiver.url) == 1
    ((path, headers, body),) = receiver.requests
    assert (path, headers["Content-Type"]) == ("/v1/traces", f"application/{kind}")
    assert headers["Authorization"] == "Basic YQ==" and b"149.99" not in body
    root, chat, read, _, write, _, second, *_ = found = list(spans(receiver))
    assert len(found) == 12 and len({span.span_id for span in found}) == 12
    assert (len(root.trace_id), len(root.span_id), root.parent_span_id) == (16, 8, b"")
    assert (root.name, root.status.code, second.status.code) == ("invoke_agent shop", 2, 0)
    assert attributes(root)["tripup.outcome"] == "crashed" and root.trace_id != second.trace_id
    assert (chat.name, chat.parent_span_id, chat.trace_id) == ("chat m", root.span_id, root.trace_id)
    assert attributes(chat)["gen_ai.response.model"] == "m-1"
    assert attributes(read)["gen_ai.operation.name"] == "execute_tool"
    assert attributes(write)["tripup.write.committed"] is True
    assert abs(chat.end_time_unix_nano - chat.start_time_unix_nano - 250_000_000) < 1000


def test_a_long_run_goes_in_batches_and_a_busy_receiver_is_tried_again(receiver):
    receiver.statuses = [503]
    assert file_run([trial("reset", at=n) for n in range(100)], "--otlp", f"{receiver.url}/v1/traces") == 0
    assert [path for path, _, _ in receiver.requests] == ["/v1/traces"] * 3
    assert len({span.span_id for span in spans(receiver)}) == 600


@pytest.mark.parametrize(("status", "outcome", "code"), [(401, "recovered", 2), (302, "crashed", 1)])
def test_a_refusal_is_reported_and_never_hides_a_failure(status, outcome, code, receiver, capsys):
    receiver.statuses = [status]
    assert file_run([trial("reset", outcome)], "--otlp", receiver.url) == code
    assert f"answered {status}" in capsys.readouterr().err


def test_hostile_text_stays_text(receiver):
    hostile_run("--otlp", receiver.url)
    assert "\\x1b[2J" in attributes(next(spans(receiver)))["tripup.findings"].values[0].string_value
