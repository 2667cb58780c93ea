"""The dialect of Amazon Bedrock's Converse API, and what all of Bedrock's APIs share."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from tripup.core.neutral import ModelReply, ModelRequest, Problem, RawResponse, Stop, ToolSpec, Usage
from tripup.protocols import event_stream, http_responses, problems
from tripup.protocols import options as opt
from tripup.protocols.base import Dialect
from tripup.protocols.bedrock_blocks import (
    PROTOCOL,
    assemble,
    block_events,
    read_content,
    read_messages,
    write_block,
    write_blocks,
)
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps, loads, present, without
from tripup.protocols.parts import (
    Replacements,
    deliverable_parts,
    malformed_call,
    parts_for,
    read_stop,
    replacement_finder,
    system_parts,
    tool_spec,
    write_turns,
)

_MODEL = re.compile(r"/model/(.+)/converse(?:-stream)?$")
_OPTIONS = {"maxTokens": opt.MAX_TOKENS, "stopSequences": opt.STOP, "topP": "top_p", "temperature": "temperature"}
_REASONS: dict[Stop | None, str] = {
    Stop.END: "end_turn",
    Stop.TOOL: "tool_use",
    Stop.LENGTH: "max_tokens",
    Stop.FILTER: "content_filtered",
}
_EARLY_STOPS = {
    "max_tokens": Stop.LENGTH,
    "model_context_window_exceeded": Stop.LENGTH,
    "content_filtered": Stop.FILTER,
    "guardrail_intervened": Stop.FILTER,
}
_INPUT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
# Status, type, message.
_ERRORS = {
    Problem.RATE_LIMIT: (429, "ThrottlingException", "Too many requests, please wait before trying again."),
    Problem.QUOTA: (429, "ThrottlingException", "Too many tokens per day, please wait before trying again."),
    Problem.OVERLOADED: (503, "ServiceUnavailableException", "Bedrock is unable to process your request."),
    Problem.SERVER_ERROR: (500, "InternalServerException", "The system encountered an unexpected error."),
    Problem.AUTH: (403, "AccessDeniedException", "You don't have access to the model with the specified model ID."),
    Problem.MODEL_GONE: (404, "ResourceNotFoundException", "This model version has reached the end of its life."),
    Problem.CONTEXT_OVERFLOW: (400, "ValidationException", "Input is too long for requested model."),
    Problem.BAD_REQUEST: (400, "ValidationException", "Malformed input request."),
}


class BedrockService(Dialect):
    """The base of Bedrock's dialects, with the errors, frames and keys that they share."""

    wait_in = "nowhere"

    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        status, kind, wording = _ERRORS[problem]
        headers = (("x-amzn-errortype", kind), ("x-amzn-requestid", http_responses.REQUEST_ID))
        return http_responses.json_response({"message": message or wording}, status, headers)

    def read_error(self, response: RawResponse) -> Problem | None:
        if response.status >= 400:
            return super().read_error(response)
        for head, payload in event_stream.parse(response.body):
            if head.get(":message-type") in ("exception", "error"):
                return problems.classify(response.status, f"{dumps(head)} {payload.decode(errors='replace')}")
        return None

    def error_frame(self, request: ModelRequest) -> bytes:
        _, _, wording = _ERRORS[Problem.OVERLOADED]
        return json_frame("exception", "serviceUnavailableException", {"message": wording})

    def garbled_frame(self, frame: bytes) -> bytes:
        garble = super().garbled_frame
        return b"".join(event_stream.frame(head, garble(payload)) for head, payload in event_stream.parse(frame))

    def ping_frame(self) -> bytes:
        return b""

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}


