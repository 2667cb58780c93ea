"""The dialects of Azure OpenAI: OpenAI's two protocols, with deployments for models and errors of its own."""

import math
import re
from urllib.parse import quote

from msgspec.structs import replace

from tripup.core.neutral import ModelRequest, Problem, RawResponse
from tripup.protocols import http_responses
from tripup.protocols.loose_json import Json
from tripup.protocols.openai_chat import OpenAIChat
from tripup.protocols.openai_common import OpenAIDialect
from tripup.protocols.openai_responses import OpenAIResponses

API_VERSION = "2024-10-21"
_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)/")
# Status, code, message. Any other problem gets OpenAI's error.
_ERRORS = {
    Problem.RATE_LIMIT: (
        429,
        "RateLimitReached",
        "Your requests to {model} have exceeded the token rate limit for your current pricing tier. "
        "Please retry after {wait} seconds.",
    ),
    Problem.AUTH: (401, "401", "Access denied due to invalid subscription key or wrong API endpoint."),
    Problem.MODEL_GONE: (404, "DeploymentNotFound", "The API deployment for this resource does not exist."),
}


class _Azure(OpenAIDialect):
    """The errors, deployments and keys that both of Azure's dialects have."""

    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        if problem not in _ERRORS:
            return super().write_error(request, problem, retry_after, message)
        status, code, wording = _ERRORS[problem]
        message = message or wording.format(model=request.model, wait=math.ceil(retry_after or 1))
        return http_responses.json_response(
            {"error": {"code": code, "message": message}}, status, http_responses.retry_headers(retry_after)
        )

    def with_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        return super().with_model(http_responses.with_model_in(path, _DEPLOYMENT, model), body, model)

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"api-key": key}


class AzureChat(_Azure, OpenAIChat):
    """OpenAI's Chat Completions API on Azure."""

    name = "azure-chat"

    def matches(self, path: str, body: Json) -> bool:
        # "/openai/" alone proves nothing: Groq and Gemini serve OpenAI's own errors under it.
        return ("/openai/deployments/" in path or "api-version=" in path) and super().matches(path, body)

    def read_request(self, path: str, body: Json) -> ModelRequest:
        request = super().read_request(path, body)
        return replace(request, model=http_responses.model_in(path, _DEPLOYMENT) or request.model)

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        path, body = super().write_request(request)
        return f"/openai/deployments/{quote(request.model, safe='')}{path}?api-version={API_VERSION}", body


class AzureResponses(_Azure, OpenAIResponses):
    """OpenAI's Responses API on Azure."""

    name = "azure-responses"

    def matches(self, path: str, body: Json) -> bool:
        on_azure = (
            http_responses.route(path).endswith(("/openai/responses", "/openai/v1/responses")) or "api-version=" in path
        )
        return on_azure and super().matches(path, body)

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        path, body = super().write_request(request)
        return f"/openai/v1{path}", body
