"""The dialect of OpenAI's Responses API."""

from collections.abc import Mapping

from tripup.core.neutral import Message, ModelReply, ModelRequest, Opaque, Part, RawResponse, Stop, Usage
from tripup.protocols import http_responses
from tripup.protocols import options as opt
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_list, as_str, present, without
from tripup.protocols.openai_common import SERVER_ERROR, OpenAIDialect, read_format, read_tools, write_function
from tripup.protocols.parts import Replacements, natural_stop, replacement_finder, text_parts
from tripup.protocols.responses_events import read_response, write_events
from tripup.protocols.responses_items import (
    PROTOCOL,
    RESULT_KIND,
    read_input,
    read_output,
    referred_id,
    write_input,
    write_output,
)

_OPTIONS = {"max_output_tokens": opt.MAX_TOKENS, **opt.same_names("temperature", "top_p", opt.PARALLEL)}
_READ_ELSEWHERE = ("model", "input", "instructions", "tools", "stream", "previous_response_id")
_INCOMPLETE: dict[Stop | None, str] = {Stop.LENGTH: "max_output_tokens", Stop.FILTER: "content_filter"}


class OpenAIResponses(OpenAIDialect):
    """OpenAI's Responses API, in which the provider may hold the conversation."""

    name = "openai-responses"
    protocol = PROTOCOL
    history_field = "input"
    carries = frozenset({*_OPTIONS.values(), opt.TOOL_USE, opt.STRICT_TOOLS, opt.OUTPUT})

    def matches(self, path: str, body: Json) -> bool:
        names_model = isinstance(body.get("model"), str) or "id" in as_dict(body.get("prompt"))
        asks = any(name in body for name in ("input", "instructions", "prompt", "previous_response_id", "conversation"))
        return http_responses.route(path).endswith("/responses") and names_model and asks

    def read_request(self, path: str, body: Json) -> ModelRequest:
        options = opt.read_options(body, _OPTIONS, skip=_READ_ELSEWHERE)
        tools = read_tools(body.get("tools"), options)
        text = as_dict(options.pop("text", None))
        options |= present(text=without(text, "format"))
        output = read_format(as_dict(text.get("format")))
        if output is not None:
            options[opt.OUTPUT] = output
        if isinstance(options.get("conversation"), dict):
            options["conversation"] = as_str(options["conversation"].get("id"))
        hosted_writes = tuple(
            f"mcp:{as_str(tool.get('server_label'))}"
            for tool in as_dicts(body.get("tools"))
            if tool.get("type") == "mcp" and as_dict(tool.get("allowed_tools")).get("read_only") is not True
        )
        return ModelRequest(
            model=as_str(body.get("model")),
            messages=read_input(body),
            tools=tools,
            stream=bool(body.get("stream")),
            previous_id=as_str(body.get("previous_response_id")) or None,
            hosted_writes=hosted_writes,
            options=options,
        )

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        options = request.options
        body = {"model": request.model, "input": write_input(request.messages), **opt.own_fields(options)}
        body |= opt.shared_fields(options, _OPTIONS) | present(
            tools=_write_functions(request) + options.get(opt.OTHER_TOOLS, []),
            tool_choice=_write_choice(options),
            stream=request.stream or None,
            previous_response_id=request.previous_id,
        )
        output = options.get(opt.OUTPUT)
        if output is not None:
            output_format = {"type": "json_schema", "name": "output", **output} if output else {"type": "json_object"}
            body["text"] = {**as_dict(body.get("text")), "format": output_format}
        return "/responses", body

    def read_reply(self, request: ModelRequest, response: RawResponse) -> ModelReply:
        result = read_response(response.body)
        parts = read_output(result.get("output"))
        usage = as_dict(result.get("usage"))
        return ModelReply(
            tuple(parts),
            _read_stop(result, parts),
            as_str(result.get("id")),
            as_str(result.get("model")),
            Usage(as_int(usage.get("input_tokens")), as_int(usage.get("output_tokens"))),
        )

    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        reason = _INCOMPLETE.get(reply.stop)
        status = _write_status(reply.stop)
        reply_id = reply.id or "resp_0"
        response = {
            "id": reply_id,
            "object": "response",
            "created_at": http_responses.CREATED,
            "status": status,
            "error": None,
            "incomplete_details": {"reason": reason} if reason else None,
            "model": reply.model or request.model,
            "output": write_output(reply.parts, reply_id, status),
            "parallel_tool_calls": request.options.get(opt.PARALLEL, True),
            "previous_response_id": request.previous_id,
            "tool_choice": _write_choice(request.options) or "auto",
            "tools": _write_functions(request),
            "usage": {
                "input_tokens": reply.usage.input,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": reply.usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": reply.usage.input + reply.usage.output,
            },
        }
        if not request.stream:
            return http_responses.json_response(response)
        return http_responses.stream_response(
            http_responses.named_frame({"type": f"response.{name}", "sequence_number": number, **fields})
            for number, (name, fields) in enumerate(write_events(response))
        )

    def error_frame(self, request: ModelRequest) -> bytes:
        error = {"type": "server_error", "code": "server_error", "message": SERVER_ERROR, "param": None}
        return http_responses.named_frame({"type": "error", "sequence_number": 0, "error": error})

    def replace_results(self, body: Json, results: Replacements) -> Json:
        if not isinstance(body.get("input"), list):
            return dict(body)
        find_replacement = replacement_finder(results)
        items = []
        for item in body["input"]:
            if as_dict(item).get("type") == RESULT_KIND:
                new = find_replacement(as_str(item.get("call_id")))
                if new:
                    item = {**item, "output": new.content}
            items.append(item)
        return {**body, "input": items}

    def with_history(self, body: Json, earlier: tuple[Message, ...]) -> Json:
        # A request's instructions replace the earlier ones. Reasoning is optional, and tied to ids that are not kept.
        instructions = text_parts(body.get("instructions"))
        replaced = []
        if instructions:
            replaced = [Message("system", tuple(instructions)), *earlier[:1]]
        kept = [
            _without_reasoning(message) for message in earlier if message.role != "system" or message not in replaced
        ]
        latest = as_list(body.get("input"))
        if isinstance(body.get("input"), str):
            latest = [{"role": "user", "content": body["input"]}]
        return {**without(body, "previous_response_id", "conversation"), "input": write_input(kept) + latest}

    def referable_items(self, response: RawResponse) -> dict[str, Json]:
        return {as_str(item.get("id")): item for item in as_dicts(read_response(response.body).get("output"))}

    def with_references_expanded(self, body: Json, held: Mapping[str, Json]) -> Json:
        entries = as_list(body.get("input"))
        found = [held.get(referred_id(entry)) if referred_id(entry) else None for entry in entries]
        if not any(found):
            return body
        items = []
        for entry, item in zip(entries, found, strict=True):
            if not item or item.get("type") not in ("message", "function_call", "reasoning"):
                items.append(entry)  # a hosted tool's work means nothing apart from the provider's copy
            elif item["type"] != "reasoning":
                items += write_input([Message("assistant", tuple(read_output([item])))])
        return {**body, "input": items}


def _read_stop(response: Json, parts: list[Part]) -> Stop | None:
    status = response.get("status")
    if status == "completed" or ("status" not in response and "output" in response):
        return natural_stop(parts)
    if status != "incomplete":
        return None
    if as_dict(response.get("incomplete_details")).get("reason") == "content_filter":
        return Stop.FILTER
    return Stop.LENGTH


def _write_status(stop: Stop | None) -> str:
    if stop is None:
        return "in_progress"
    if stop in _INCOMPLETE:
        return "incomplete"
    return "completed"


def _without_reasoning(message: Message) -> Message:
    parts = [part for part in message.parts if not (isinstance(part, Opaque) and part.kind == "reasoning")]
    return Message(message.role, tuple(parts))


def _write_functions(request: ModelRequest) -> list[Json]:
    # Left out, `strict` is true here, unlike in Chat.
    defaults = {"type": "function", "parameters": None, "strict": False}
    return [defaults | write_function(tool, request.options) for tool in request.tools]


def _write_choice(options: Json) -> Json | str | None:
    choice = options.get(opt.TOOL_USE)
    if isinstance(choice, dict):
        return {"type": "function", **choice}
    return choice
