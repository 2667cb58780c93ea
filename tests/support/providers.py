"""Providers on loopback with the habits that the demo's backend lacks."""

import json
import threading
from contextlib import contextmanager
from itertools import count

import zstandard
from msgspec.structs import replace
from websockets.sync.server import serve

from tripup.core.neutral import Message
from tripup.demo.backend import Backend, BackendRequest, _Handler
from tripup.demo.shop import Shop, refunding_model
from tripup.protocols import DIALECTS, http_responses

RESPONSES = DIALECTS["openai-responses"]


class ChainingModel:
    """The refunding model, which goes on from the response that a request names."""

    numbers = count()

    def __init__(self):
        self.held = {None: ()}

    def __call__(self, request):
        request = replace(request, messages=self.held[request.previous_id] + request.messages)
        reply = replace(refunding_model(request), id=f"resp_{next(self.numbers)}")
        self.held[reply.id] = (*request.messages, Message("assistant", reply.parts))
        return reply


class _ZstdHandler(_Handler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers.get("content-encoding") == "zstd":
            raw = zstandard.decompress(raw)
        self._send(self.server.answer(self.path, BackendRequest("POST", self.path, {}, {}, json.loads(raw or "{}"))))


class BackgroundBackend(Backend):
    """Takes zstd bodies. A background response ends at its second poll, and one of the model `endless` never does."""

    def __init__(self):
        super().__init__(ChainingModel(), Shop())
        self.RequestHandlerClass = _ZstdHandler
        self.jobs = {}
        self.cancelled = []

    def answer(self, target, request):
        name = request.path.removeprefix("/v1/responses/").removesuffix("/cancel")
        if name in self.jobs:
            states = self.jobs[name]
            if request.method == "POST":
                self.cancelled.append(name)
                states[:] = [states[0] | {"status": "cancelled"}]
            return http_responses.json_response(states.pop(0) if len(states) > 1 else states[0])
        response = super().answer(target, request)
        if request.path != "/v1/responses" or not request.body.get("background") or response.streamed:
            return response
        whole = json.loads(response.body)
        running = whole | {"status": "in_progress", "output": [], "usage": None}
        self.jobs[whole["id"]] = [running] if whole["model"] == "endless" else [running, whole]
        return http_responses.json_response(running | {"status": "queued"})


@contextmanager
def responses_socket():
    """The Responses API on a WebSocket, which holds a response only for its own socket. Gives the URL and the events."""
    received = []

    def converse(socket):
        model = ChainingModel()
        for message in socket:
            event = json.loads(message)
            received.append(event)
            assert "stream" not in event
            request = RESPONSES.read_request("/responses", event | {"stream": True})
            if request.previous_id not in model.held:
                error = {
                    "type": "invalid_request_error",
                    "code": "previous_response_not_found",
                    "message": "Not found.",
                }
                socket.send(json.dumps({"type": "error", "status": 400, "error": error}))
                continue
            for answer in http_responses.events(RESPONSES.write_reply(request, model(request)).body):
                socket.send(json.dumps(answer))

    with serve(converse, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1", received
