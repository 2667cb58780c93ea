"""The dialect of Gemini's Interactions API."""

from itertools import takewhile
from typing import Any

from tripup.core.neutral import Message, ModelReply, ModelRequest, Part, Problem, RawResponse, Stop, ToolSpec, Usage
from tripup.protocols import http_responses, problems
from tripup.protocols import options as opt
from tripup.protocols.base import Dialect
from tripup.protocols.gemini import error_wording
from tripup.protocols.interactions_events import UNFINISHED, event_frame, read_interaction, write_frames
from tripup.protocols.interactions_steps import (
    PROTOCOL,
    RESULT,
    input_steps,
    is_instruction,
    read_input,
    read_output,
    signed,
    with_arguments_parsed,
    with_result,
    write_input,
    write_output,
)
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps, present, without
from tripup.protocols.parts import (
    Replacements,
    deliverable_parts,
    malformed_call,
    natural_stop,
    replacement_finder,
    tool_spec,
)

_CONFIG = "generation_config"
_PREVIOUS = "previous_interaction_id"
_OPTIONS = {
    "max_output_tokens": opt.MAX_TOKENS,
    "stop_sequences": opt.STOP,
    **opt.same_names("temperature", "top_p", "seed"),
}
_READ_ELSEWHERE = ("model", "input", "system_instruction", "tools", "stream", _CONFIG, _PREVIOUS)
_MODES = {"auto": "auto", "none": "none", "required": "any"}
_JSON = "application/json"
_CREATED = "2023-11-14T22:13:20Z"  # a reply must not depend on the clock
_STATUSES = {
    None: UNFINISHED,
    Stop.END: "completed",
    Stop.TOOL: "requires_action",
    Stop.LENGTH: "incomplete",
    Stop.FILTER: "failed",
}
_CUT_SHORT = ("incomplete", "budget_exceeded", "requires_continuation")
# The codes are those of https://ai.google.dev/gemini-api/docs/api-errors
_ERRORS = {
    Problem.RATE_LIMIT: (429, "too_many_requests"),
    Problem.QUOTA: (402, "payment_required"),
    Problem.OVERLOADED: (503, "service_unavailable"),
    Problem.SERVER_ERROR: (500, "api_error"),
    Problem.AUTH: (401, "authentication"),
    Problem.MODEL_GONE: (404, "model_not_found"),
    Problem.CONTEXT_OVERFLOW: (400, "invalid_request"),
    Problem.BAD_REQUEST: (400, "invalid_request"),
}
# Codes that neither a status nor the words that providers share would tell.
_OWN_PROBLEMS = {
    "quota_exceeded": Problem.QUOTA,
    "payment_required": Problem.QUOTA,
    "authentication": Problem.AUTH,
    "permission_denied": Problem.AUTH,
}
_FILTERED = ("safety", "recitation", "language", "prohibited_content", "spii", "blocklist", "content_blocked")
_FILTERED_IMAGES = ("image_safety", "image_prohibited_content", "image_recitation", "image_other")
_MALFORMED = "malformed_function_call"
# With these codes the interaction has failed but the provider has not: other dialects have a stop reason for each.
_FAILED_STOPS = {_MALFORMED: Stop.END, **dict.fromkeys(_FILTERED + _FILTERED_IMAGES, Stop.FILTER)}