class Bedrock(BedrockService):
    """Bedrock's Converse and ConverseStream."""

    name = "bedrock"
    protocol = PROTOCOL
    carries = frozenset({*_OPTIONS.values(), opt.TOOL_USE})

    def matches(self, path: str, body: Json) -> bool:
        return ("messages" in body or "promptVariables" in body) and bool(http_responses.model_in(path, _MODEL))

    def read_request(self, path: str, body: Json) -> ModelRequest:
        options = opt.read_options(body, {}, skip=("messages", "system", "toolConfig", "inferenceConfig"))
        options |= opt.read_options(as_dict(body.get("inferenceConfig")), _OPTIONS)
        tools = _read_tools(as_dict(body.get("toolConfig")), options)
        stream = http_responses.route(path).endswith("-stream")
        return ModelRequest(http_responses.model_in(path, _MODEL), read_messages(body), tools, stream, options=options)

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        messages = write_turns(request.messages, write_blocks)
        body = {"messages": messages, **opt.own_fields(request.options)} | present(
            system=write_blocks(system_parts(request.messages)),
            inferenceConfig=opt.shared_fields(request.options, _OPTIONS),
            toolConfig=_write_tools(request),
        )
        method = "converse-stream" if request.stream else "converse"
        return f"/model/{quote(request.model, safe='')}/{method}", body

    def read_reply(self, request: ModelRequest, response: RawResponse) -> ModelReply:
        body = response.body
        events = ((head.get(":event-type", ""), as_dict(loads(payload))) for head, payload in event_stream.parse(body))
        result = as_dict(loads(body)) or assemble(events)
        message = as_dict(as_dict(result.get("output")).get("message"))
        parts = read_content(message.get("content"))
        reason = as_str(result.get("stopReason"))
        usage = as_dict(result.get("usage"))
        return ModelReply(
            tuple(parts),
            read_stop(reason, _EARLY_STOPS, parts),
            response.header("x-amzn-requestid") or "",
            request.model,
            Usage(sum(as_int(usage.get(name)) for name in _INPUT_TOKENS), as_int(usage.get("outputTokens"))),
        )

    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        used = reply.usage
        metadata = {
            "usage": {"inputTokens": used.input, "outputTokens": used.output, "totalTokens": used.input + used.output},
            "metrics": {"latencyMs": 0},
        }
        fits_in_a_header = reply.id.isascii() and reply.id.isprintable()
        headers = (("x-amzn-requestid", reply.id if fits_in_a_header else ""),)
        if request.stream:
            frames = [json_frame("event", name, event) for name, event in _stream_events(reply, metadata)]
            return RawResponse(
                200, (("content-type", event_stream.CONTENT_TYPE), *headers), tuple(frames), streamed=True
            )
        parts = list(reply.parts)
        reason = _REASONS.get(reply.stop)
        if malformed_call(reply):
            parts = deliverable_parts(reply)
            reason = "malformed_tool_use"
        message = {"role": "assistant", "content": write_blocks(parts)}
        return http_responses.json_response(
            {"output": {"message": message}, **present(stopReason=reason), **metadata}, 200, headers
        )

    def replace_results(self, body: Json, results: Replacements) -> Json:
        find_replacement = replacement_finder(results)

        def replace(block: Any) -> Any:
            old = as_dict(as_dict(block).get("toolResult"))
            if not old:
                return block
            new = find_replacement(as_str(old.get("toolUseId")))
            if not new:
                return block
            result = write_block(new)["toolResult"] | {"toolUseId": old.get("toolUseId")}
            was_json = any("json" in content for content in as_dicts(old.get("content")))
            if was_json:
                value = as_dict(loads(new.content))
                if value:
                    result["content"] = [{"json": value}]
            return {"toolResult": without(old, "status") | result}

        messages = []
        for message in as_dicts(body.get("messages")):
            blocks = [replace(block) for block in as_list(message.get("content"))]
            messages.append({**message, "content": blocks})
        return body | present(messages=messages)

    def with_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        return http_responses.with_model_in(path, _MODEL, model), body


def _read_tools(config: Json, options: Json) -> tuple[ToolSpec, ...]:
    """Returns the function tools, and puts the other tools and the tool choice into `options` under neutral names."""
    tools = as_dicts(config.get("tools"))
    choice = as_dict(config.get("toolChoice"))
    specs = [as_dict(tool["toolSpec"]) for tool in tools if "toolSpec" in tool]
    options |= present(
        other_tools=[tool for tool in tools if "systemTool" in tool],
        strict_tools=[as_str(spec.get("name")) for spec in specs if spec.get("strict")],
    )
    if "tool" in choice:
        options[opt.TOOL_USE] = {"name": as_str(as_dict(choice["tool"]).get("name"))}
    elif choice:
        options[opt.TOOL_USE] = "required" if "any" in choice else "auto"
    return tuple(tool_spec(spec, as_dict(spec.get("inputSchema")).get("json")) for spec in specs)


def _write_tools(request: ModelRequest) -> Json:
    choice = request.options.get(opt.TOOL_USE)
    specs = [
        present(name=tool.name, description=tool.description, inputSchema={"json": {"type": "object", **tool.schema}})
        for tool in request.tools
    ]
    modes: Json = {"auto": {"auto": {}}, "required": {"any": {}}}
    return present(
        tools=[{"toolSpec": spec} for spec in specs] + request.options.get(opt.OTHER_TOOLS, []),
        toolChoice={"tool": choice} if isinstance(choice, dict) else modes.get(choice or ""),
    )


def json_frame(kind: str, name: str, payload: Json) -> bytes:
    """Returns an event stream frame that holds JSON. `kind` is "event" or "exception"."""
    headers = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    return event_stream.frame(headers, dumps(payload).encode())


def _stream_events(reply: ModelReply, metadata: Json) -> Iterator[tuple[str, Json]]:
    """Yields the name and fields of each event of a reply. With no stop reason, the stream is left open."""
    yield "messageStart", {"role": "assistant"}
    parts = [part for part, _ in parts_for(reply.parts, PROTOCOL)]
    for index, part in enumerate(parts):
        yield from ((name, {"contentBlockIndex": index, **event}) for name, event in block_events(part))
        if reply.stop or index < len(parts) - 1:
            yield "contentBlockStop", {"contentBlockIndex": index}
    if reply.stop:
        yield "messageStop", {"stopReason": _REASONS[reply.stop]}
        yield "metadata", metadata
