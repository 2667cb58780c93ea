"""A request to a model, as an exchange."""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.neutral import ModelRequest, Part, Problem, RawResponse, Text, ToolCall
from tripup.core.values import parse_json
from tripup.faults.actions import Action, Answer, Disconnect, Ending, Garble, Refuse, ReplaceBody
from tripup.protocols import Dialect
from tripup.proxy.exchange import NO_REPLY, Codec, Delivery, Exchange
from tripup.proxy.http_seam import garbled, page, retry_after
from tripup.proxy.relay import Relay
from tripup.proxy.session import Session
from tripup.store.recording.identity import model_lines
from tripup.store.recording.masks import MODEL_SCOPE, swap
from tripup.store.recording.secrets import Secrets


class Asked(NamedTuple):
    """A request that another provider could answer: nothing hidden, and no reference to what the first one holds."""

    path: str
    body: dict[str, Any]


class ModelCodec(Codec):
    asked: Asked
    relay: Relay

    def __init__(self, dialect: Dialect, request: ModelRequest, secrets: Secrets, held: dict[str, Any]) -> None:
        self.dialect, self.request, self._secrets, self._held = dialect, request, secrets, held

    def observe(self, call: Call, wire: RawResponse) -> None:
        wire = self._secrets.hide_response(wire)
        call.status, call.retry_after = wire.status or None, retry_after(wire)
        call.problem = self.dialect.read_error(wire) if wire.status else None
        call.reply = self.dialect.read_reply(self.request, wire) if 200 <= wire.status < 300 else None
        call.failed = call.problem is not None or call.reply is None or not call.reply.parts
        self._held |= self.dialect.referable_items(wire) if call.reply else {}
        call.result = self.text(wire)[:2000] if wire.status >= 300 else None

    def render(self, action: Action, truth: RawResponse) -> Delivery:
        match action:
            case Refuse(problem, wait):
                return Delivery(self.dialect.write_error(self.request, problem, wait))
            case Answer(reply, ending):
                wire = self.dialect.write_reply(self.request, reply)
                if ending is Ending.ERROR:
                    wire = replace(wire, chunks=(*wire.chunks, self.dialect.error_frame(self.request)))
                return Delivery(wire, ending)
            case ReplaceBody():
                return Delivery(page(action))
            case Garble():
                return Delivery(self._garbled_stream(truth) if truth.streamed else garbled(truth))
            case Disconnect():
                return Delivery(NO_REPLY)
        raise NotImplementedError

    def made_up(self, text: str, status: int = 200) -> RawResponse:
        """Always a refusal that no SDK retries: tripup does not speak for a model."""
        return self.dialect.write_error(self.request, Problem.BAD_REQUEST, message=text)

    def swapped(self, wire: RawResponse, swaps: dict[str, str]) -> RawResponse:
        if not swaps or not wire.streamed:
            return super().swapped(wire, swaps)
        reply = self.dialect.read_reply(self.request, wire)  # a stream splits values across its frames
        parts = tuple(_swapped(part, swaps) for part in reply.parts)
        return wire if parts == reply.parts else self.dialect.write_reply(self.request, replace(reply, parts=parts))

    def _garbled_stream(self, truth: RawResponse) -> RawResponse:
        """One frame in the middle is whole as a frame, and broken as JSON."""
        reply = self.dialect.read_reply(self.request, truth)
        frames = list(self.dialect.write_reply(self.request, reply).chunks)
        middle = max(0, len(frames) // 2 - 1)
        frames[middle] = self.dialect.garbled_frame(frames[middle])
        return replace(truth, chunks=tuple(frames))


def _swapped(part: Part, swaps: dict[str, str]) -> Part:
    if isinstance(part, Text):
        return Text(swap(part.text, swaps))
    return replace(part, arguments=swap(part.arguments, swaps)) if isinstance(part, ToolCall) else part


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
    codec = ModelCodec(dialect, shape, secrets, session.conversations.held)
    codec.asked, codec.relay = Asked(relay.path, whole), relay
    forward = session.alternate_provider.sender(codec) if session.alternate_provider else relay.forward
    return Exchange(call, MODEL_SCOPE, model_lines(dialect.name, request), codec, forward)


def _read(dialect: Dialect, relay: Relay, body: dict[str, Any], encoded: bytes | None) -> ModelRequest:
    encoded = encoded or msgspec.json.encode(body)
    hidden = relay.secrets.hide_bytes(encoded)
    return dialect.read_request(relay.secrets.hide(relay.path), body if hidden == encoded else parse_json(hidden))