class GeminiInteractions(Dialect):
    """Gemini's Interactions API, in which the provider may hold the conversation. It is on Vertex AI too."""

    name = "gemini-interactions"
    protocol = PROTOCOL
    carries = frozenset({*_OPTIONS.values(), opt.TOOL_USE, opt.OUTPUT})
    wait_in = "body"

    def matches(self, path: str, body: Json) -> bool:
        if body.get("background") and not body.get("stream"):  # its reply comes in answer to a later request
            return False
        asks = "input" in body or _PREVIOUS in body
        return http_responses.route(path).endswith("/interactions") and isinstance(body.get("model"), str) and asks

    def read_request(self, path: str, body: Json) -> ModelRequest:
        options = opt.read_options(body, {}, skip=_READ_ELSEWHERE)
        _read_config(as_dict(body.get(_CONFIG)), options)
        _read_format(options)
        tools = as_dicts(body.get("tools"))
        options |= present(other_tools=[tool for tool in tools if tool.get("type") not in ("function", "mcp_server")])
        servers = [tool for tool in tools if tool.get("type") == "mcp_server"]
        return ModelRequest(
            model=as_str(body.get("model")),
            messages=read_input(body),
            tools=tuple(tool_spec(tool, tool.get("parameters")) for tool in tools if tool.get("type") == "function"),
            stream=bool(body.get("stream")),
            previous_id=as_str(body.get(_PREVIOUS)) or None,
            hosted_writes=tuple(f"mcp:{as_str(server.get('name'))}" for server in servers),
            options=options,
        )

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        options = request.options
        instructions = list(takewhile(is_instruction, request.messages))
        steps = write_input(request.messages[len(instructions) :])
        config = as_dict(options.get(_CONFIG)) | opt.shared_fields(options, _OPTIONS)
        body = {"model": request.model, "input": steps, **opt.own_fields(options)} | present(
            system_instruction="\n\n".join(message.text for message in instructions),
            tools=[*map(_write_function, request.tools), *options.get(opt.OTHER_TOOLS, [])],
            generation_config=config | present(tool_choice=_write_choice(options.get(opt.TOOL_USE))),
            stream=request.stream or None,
            previous_interaction_id=request.previous_id,
        )
        output = options.get(opt.OUTPUT)
        if output is not None:
            body["response_format"] = present(type="text", mime_type=_JSON, schema=output.get("schema"))
        return "/v1beta/interactions", body

    def read_reply(self, request: ModelRequest, response: RawResponse) -> ModelReply:
        interaction = read_interaction(response.body)
        parts = read_output(interaction.get("steps"))
        usage = as_dict(interaction.get("usage"))
        output_tokens = as_int(usage.get("total_output_tokens")) + as_int(usage.get("total_thought_tokens"))
        return ModelReply(
            tuple(parts),
            _read_stop(interaction, parts),
            as_str(interaction.get("id")),
            as_str(interaction.get("model")),
            Usage(as_int(usage.get("total_input_tokens")), output_tokens),
        )

    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        config = as_dict(request.options.get(_CONFIG))
        splits_arguments = request.stream and config.get("stream_function_call_arguments") is True
        steps = write_output(reply.parts if splits_arguments else deliverable_parts(reply))
        interaction = _interaction(request, reply, _STATUSES[reply.stop], steps)
        if reply.stop is Stop.FILTER:
            interaction |= _failure("safety", "Request blocked due to safety violations (harmful content).")
        elif malformed_call(reply):
            interaction |= _failure(_MALFORMED, "Model generated invalid JSON syntax. Please retry the request.")
            interaction["steps"] = steps if splits_arguments else []
        if request.stream:
            return http_responses.stream_response(write_frames(interaction, splits_arguments), "text/event-stream")
        return http_responses.json_response(
            {**interaction, "steps": [with_arguments_parsed(step) for step in interaction["steps"]]}
        )

    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        status, code = _ERRORS[problem]
        message = error_wording(request, problem, retry_after, message)
        return http_responses.json_response({"error": {"message": message, "code": code}}, status)

    def read_error(self, response: RawResponse) -> Problem | None:
        interaction = read_interaction(response.body)
        errors = interaction["errors"]
        own = next(filter(None, map(_OWN_PROBLEMS.get, _codes(interaction))), None)
        if response.status >= 400:
            return own or super().read_error(response)
        if interaction.get("status") != "failed" or _read_stop(interaction, []):
            return None
        return own or super().read_error(response) or problems.classify(response.status, dumps(errors))

    def error_frame(self, request: ModelRequest) -> bytes:
        message = error_wording(request, Problem.OVERLOADED)
        return event_frame("error", error={"message": message, "code": _ERRORS[Problem.OVERLOADED][1]})

    def ping_frame(self) -> bytes:
        return b""

    def replace_results(self, body: Json, results: Replacements) -> Json:
        find_replacement = replacement_finder(results)

        def replace(step: Any) -> Any:
            if as_dict(step).get("type") != RESULT:
                return step
            new = find_replacement(as_str(step.get("call_id")))
            return with_result(step, new) if new else step

        given = body.get("input")
        if isinstance(given, list):
            return {**body, "input": [replace(step) for step in given]}
        return body | present(input=replace(given))

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def with_history(self, body: Json, earlier: tuple[Message, ...]) -> Json:
        if earlier and is_instruction(earlier[0]):  # the provider keeps the steps, but not the instruction
            earlier = earlier[1:]
        if body.get("continuation_token"):  # the token stands for the reply so far
            earlier = earlier[:-1]
        return {**without(body, _PREVIOUS), "input": signed(write_input(earlier)) + input_steps(body.get("input"))}


