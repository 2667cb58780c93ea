"""The ways, besides its usual error event, in which each protocol says that a stream has failed."""

from collections.abc import Callable

from tripup.core.neutral import ModelReply, ModelRequest
from tripup.protocols import http_responses, sse
from tripup.protocols.interactions import failed_interaction
from tripup.protocols.interactions_events import closing_frames
from tripup.protocols.loose_json import Json, dumps
from tripup.protocols.openai_common import SERVER_ERROR

_LAST_NUMBER = 1_000_000  # a sequence number above that of any earlier event


def _chat_status(request: ModelRequest, reply: ModelReply) -> bytes:
    chunk = {
        "id": reply.id or "chatcmpl-0",
        "object": "chat.completion.chunk",
        "created": http_responses.CREATED,
        "model": reply.model or request.model,
        "choices": [{"index": 0, "delta": {}, "finish_reason": "error"}],
    }
    return sse.frame(dumps(chunk)) + sse.frame("[DONE]")


def failed_response(request: ModelRequest, reply_id: str = "") -> Json:
    """Returns a response of the Responses API whose status is "failed"."""
    return {
        "id": reply_id or "resp_0",
        "object": "response",
        "created_at": http_responses.CREATED,
        "status": "failed",
        "error": {"code": "server_error", "message": SERVER_ERROR},
        "incomplete_details": None,
        "model": request.model,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }


def _responses_status(request: ModelRequest, reply: ModelReply) -> bytes:
    response = failed_response(request, reply.id)
    return http_responses.named_frame(
        {"type": "response.failed", "sequence_number": _LAST_NUMBER, "response": response}
    )


def _responses_flat(request: ModelRequest, reply: ModelReply) -> bytes:
    error = {"code": None, "message": SERVER_ERROR, "param": None}
    return http_responses.named_frame({"type": "error", "sequence_number": _LAST_NUMBER, **error})


def _interactions_status(request: ModelRequest, reply: ModelReply) -> bytes:
    return b"".join(closing_frames(failed_interaction(request, reply)))


# By protocol and shape: what follows the last delta.
FAILURE_FRAMES: dict[tuple[str, str], Callable[[ModelRequest, ModelReply], bytes]] = {
    ("openai-chat", "status"): _chat_status,
    ("openai-responses", "status"): _responses_status,
    ("openai-responses", "flat"): _responses_flat,
    ("gemini-interactions", "status"): _interactions_status,
}
