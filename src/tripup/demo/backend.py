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
from tripup.protocols import detect, wires

_JSON = (("content-type", "application/json"),)


@dataclass(frozen=True)
class BackendRequest:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # names in lower case
    body: Any  # JSON, or else text


Script = Callable[[ModelRequest], ModelReply | RawResponse]
Service = Callable[[BackendRequest], Any]  # returns JSON, a Wire, or None for a 404


def say(text: str) -> ModelReply:
    return ModelReply((Text(text),), Stop.END)


def use(request: ModelRequest, tool: str, /, **arguments: Any) -> ModelReply:
    return ModelReply((ToolCall(f"call_{len(request.messages)}", tool, json.dumps(arguments)),), Stop.TOOL)


def results(request: ModelRequest, tool: str) -> list[Any]:
    """What a tool has returned so far in the conversation, parsed where it is JSON."""
    parts = [part for message in request.messages for part in message.parts]
    ids = {part.id for part in parts if isinstance(part, ToolCall) and part.name == tool}
    return [json_or_text(part.content) for part in parts if isinstance(part, ToolResult) and part.call_id in ids]


class Backend(ThreadingHTTPServer):
    """Serves inside a `with` block."""

    request_queue_size = 256

    def __init__(self, script: Script, service: Service = lambda request: None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.service = script, service
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.model_calls: list[ModelRequest] = []
        self.requests: list[BackendRequest] = []  # the model's too

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def answer(self, target: str, request: BackendRequest) -> RawResponse:
        self.requests.append(request)
        if request.method == "POST" and (dialect := detect(target, request.body)):
            asked = dialect.read_request(target, request.body)
            self.model_calls.append(asked)
            reply = self.script(asked)
            if isinstance(reply, RawResponse):
                return reply
            reply = replace(reply, id=reply.id or f"reply_{len(asked.messages)}", model=reply.model or asked.model)
            return dialect.write_reply(asked, replace(reply, usage=Usage(50, 10)))
        found = self.service(request)
        if found is None:
            return wires.plain({"error": "Not found"}, 404)
        return found if isinstance(found, RawResponse) else RawResponse(200, _JSON, (json.dumps(found).encode(),))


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
        wire = self.server.answer(self.path, request)
        self.send_response(wire.status)
        framing = ("transfer-encoding", "chunked") if wire.streamed else ("content-length", str(len(wire.body)))
        for name, value in (*wire.headers, framing):
            self.send_header(name, value)
        self.end_headers()
        for chunk in chain(filter(None, wire.chunks), [b""]) if wire.streamed else ():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if not wire.streamed:
            self.wfile.write(wire.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve
