"""The dialect of Anthropic's Messages API."""

import re
from collections.abc import Iterator
from typing import Any

from tripup.core.neutral import ModelReply, ModelRequest, Part, Problem, RawResponse, Stop, ToolSpec, Usage
from tripup.protocols import http_responses
from tripup.protocols import options as opt
from tripup.protocols.anthropic_blocks import (
    PROTOCOL,
    assemble,
    block_events,
    is_result,
    read_content,
    read_messages,
    write_block,
    write_blocks,
)
from tripup.protocols.base import Dialect
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_list, as_str, loads, present, without
from tripup.protocols.parts import (
    Replacements,
    parts_for,
    read_stop,
    replacement_finder,
    system_parts,
    tool_spec,
    write_turns,
)

API_VERSION = "2023-06-01"  # the version that gateways and compatible servers also know
_VERTEX = re.compile(r"/models/([^/:]+):(?:rawPredict|streamRawPredict)")
_OPTIONS = {"stop_sequences": opt.STOP, **opt.same_names(opt.MAX_TOKENS, "temperature", "top_p", "top_k")}
_READ_ELSEWHERE = ("model", "messages", "system", "tools", "stream", "mcp_servers", "anthropic_version")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_REASONS: dict[Stop | None, str] = {
    Stop.END: "end_turn",
    Stop.TOOL: "tool_use",
    Stop.LENGTH: "max_tokens",
    Stop.FILTER: "refusal",
}
_EARLY_STOPS = {"max_tokens": Stop.LENGTH, "model_context_window_exceeded": Stop.LENGTH, "refusal": Stop.FILTER}
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
# Status, type, message.
_ERRORS = {
    Problem.RATE_LIMIT: (
        429,
        "rate_limit_error",
        "This request would exceed your organization's rate limit of 30,000 input tokens per minute.",
    ),
    Problem.QUOTA: (
        400,
        "invalid_request_error",
        "Your credit balance is too low to access the Anthropic API. "
        "Please go to Plans & Billing to upgrade or purchase credits.",
    ),
    Problem.OVERLOADED: (529, "overloaded_error", "Overloaded"),
    Problem.SERVER_ERROR: (500, "api_error", "Internal server error"),
    Problem.AUTH: (401, "authentication_error", "invalid x-api-key"),
    Problem.MODEL_GONE: (404, "not_found_error", "model: {model}"),
    Problem.CONTEXT_OVERFLOW: (400, "invalid_request_error", "prompt is too long: 204800 tokens > 200000 maximum"),
    Problem.BAD_REQUEST: (400, "invalid_request_error", "Invalid request."),
}


class Anthropic(Dialect):
    """Anthropic's Messages API, called directly or on Vertex AI."""

    name = "anthropic"
    protocol = PROTOCOL
    carries = frozenset({*_OPTIONS.values(), opt.TOOL_USE, opt.PARALLEL, opt.STRICT_TOOLS, opt.OUTPUT})

    def matches(self, path: str, body: Json) -> bool:
        direct = http_responses.route(path).endswith("/messages") and isinstance(body.get("model"), str)
        on_vertex = "anthropic_version" in body and "max_tokens" in body and _VERTEX.search(path) is not None
        return (direct or on_vertex) and isinstance(body.get("messages"), list)

    def read_request(self, path: str, body: Json) -> ModelRequest:
        options = opt.read_options(body, _OPTIONS, skip=_READ_ELSEWHERE)
        tools = _read_tools(as_dicts(body.get("tools")), options)
        config = as_dict(options.pop("output_config", None))
        options |= present(output_config=without(config, "format"))
        output = as_dict(config.get("format") or options.pop("output_format", None))
        if output:
            options[opt.OUTPUT] = {"schema": as_dict(output.get("schema"))}
        return ModelRequest(
            model=http_responses.model_in(path, _VERTEX) or as_str(body.get("model")),
            messages=read_messages(body),
            tools=tools,
            stream=bool(body.get("stream")),
            hosted_writes=tuple(f"mcp:{as_str(server.get('name'))}" for server in as_dicts(body.get("mcp_servers"))),
            options=options,
        )

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        options = request.options
        messages = write_turns(request.messages, write_blocks)
        body = {"model": request.model, "messages": messages, **opt.own_fields(options)}
        body |= opt.shared_fields(options, _OPTIONS) | present(
            system=write_blocks(system_parts(request.messages)),
            tools=[_write_tool(tool, options) for tool in request.tools] + options.get(opt.OTHER_TOOLS, []),
            tool_choice=_write_choice(options),
            stream=request.stream or None,
        )
        schema = options.get(opt.OUTPUT, {}).get("schema")
        if schema:
            output = {"type": "json_schema", "schema": schema}
            body["output_config"] = {**as_dict(body.get("output_config")), "format": output}
        return "/v1/messages", body

    def read_reply(self, request: ModelRequest, response: RawResponse) -> ModelReply:
        body = response.body
        message = as_dict(loads(body)) or assemble(self._read_events(body))
        parts = read_content(message.get("content"))
        reason = as_str(message.get("stop_reason"))
        if "content" in message and "stop_reason" not in message:
            reason = "end_turn"
        usage = as_dict(message.get("usage"))
        return ModelReply(
            tuple(parts),
            read_stop(reason, _EARLY_STOPS, parts),
            as_str(message.get("id")),
            as_str(message.get("model")),
            Usage(sum(as_int(usage.get(name)) for name in _INPUT_TOKENS), as_int(usage.get("output_tokens"))),
        )

    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        parts = [part for part, _ in parts_for(reply.parts, PROTOCOL)]
        ending: Json = {"stop_reason": _REASONS.get(reply.stop), "stop_sequence": None}
        if reply.stop is Stop.FILTER:
            ending["stop_details"] = {"type": "refusal", "category": None, "explanation": None}
        usage = dict.fromkeys(_INPUT_TOKENS, 0)
        usage |= {"input_tokens": reply.usage.input, "output_tokens": reply.usage.output}
        model = reply.model or request.model
        head = {"id": reply.id or "msg_0", "type": "message", "role": "assistant", "model": model}
        if not request.stream:
            return http_responses.json_response(
                {**head, "content": [write_block(part) for part in parts], **ending, "usage": usage}
            )
        return self._write_events(list(_stream_events(head, parts, ending, usage)), reply)

    def _read_events(self, body: bytes) -> list[Json]:
        return http_responses.events(body)

    def _write_events(self, events: list[Json], reply: ModelReply) -> RawResponse:
        return http_responses.stream_response(map(http_responses.named_frame, events))

    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        status, kind, wording = _ERRORS[problem]
        body = _error_body(kind, message or wording.format(model=request.model))
        return http_responses.json_response(
            body, status, (("request-id", http_responses.REQUEST_ID), *http_responses.retry_headers(retry_after))
        )

    def error_frame(self, request: ModelRequest) -> bytes:
        return http_responses.named_frame(_error_body("overloaded_error", "Overloaded"))

    def ping_frame(self) -> bytes:
        return http_responses.named_frame({"type": "ping"})

    def can_carry_broken_arguments(self, request: ModelRequest) -> bool:
        return request.stream

    def replace_results(self, body: Json, results: Replacements) -> Json:
        find_replacement = replacement_finder(results)

        def replace(block: Any) -> Any:
            if not is_result(block):
                return block
            new = find_replacement(as_str(block.get("tool_use_id")))
            if not new:
                return block
            return without(block, "is_error") | without(write_block(new), "tool_use_id")

        messages = []
        for message in as_list(body.get("messages")):
            blocks = as_list(as_dict(message).get("content"))
            if blocks:
                message = {**message, "content": [replace(block) for block in blocks]}
            messages.append(message)
        return {**body, "messages": messages}

    def with_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        if http_responses.model_in(path, _VERTEX):
            return http_responses.with_model_in(path, _VERTEX, model), body
        return super().with_model(path, body, model)

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key, "anthropic-version": API_VERSION}


def _error_body(kind: str, message: str) -> Json:
    return {"type": "error", "error": {"type": kind, "message": message}, "request_id": http_responses.REQUEST_ID}


def _read_tools(tools: list[Json], options: Json) -> tuple[ToolSpec, ...]:
    """Returns the function tools, and puts the other tools and the tool choice into `options` under neutral names."""
    functions = [tool for tool in tools if tool.get("type") in (None, "custom")]
    options |= present(
        strict_tools=[as_str(tool.get("name")) for tool in functions if tool.get("strict")],
        other_tools=[tool for tool in tools if tool.get("type") not in (None, "custom")],
    )
    choice = as_dict(options.pop("tool_choice", None))
    if choice.get("type") == "tool":
        options[opt.TOOL_USE] = {"name": as_str(choice.get("name"))}
    elif choice:
        options[opt.TOOL_USE] = next((mode for mode, kind in _CHOICES.items() if kind == choice.get("type")), "auto")
    if choice.get("disable_parallel_tool_use"):
        options[opt.PARALLEL] = False
    return tuple(tool_spec(tool, tool.get("input_schema")) for tool in functions)


def _write_tool(tool: ToolSpec, options: Json) -> Json:
    strict = tool.name in options.get(opt.STRICT_TOOLS, ())
    schema = {"type": "object", **tool.schema}
    return present(name=tool.name, description=tool.description, input_schema=schema, strict=strict or None)


def _write_choice(options: Json) -> Json | None:
    """Returns the `tool_choice` field, which also says whether calls may be parallel."""
    choice = options.get(opt.TOOL_USE)
    is_serial = options.get(opt.PARALLEL) is False and choice != "none"
    if not choice and not is_serial:
        return None
    written: Json = {"type": "tool", **choice} if isinstance(choice, dict) else {"type": _CHOICES[choice or "auto"]}
    if is_serial:
        written["disable_parallel_tool_use"] = True
    return written


def _stream_events(head: Json, parts: list[Part], ending: Json, usage: Json) -> Iterator[Json]:
    """Yields the events of a streamed message. With no stop reason, the last block and the message stay open."""
    opening: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": head | opening}
    for index, part in enumerate(parts):
        yield from block_events(part, index)
        if ending["stop_reason"] or index < len(parts) - 1:
            yield {"type": "content_block_stop", "index": index}
    if ending["stop_reason"]:
        yield {"type": "message_delta", "delta": ending, "usage": usage}
        yield {"type": "message_stop"}
