"""The seam of model calls, in any provider's dialect."""

from typing import Any

import msgspec
from aiohttp import web

from tripup.core.calls import Call, Seam
from tripup.core.neutral import ModelRequest
from tripup.core.values import parse_json
from tripup.protocols import Dialect, detect
from tripup.proxy.agent_endpoint import AgentEndpoint
from tripup.proxy.exchange import Exchange, Forward
from tripup.proxy.failover import with_other_model
from tripup.proxy.model_codec import ModelCodec, PortableRequest
from tripup.proxy.relay import Relay
from tripup.proxy.seam import AgentRequest, SeamHandler
from tripup.store.recording.identity import model_lines
from tripup.store.recording.masks import MODEL_SCOPE


class ModelSeam(SeamHandler):
    """Serves a request to a model."""

    def claims(self, request: AgentRequest) -> bool:
        return request.relay.method == "POST" and detect(request.relay.path, request.body) is not None

    async def answer(self, request: AgentRequest) -> web.StreamResponse:
        relay = request.relay
        dialect = detect(relay.path, request.body)
        assert dialect
        exchange = self._exchange(relay, dialect, request.body)
        if exchange.call.request and exchange.call.request.stream:
            return await self.serve(relay, exchange, dialect.ping_frame())
        return await self.serve(relay, exchange)

    def _exchange(self, relay: Relay, dialect: Dialect, body: dict[str, Any]) -> Exchange:
        """Returns the exchange, and sets the body that goes upstream: the agent's, changed only where it must be.

        Each step below gives back the very same body if it changes nothing.
        """
        session = self.session
        outgoing, as_sent = self._with_model_and_results(relay, dialect, body)

        request = as_sent
        whole = session.conversations.spelt_out(dialect, outgoing, as_sent)
        if whole is not outgoing:
            request = _read(dialect, relay, whole)
            if not session.resolver.is_live:  # the provider never saw what a recording or a fault answered
                outgoing = whole

        reworded = session.team.note_request(relay, session.pid, dialect, request, whole)
        if reworded is not whole:
            outgoing = whole = reworded
            request = _read(dialect, relay, outgoing)
        if outgoing is not body:
            relay.replace_body(msgspec.json.encode(outgoing))

        request = session.conversations.compact(request)
        aliases = (f"model:{request.model}",)
        call = Call(0, Seam.MODEL, "model", aliases, origin=relay.origin, dialect=dialect.name, request=request)
        session.team.label(call)
        session.conversations.join(as_sent, call)

        if request.model not in session.model_endpoints:
            headers = {name.lower(): value for name, value in relay.headers.items()}
            session.note_endpoint(AgentEndpoint(request.model, dialect, relay.url, headers, request.stream))
        portable = PortableRequest(relay.path, whole)
        codec = ModelCodec(dialect, as_sent, relay.secrets, session.conversations.referable, portable, relay)
        forward: Forward = relay.forward
        if session.alternate_provider:
            forward = session.alternate_provider.sender(codec)
        elif session.policy.model:
            forward = with_other_model(forward, codec, body, session.policy.model)
        return Exchange(call, MODEL_SCOPE, model_lines(dialect.name, request), codec, forward)

    def _with_model_and_results(
        self, relay: Relay, dialect: Dialect, body: dict[str, Any]
    ) -> tuple[dict[str, Any], ModelRequest]:
        """Returns the body, and its request, with the run's own model and the tool results that faults rewrote."""
        model = self.session.policy.model
        if model:
            path, body = dialect.with_model(relay.path, body, model)
            relay.replace_path(path)
            request = _read(dialect, relay, body)
        else:
            request = _read(dialect, relay, body, relay.content)
        rewritten = self.session.functions.results_in(request)
        if rewritten:
            body = dialect.replace_results(body, rewritten)
            request = _read(dialect, relay, body)
        return body, request


def _read(dialect: Dialect, relay: Relay, body: dict[str, Any], encoded: bytes = b"") -> ModelRequest:
    """Reads a body as a request with its secrets hidden. `encoded` is the body as JSON, where that is at hand."""
    encoded = encoded or msgspec.json.encode(body)
    hidden = relay.secrets.hide_bytes(encoded)
    if hidden != encoded:
        body = parse_json(hidden)
    return dialect.read_request(relay.secrets.hide(relay.path), body)