def failed_interaction(request: ModelRequest, reply: ModelReply) -> Json:
    """Returns an interaction that has failed through the provider's fault."""
    failure = _failure(_ERRORS[Problem.SERVER_ERROR][1], error_wording(request, Problem.SERVER_ERROR))
    return _interaction(request, reply, "failed", []) | failure


def _interaction(request: ModelRequest, reply: ModelReply, status: str, steps: list[Json]) -> Json:
    return {
        "id": reply.id or "v1_0",
        "object": "interaction",
        "model": reply.model or request.model,
        "status": status,
        "created": _CREATED,
        "updated": _CREATED,
        "steps": steps,
        "usage": {
            "total_input_tokens": reply.usage.input,
            "total_output_tokens": reply.usage.output,
            "total_thought_tokens": 0,
            "total_cached_tokens": 0,
            "total_tool_use_tokens": 0,
            "total_tokens": reply.usage.input + reply.usage.output,
        },
    }


def _failure(code: str, message: str) -> Json:
    return {"status": "failed", "errors": [{"code": code, "message": message}]}


def _codes(interaction: Json) -> list[str]:
    return [as_str(error.get("code")) for error in interaction["errors"]]


def _read_stop(interaction: Json, parts: list[Part]) -> Stop | None:
    status = interaction.get("status")
    if status in ("completed", "requires_action"):
        return natural_stop(parts)
    if status in _CUT_SHORT:
        return Stop.LENGTH
    return next(filter(None, map(_FAILED_STOPS.get, _codes(interaction))), None)


def _read_config(config: Json, options: Json) -> None:
    """Moves the generation config into `options`. What has no neutral name stays under its own."""
    config = present(**config)
    options |= {neutral: config.pop(name) for name, neutral in _OPTIONS.items() if name in config}
    choice = _read_choice(config.get("tool_choice"))
    if choice:
        options[opt.TOOL_USE] = choice
        del config["tool_choice"]
    options |= present(generation_config=config)


def _read_choice(choice: Any) -> Json | str | None:
    """Returns the neutral tool choice, or None if there is no equivalent."""
    allowed = as_dict(as_dict(choice).get("allowed_tools"))
    names = as_list(allowed.get("tools"))
    mode = next((mode for mode, name in _MODES.items() if name == allowed.get("mode", choice)), None)
    if not names:
        return mode
    if mode == "required" and len(names) == 1:
        return {"name": as_str(names[0])}
    return None


def _write_choice(choice: Any) -> Json | str | None:
    if isinstance(choice, dict):
        return {"allowed_tools": {"mode": "any", "tools": [choice["name"]]}}
    return _MODES.get(choice)


def _read_format(options: Json) -> None:
    """Gives a response format that asks for JSON alone its neutral name in `options`."""
    given = options.get("response_format")
    formats = as_dicts(given) or as_dicts([given])
    if len(formats) != 1:
        return
    [only] = formats
    if only.get("mime_type") == _JSON:
        options[opt.OUTPUT] = present(schema=as_dict(only.get("schema")))
    elif only.get("type") in ("object", "array"):  # the older form, a bare schema
        options[opt.OUTPUT] = {"schema": only}
    else:
        return
    del options["response_format"]
    options.pop("response_mime_type", None)


def _write_function(tool: ToolSpec) -> Json:
    return present(type="function", name=tool.name, description=tool.description, parameters=tool.schema)
