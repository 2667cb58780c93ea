"""A healthy backend on loopback: a scripted model that speaks every dialect, and a service."""

import json
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from typing import Any, Self
from urllib.parse import parse_qsl

from msgspec.structs import replace

from tripup.core.neutral import ModelReply, ModelRequest, RawResponse, Stop, Text, ToolCall, ToolResult, Usage
from tripup.core.values import json_or_text
from tripup.protocols import detect, http_responses

_JSON = (("content-type", "application/json"),)
_POLL_INTERVAL = 0.02  # seconds; stopping the server takes up to this long


@dataclass(frozen=True)
class BackendRequest:
    """An HTTP request that the backend received."""

    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # names in lower case
    body: Any  # JSON, or else text


Script = Callable[[ModelRequest], ModelReply | RawResponse]
Service = Callable[[BackendRequest], Any]  # returns JSON, a RawResponse, or None for a 404


def say(text: str) -> ModelReply:
    """Returns a model's reply that ends its turn with this text."""
    return ModelReply((Text(text),), Stop.END)


def use(request: ModelRequest, tool: str, /, **arguments: Any) -> ModelReply:
    """Returns a model's reply to `request` that calls one tool."""
    return ModelReply((ToolCall(f"call_{len(request.messages)}", tool, json.dumps(arguments)),), Stop.TOOL)


def results(request: ModelRequest, tool: str) -> list[Any]:
    """Returns what a tool has returned so far in the conversation, parsed where it is JSON."""
    parts = [part for message in request.messages for part in message.parts]
    ids = {part.id for part in parts if isinstance(part, ToolCall) and part.name == tool}
    return [json_or_text(part.content) for part in parts if isinstance(part, ToolResult) and part.call_id in ids]


class Backend(ThreadingHTTPServer):
    """An HTTP server on loopback that plays both a model and a service. It serves inside a `with` block."""

    request_queue_size = 256

    def __init__(self, script: Script, service: Service = lambda request: None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.service = service
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.model_calls: list[ModelRequest] = []
        self.requests: list[BackendRequest] = []  # every request, those to the model too

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(_POLL_INTERVAL,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def answer(self, target: str, request: BackendRequest) -> RawResponse:
        """Logs a request and answers it: with the script if it is a model call, and otherwise with the service."""
        self.requests.append(request)
        dialect = detect(target, request.body) if request.method == "POST" else None
        if not dialect:
            return self._answer_with_service(request)
        model_request = dialect.read_request(target, request.body)
        self.model_calls.append(model_request)
        reply = self.script(model_request)
        if isinstance(reply, RawResponse):
            return reply
        reply = replace(
            reply,
            id=reply.id or f"reply_{len(model_request.messages)}",
            model=reply.model or model_request.model,
            usage=reply.usage if reply.usage.input else Usage(input=50, output=10),
        )
        return dialect.write_reply(model_request, reply)

    def _answer_with_service(self, request: BackendRequest) -> RawResponse:
        result = self.service(request)
        if result is None:
            return http_responses.json_response({"error": "Not found"}, 404)
        if isinstance(result, RawResponse):
            return result
        return RawResponse(200, _JSON, (json.dumps(result).encode(),))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Backend

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _serve(self) -> None:
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode(errors="replace")
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = BackendRequest(self.command, path, dict(parse_qsl(query)), headers, json_or_text(text))
        self._send(self.server.answer(self.path, request))

    def _send(self, response: RawResponse) -> None:
        self.send_response(response.status)
        for name, value in response.headers:
            self.send_header(name, value)
        if response.streamed:
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            for chunk in chain(filter(None, response.chunks), [b""]):  # an empty chunk ends the stream
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        else:
            self.send_header("content-length", str(len(response.body)))
            self.end_headers()
            self.wfile.write(response.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve
