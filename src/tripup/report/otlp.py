"""Sends a run's traces to an OTLP/HTTP receiver."""

import base64
import os
import re
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from http import HTTPStatus
from http.client import HTTPException
from itertools import islice
from typing import Any
from urllib.parse import unquote, urlsplit

from tripup.errors import TripupError
from tripup.report import spans
from tripup.store.catalog.packing import encode
from tripup.store.catalog.store import Catalog, Run

_BATCH = 512  # spans a request, as the OpenTelemetry SDKs send
_PAUSES = (0.5, 2.0)  # seconds before the second and the third attempt
_TIMEOUT = 10  # seconds
_RETRIED_STATUSES = (429, 502, 503, 504)
_HEADERS_VARIABLE = "OTEL_EXPORTER_OTLP_HEADERS"


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, since the headers may hold a key, which must go to the named receiver alone."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class OtlpReceiver:
    """A client for the receiver that `--otlp` names. Its URL and headers are checked as it is made."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_http = parts.scheme in ("http", "https")
            usable = is_http and parts.hostname and parts.port != 0 and not parts.username
        except ValueError:
            usable = False
        if not usable:
            raise TripupError(f"--otlp takes a URL such as http://localhost:4318. A key goes in {_HEADERS_VARIABLE}.")
        path = parts.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        self._url = parts._replace(path=path).geturl()
        self._name = f"{parts.scheme}://{parts.netloc}{path}"  # for messages, without a query that may hold a key
        pairs = [
            unquote(pair).partition("=") for pair in os.environ.get(_HEADERS_VARIABLE, "").split(",") if pair.strip()
        ]
        self._headers = {name.strip(): value.strip() for name, _, value in pairs}
        if not all(re.fullmatch(r"[\w-]+=[ -~]+", "=".join(pair), re.ASCII) for pair in self._headers.items()):
            raise TripupError(f"{_HEADERS_VARIABLE} must be a list such as name=value,other=value.")

    def send(self, catalog: Catalog, run: Run) -> None:
        """Sends a trace for each trial of the run, in batches."""
        remaining = _spans_of(catalog, run)
        service = {"service.name": os.environ.get("OTEL_SERVICE_NAME", "tripup"), "service.version": run.build}
        while batch := list(islice(remaining, _BATCH)):
            scoped = [{"scope": {"name": "tripup"}, "spans": batch}]
            message = {"resourceSpans": [{"resource": {"attributes": spans.attributes(service)}, "scopeSpans": scoped}]}
            self._post(*_encoded(message, batch))

    def _post(self, content_type: str, body: bytes) -> None:
        request = urllib.request.Request(self._url, body, {**self._headers, "Content-Type": content_type})
        for pause in (*_PAUSES, None):
            try:
                urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT).close()
                return
            except urllib.error.HTTPError as error:
                error.close()
                if pause is None or error.code not in _RETRIED_STATUSES:
                    advice = f"Check it and {_HEADERS_VARIABLE}"
                    if error.code == HTTPStatus.UNSUPPORTED_MEDIA_TYPE:
                        advice = "Install tripup[otel] to send protobuf"
                    raise TripupError(f"--otlp: {self._name} answered {error.code}. {advice}.") from None
                time.sleep(pause)
            except (OSError, HTTPException) as error:
                raise TripupError(
                    f"--otlp: cannot reach {self._name} ({getattr(error, 'reason', error)}). "
                    "It must speak OTLP over HTTP, which is usually port 4318."
                ) from None


def _spans_of(catalog: Catalog, run: Run) -> Iterator[spans.Span]:
    agents = {scenario.id: scenario.agent for scenario in catalog.scenarios(run.id)}
    for trial in catalog.trials(run.id):
        history = catalog.find_history(run.id, trial.index)
        yield from spans.trace(run, agents.get(trial.scenario, ""), trial, history)


def _encoded(message: dict[str, Any], batch: list[spans.Span]) -> tuple[str, bytes]:
    """Returns the content type and the body for a message.

    It is protobuf, which every receiver takes, where the extra is installed. Otherwise it is JSON, which most take.
    """
    try:
        from google.protobuf.json_format import ParseDict
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    except ImportError:
        return "application/json", encode(message)
    if os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL") == "http/json":
        return "application/json", encode(message)
    for span in batch:  # OTLP's JSON has ids in hex, and protobuf's own JSON in base64
        for key in ("traceId", "spanId", "parentSpanId"):
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return "application/x-protobuf", ParseDict(message, ExportTraceServiceRequest()).SerializeToString()
