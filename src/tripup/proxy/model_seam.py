"""The seam of model calls, in any provider's dialect."""

import re
from typing import Any

import msgspec
from aiohttp import web

from tripup.core.calls import Call, Seam
from tripup.core.neutral import ModelRequest, RawResponse
from tripup.core.values import parse_json
from tripup.protocols import Dialect, detect
from tripup.protocols.loose_json import without
from tripup.proxy.agent_endpoint import AgentEndpoint
from tripup.proxy.exchange import Exchange
from tripup.proxy.failover import with_other_model
from tripup.proxy.model_codec import ModelCodec, PortableRequest
from tripup.proxy.relay import Relay
from tripup.proxy.seam import AgentRequest, SeamHandler
from tripup.proxy.signed_reasoning import SignedHistory
from tripup.store.recording.identity import model_lines
from tripup.store.recording.masks import MODEL_SCOPE

_SDK_AGENT = re.compile(r"openai|anthropic|ai-sdk|litellm|langchain|azsdk|mistral", re.IGNORECASE)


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
            # The provider never saw what a recording or a fault answered.
            if not (session.resolver.is_live and relay.can_go_on_from(as_sent.previous_id or "")):
                outgoing = whole

        reworded = session.team.note_request(relay, session.pid, dialect, request, whole)
        if reworded is not whole:
            outgoing = whole = reworded
            request = _read(dialect, relay, outgoing)
        provider_state = session.conversations.provider_state
        if not session.resolver.is_live:
            outgoing = provider_state.written_out(outgoing, as_sent)
        # A provider may refuse the half of an emoji that a fault gave the agent. In the body as read it is U+FFFD.
        may_hold_a_surrogate = b"\\ud83d" in relay.content and any(
            call.fault == "odd-characters" for call in session.calls
        )
        if outgoing is not body or may_hold_a_surrogate:
            relay.replace_body(msgspec.json.encode(outgoing))

        request = session.conversations.compact(request)
        aliases = (f"model:{request.model}",)
        call = Call(0, Seam.MODEL, "model", aliases, origin=relay.origin, dialect=dialect.name, request=request)
        call.by_sdk = _is_from_an_sdk(relay)
        session.team.label(call)
        session.conversations.join(as_sent, call)

        if request.model not in session.model_endpoints:
            headers = {name.lower(): value for name, value in relay.headers.items()}
            session.note_endpoint(AgentEndpoint(request.model, dialect, relay.url, headers, request.stream))
        portable = PortableRequest(relay.path, without(provider_state.written_out(whole, as_sent), "background"))
        codec = ModelCodec(dialect, as_sent, relay.secrets, session.conversations.referable, portable, relay)
        signed = SignedHistory(call, session.calls)
        forward = signed.mending(relay.forward, codec)
        if session.alternate_provider:
            forward = session.alternate_provider.sender(codec)
        elif session.policy.model:
            forward = with_other_model(forward, codec, body, session.policy.model)

        def is_tripups_doing(response: RawResponse) -> bool:
            return signed.is_refused_for_tripup(response) or provider_state.is_missed_in(response)

        lines = model_lines(dialect.name, request)
        return Exchange(call, MODEL_SCOPE, lines, codec, forward, is_tripups_doing=is_tripups_doing)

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


def _is_from_an_sdk(relay: Relay) -> bool:
    return "x-stainless-lang" in relay.headers or bool(_SDK_AGENT.search(relay.headers.get("user-agent", "")))


def _read(dialect: Dialect, relay: Relay, body: dict[str, Any], encoded: bytes = b"") -> ModelRequest:
    """Reads a body as a request with its secrets hidden. `encoded` is the body as JSON, where that is at hand."""
    encoded = encoded or msgspec.json.encode(body)
    hidden = relay.secrets.hide_bytes(encoded)
    if hidden != encoded:
        body = parse_json(hidden)
    return dialect.read_request(relay.secrets.hide(relay.path), body)
