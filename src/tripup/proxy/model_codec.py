"""How a model's replies are read, and how each fault looks in the provider's own dialect."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import ModelReply, ModelRequest, Part, Problem, RawResponse, Text, ToolCall, retry_after
from tripup.faults.actions import (
    Action,
    Answer,
    CutBody,
    Disconnect,
    Ending,
    FailAtOnce,
    Garble,
    Refuse,
    Repack,
    ReplaceBody,
    Restyle,
)
from tripup.protocols import Dialect
from tripup.protocols.habits import with_habits
from tripup.protocols.stream_failures import FAILURE_FRAMES
from tripup.proxy.exchange import NO_REPLY, Codec, Delivery
from tripup.proxy.http_codec import garbled, page, refusal, repacked
from tripup.proxy.relay import Relay
from tripup.store.recording.masks import swap
from tripup.store.recording.secrets import Secrets

_LONGEST_ERROR = 2000  # characters kept of an error's body


class PortableRequest(NamedTuple):
    """A request that another provider could answer: nothing hidden, and no reference to what the first one holds."""

    path: str
    body: dict[str, Any]


class ModelCodec(Codec):
    """Reads and makes the replies to one model request."""

    def __init__(
        self,
        dialect: Dialect,
        request: ModelRequest,
        secrets: Secrets,
        referable: dict[str, Any],
        portable: PortableRequest,
        relay: Relay,
    ) -> None:
        """`referable` gains the parts of each reply that a later request may name by id."""
        self.dialect = dialect
        self.request = request
        self.portable = portable
        self.relay = relay
        self._secrets = secrets
        self._referable = referable

    def observe(self, call: Call, response: RawResponse) -> None:
        response = self._secrets.hide_response(response)
        status = response.status
        call.status = status or None
        call.retry_after = retry_after(response)
        call.problem = self.dialect.read_error(response) if status else None
        call.reply = self.dialect.read_reply(self.request, response) if 200 <= status < 300 else None
        call.failed = call.problem is not None or call.reply is None or not call.reply.parts
        if call.reply:
            self._referable.update(self.dialect.referable_items(response))
        call.result = self.text(response)[:_LONGEST_ERROR] if status >= 300 else None

    def render(self, action: Action, truth: RawResponse) -> Delivery:
        match action:
            case Refuse(problem, wait):
                return refusal(action, self.dialect.write_error(self.request, problem, wait))
            case Answer(reply, ending):
                response = self.dialect.write_reply(self.request, reply)
                if ending is Ending.ERROR:
                    response = replace(response, chunks=(*response.chunks, self._error_frame(action)))
                return Delivery(response, ending)
            case FailAtOnce(Ending.ERROR) if not self.request.stream:
                return self.render(Refuse(Problem.SERVER_ERROR, status=200), truth)
            case FailAtOnce(ending):
                frames = (self.dialect.error_frame(self.request),) if ending is Ending.ERROR else ()
                return Delivery(replace(self.dialect.write_reply(self.request, ModelReply()), chunks=frames), ending)
            case Repack():
                return repacked(truth)
            case Restyle(habits):
                return Delivery(with_habits(self.dialect, truth, habits), in_pieces="split" in habits)
            case CutBody(ending):
                return Delivery(garbled(truth), ending)
            case ReplaceBody():
                return Delivery(page(action))
            case Garble() if truth.streamed:
                return Delivery(self._garbled_stream(truth))
            case Garble():
                return Delivery(garbled(truth))
            case Disconnect():
                return Delivery(NO_REPLY)
        raise NotImplementedError

    def made_up(self, text: str, status: int = 200) -> RawResponse:
        """Returns a refusal that no SDK retries, whatever the status: tripup does not speak for a model."""
        return self.dialect.write_error(self.request, Problem.BAD_REQUEST, message=text)

    def swapped(self, response: RawResponse, swaps: dict[str, str]) -> RawResponse:
        if not swaps or not response.streamed:
            return super().swapped(response, swaps)
        reply = self.dialect.read_reply(self.request, response)  # a stream splits values across its frames
        parts = tuple(swapped_part(part, swaps) for part in reply.parts)
        if parts == reply.parts:
            return response
        return self.dialect.write_reply(self.request, replace(reply, parts=parts))

    def _error_frame(self, action: Answer) -> bytes:
        if action.error_shape:
            return FAILURE_FRAMES[self.dialect.protocol, action.error_shape](self.request, action.reply)
        return self.dialect.error_frame(self.request)

    def _garbled_stream(self, truth: RawResponse) -> RawResponse:
        """Returns the stream with one frame in the middle that is whole as a frame, and broken as JSON."""
        reply = self.dialect.read_reply(self.request, truth)
        frames = list(self.dialect.write_reply(self.request, reply).chunks)
        middle = max(0, len(frames) // 2 - 1)
        frames[middle] = self.dialect.garbled_frame(frames[middle])
        return replace(truth, chunks=tuple(frames))


def swapped_part(part: Part, swaps: dict[str, str]) -> Part:
    """Returns a part of a reply with each key of `swaps` replaced by its value."""
    if isinstance(part, Text):
        return Text(swap(part.text, swaps))
    if isinstance(part, ToolCall):
        return replace(part, arguments=swap(part.arguments, swaps))
    return part
