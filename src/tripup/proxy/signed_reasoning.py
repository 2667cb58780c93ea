"""Keeps a provider's refusal of signed reasoning from the agent, where tripup is the cause of it.

A signature may be bound to all that came before it. A replayed reply was signed for the recorded prompt, whose date
or ids differ from this run's, and a reply that a fault made was never signed for its place at all.
"""

import re
from collections.abc import Sequence

import msgspec

from tripup.core.calls import Call, Source
from tripup.core.neutral import Message, Opaque, Part, RawResponse
from tripup.protocols.loose_json import as_dict, loads
from tripup.protocols.target import Target, WireRequest
from tripup.protocols.translate import refusal_in
from tripup.proxy.exchange import Forward
from tripup.proxy.model_codec import ModelCodec

_REFUSAL = re.compile(
    r"signature.{0,12}thinking|thinking.signature|thought.?signature|encrypted.content|"
    r"must start with a thinking block|thinking.{0,80}cannot be modified|bound to a different conversation",
    re.IGNORECASE,
)
_SIGNATURE = re.compile(r'"(?:signature|thoughtSignature|thought_signature|encrypted_content)":\s*"([^"]+)"')


def refuses_reasoning(status: int | None, text: str) -> bool:
    """Returns whether a provider's reply refuses the signed reasoning in a conversation."""
    return status == 400 and _REFUSAL.search(text) is not None


def is_not_the_models_own(call: Call) -> bool:
    """Returns whether a model call got a reply that the provider did not give to that very request."""
    return call.reply is not None and (call.source is not Source.LIVE or bool(call.fault))


class SignedHistory:
    """The signed reasoning in one request, with the calls of the run that it came from."""

    def __init__(self, call: Call, calls: Sequence[Call]) -> None:
        self._call = call
        self._calls = calls

    def is_refused_for_tripup(self, response: RawResponse) -> bool:
        """Returns whether the provider refuses reasoning that tripup gave, and the agent sent back unchanged."""
        if response.status != 400 or not refuses_reasoning(response.status, response.body.decode(errors="replace")):
            return False
        earlier = [call for call in self._calls if call.step < self._call.step and call.reply]
        return any(map(is_not_the_models_own, earlier)) and self._is_sent_back_as_given(earlier)

    def mending(self, forward: Forward, codec: ModelCodec) -> Forward:
        """Returns a `forward` that answers such a refusal by sending the request again without that reasoning."""
        relay = codec.relay

        async def forward_and_mend(may_stream: bool) -> RawResponse:
            refusal = await forward(may_stream)
            if not self.is_refused_for_tripup(refusal):
                return refusal
            target = Target()
            asked = sent = WireRequest(codec.dialect, relay.path, as_dict(loads(relay.content)))
            response = refusal
            while target.learn(asked, sent, refusal_in(response, codec.dialect)):
                sent = target.fit(asked).request
                relay.replace_body(msgspec.json.encode(sent.body))
                response = await forward(may_stream)
            if response.status == 400:
                return refusal
            self._call.note = "sent again without its earlier reasoning, whose signatures the provider refused"
            return response

        return forward_and_mend

    def _is_sent_back_as_given(self, earlier: list[Call]) -> bool:
        """Returns whether each reply has the signatures that it came with, after the very request that it answered."""
        request = self._call.request
        assert request
        given: dict[tuple[Message, ...], list[set[str]]] = {}
        for call in earlier:
            if call.request and call.reply and call.request.tools == request.tools:
                given.setdefault(call.request.messages, []).append(_signatures(call.reply.parts))
        for position, message in enumerate(request.messages):
            if message.role == "assistant":
                # A turn that no call of this run gave, such as an example, should have none.
                expected = given.get(request.messages[:position], [set()])
                if _signatures(message.parts) not in expected:
                    return False
        return True


def _signatures(parts: Sequence[Part]) -> set[str]:
    return {found for part in parts if isinstance(part, Opaque) for found in _SIGNATURE.findall(part.json)}
