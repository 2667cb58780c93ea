"""A request to a model, as an exchange."""

from typing import Any

import msgspec

from tripup.core.calls import Call, Seam
from tripup.core.neutral import ModelRequest
from tripup.core.values import parse_json
from tripup.protocols import Dialect
from tripup.proxy.exchange import Exchange
from tripup.proxy.model_codec import ModelCodec, PortableRequest
from tripup.proxy.relay import Relay
from tripup.proxy.session import Session
from tripup.store.recording.identity import model_lines
from tripup.store.recording.masks import MODEL_SCOPE


def model_exchange(session: Session, relay: Relay, dialect: Dialect, body: dict[str, Any]) -> Exchange:
    """Also sets the request that goes upstream, which differs from the agent's only where it must."""
    sent, secrets = body, relay.secrets
    if model := session.policy.model:
        path, sent = dialect.with_model(relay.path, sent, model)
        relay.url = relay.origin + path
    request = _read(dialect, relay, sent, None if model else relay.content)
    if rewritten := session.functions.results_in(request):
        sent = dialect.replace_results(sent, rewritten)
        request = _read(dialect, relay, sent, None)
    shape = request
    if (whole := session.conversations.spelt_out(dialect, sent, request)) is not sent:
        request = _read(dialect, relay, whole, None)
        if not session.resolver.is_live:  # the provider never saw what a recording or a fault answered
            sent = whole
    if (handed := session.team.heard(relay, dialect, request, whole)) is not whole:
        sent = whole = handed
        request = _read(dialect, relay, sent, None)
    if sent is not body:
        relay.replace_body(msgspec.json.encode(sent))
    request = session.conversations.compact(request)
    call = Call(
        0, Seam.MODEL, "model", (f"model:{request.model}",), origin=relay.origin, dialect=dialect.name, request=request
    )
    session.team.label(call)
    session.conversations.join(shape, call)
    codec = ModelCodec(dialect, shape, secrets, session.conversations.held, PortableRequest(relay.path, whole), relay)
    forward = session.alternate_provider.sender(codec) if session.alternate_provider else relay.forward
    return Exchange(call, MODEL_SCOPE, model_lines(dialect.name, request), codec, forward)


def _read(dialect: Dialect, relay: Relay, body: dict[str, Any], encoded: bytes | None) -> ModelRequest:
    encoded = encoded or msgspec.json.encode(body)
    hidden = relay.secrets.hide_bytes(encoded)
    return dialect.read_request(relay.secrets.hide(relay.path), body if hidden == encoded else parse_json(hidden))
