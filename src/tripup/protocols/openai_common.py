"""What OpenAI's two protocols share: errors, keys, and the shape of tools and output formats."""

from typing import Any

from tripup.core.neutral import ModelRequest, Problem, RawResponse, ToolSpec
from tripup.protocols import http_responses
from tripup.protocols import options as opt
from tripup.protocols.base import Dialect
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_str, present, without
from tripup.protocols.parts import tool_spec

SERVER_ERROR = "The server had an error while processing your request. Sorry about that!"

# Status, type, code, message.
_ERRORS: dict[Problem, tuple[int, str, str | None, str]] = {
    Problem.RATE_LIMIT: (
        429,
        "tokens",
        "rate_limit_exceeded",
        "Rate limit reached for {model} on tokens per min (TPM): Limit 30000, Used 29513, Requested 1274. "
        "Please try again in {wait:g}s.",
    ),
    Problem.QUOTA: (
        429,
        "insufficient_quota",
        "insufficient_quota",
        "You exceeded your current quota, please check your plan and billing details.",
    ),
    Problem.OVERLOADED: (
        503,
        "service_unavailable_error",
        "server_is_overloaded",
        "Our servers are currently overloaded. Please try again later.",
    ),
    Problem.SERVER_ERROR: (500, "server_error", None, SERVER_ERROR),
    Problem.AUTH: (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided: sk-****."),
    Problem.MODEL_GONE: (
        404,
        "invalid_request_error",
        "model_not_found",
        "The model `{model}` does not exist or you do not have access to it.",
    ),
    Problem.CONTEXT_OVERFLOW: (
        400,
        "invalid_request_error",
        "context_length_exceeded",
        "This model's maximum context length is 128000 tokens. However, your messages resulted in 131072 tokens. "
        "Please reduce the length of the messages.",
    ),
    Problem.BAD_REQUEST: (400, "invalid_request_error", None, "Invalid request."),
}


class OpenAIDialect(Dialect):
    """The base of OpenAI's dialects, with the errors, keep-alives and keys that they share."""

    history_field: str  # the field of a request that holds the conversation

    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        status, kind, code, wording = _ERRORS[problem]
        error = {
            "message": message or wording.format(model=request.model, wait=retry_after or 1),
            "type": kind,
            "param": self.history_field if problem is Problem.CONTEXT_OVERFLOW else None,
            "code": code,
        }
        headers = (("x-request-id", http_responses.REQUEST_ID), *http_responses.retry_headers(retry_after))
        if problem is Problem.RATE_LIMIT:
            headers += (
                ("x-ratelimit-limit-tokens", "30000"),
                ("x-ratelimit-remaining-tokens", "487"),
                ("x-ratelimit-reset-tokens", f"{retry_after or 1:g}s"),
            )
        return http_responses.json_response({"error": error}, status, headers)

    def ping_frame(self) -> bytes:
        return b": keep-alive\n\n"

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}


def read_tools(tools: Any, options: Json) -> tuple[ToolSpec, ...]:
    """Returns the function tools, and puts the other tools and the tool choice into `options` under neutral names."""
    if not tools and "tool_choice" not in options:
        return ()
    functions = []
    others = []
    for tool in as_dicts(tools):
        if tool.get("type", "function") == "function":
            # Chat nests a function's fields under `function`, and Responses does not.
            functions.append(as_dict(tool.get("function")) or tool)
        else:
            others.append(without(tool, "authorization", "headers"))  # a hosted tool's secrets stay out of the history
    options |= present(
        strict_tools=[as_str(function.get("name")) for function in functions if function.get("strict")],
        other_tools=others,
    )
    choice = options.get("tool_choice")
    if choice in opt.TOOL_MODES:
        options[opt.TOOL_USE] = options.pop("tool_choice")
    elif as_dict(choice).get("type") == "function":
        named = options.pop("tool_choice")
        chosen = as_dict(named.get("function")) or named
        options[opt.TOOL_USE] = {"name": as_str(chosen.get("name"))}
    return tuple(tool_spec(function, function.get("parameters")) for function in functions)


def write_function(tool: ToolSpec, options: Json) -> Json:
    """Returns the fields that declare a function tool."""
    strict = tool.name in options.get(opt.STRICT_TOOLS, ())
    return present(name=tool.name, description=tool.description, parameters=tool.schema, strict=strict or None)


def read_format(output_format: Json) -> Json | None:
    """Returns the neutral option for an output format: empty for any JSON object, and None for plain text."""
    if output_format.get("type") == "json_schema":
        return without(as_dict(output_format.get("json_schema")) or output_format, "type")
    if output_format.get("type") == "json_object":
        return {}
    return None
