"""The dialect of Claude through Bedrock's InvokeModel."""

import base64
import re
from urllib.parse import quote

from msgspec.structs import replace

from tripup.core.neutral import ModelReply, ModelRequest, RawResponse
from tripup.protocols import event_stream, http_responses
from tripup.protocols.anthropic import Anthropic
from tripup.protocols.bedrock import BedrockService, json_frame
from tripup.protocols.loose_json import Json, as_dict, as_str, dumps, loads, without

API_VERSION = "bedrock-2023-05-31"
_MODEL = re.compile(r"/model/(.+)/invoke(?:-with-response-stream)?$")


class BedrockAnthropic(BedrockService, Anthropic):
    """Anthropic's messages, inside Bedrock's paths, frames and errors."""

    name = "bedrock-anthropic"

    def matches(self, path: str, body: Json) -> bool:
        is_claude = "anthropic_version" in body and isinstance(body.get("messages"), list)
        return is_claude and bool(http_responses.model_in(path, _MODEL))

    def read_request(self, path: str, body: Json) -> ModelRequest:
        stream = http_responses.route(path).endswith("-stream")
        return replace(super().read_request(path, body), model=http_responses.model_in(path, _MODEL), stream=stream)

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        _, body = super().write_request(request)
        method = "invoke-with-response-stream" if request.stream else "invoke"
        path = f"/model/{quote(request.model, safe='')}/{method}"
        return path, {**without(body, "model", "stream"), "anthropic_version": API_VERSION}

    def with_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        return http_responses.with_model_in(path, _MODEL, model), body

    def _read_events(self, body: bytes) -> list[Json]:
        return [_unwrap(payload) for _, payload in event_stream.parse(body)]

    def _write_events(self, events: list[Json], reply: ModelReply) -> RawResponse:
        used = reply.usage
        metrics = {"inputTokenCount": used.input, "outputTokenCount": used.output}
        if reply.stop:  # Bedrock's own count, which LangChain and LiteLLM read
            events[-1]["amazon-bedrock-invocationMetrics"] = {**metrics, "invocationLatency": 0, "firstByteLatency": 0}
        wrapped = ({"bytes": base64.b64encode(dumps(event).encode()).decode()} for event in events)
        return http_responses.stream_response(
            (json_frame("event", "chunk", chunk) for chunk in wrapped), event_stream.CONTENT_TYPE
        )


def _unwrap(payload: bytes) -> Json:
    """Returns the Anthropic event that a frame holds in base64. It is empty if the frame is damaged."""
    encoded = as_str(as_dict(loads(payload)).get("bytes"))
    try:
        return as_dict(loads(base64.b64decode(encoded)))
    except ValueError:
        return {}
