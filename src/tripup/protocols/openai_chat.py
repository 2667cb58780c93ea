"""The dialect of OpenAI's Chat Completions API."""

from collections.abc import Sequence

from tripup.core.neutral import (
    Message,
    ModelReply,
    ModelRequest,
    Opaque,
    Part,
    RawResponse,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from tripup.protocols import http_responses, sse
from tripup.protocols import options as opt
from tripup.protocols.chat_chunks import assemble, write_deltas
from tripup.protocols.loose_json import (
    Json,
    as_dict,
    as_dicts,
    as_int,
    as_list,
    as_str,
    as_text,
    dumps,
    loads,
    present,
    without,
)
from tripup.protocols.openai_common import SERVER_ERROR, OpenAIDialect, read_format, read_tools, write_function
from tripup.protocols.parts import (
    Conversation,
    Replacements,
    attributes,
    content_parts,
    count_calls,
    made_up_id,
    native,
    natural_stop,
    opaque,
    parts_for,
    read_text_block,
    replacement_finder,
    role_of,
    text_parts,
)

PROTOCOL = "openai-chat"
_OPTIONS = {
    "max_completion_tokens": opt.MAX_TOKENS,
    **opt.same_names("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", opt.STOP, opt.PARALLEL),
}
_FINISH: dict[Stop | None, str] = {
    Stop.END: "stop",
    Stop.TOOL: "tool_calls",
    Stop.LENGTH: "length",
    Stop.FILTER: "content_filter",
}
# Fields of a message beside its content. Each is kept as an Opaque of that kind.
_SIDE_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "refusal", "audio", "function_call", "name")
_PLAIN_MESSAGE_KEYS = {"role", "content"}
_DONE = sse.frame("[DONE]")


class OpenAIChat(OpenAIDialect):
    """OpenAI's Chat Completions API, which most other providers and gateways also speak."""

    name = "openai-chat"
    protocol = PROTOCOL
    history_field = "messages"
    carries = frozenset({*_OPTIONS.values(), opt.TOOL_USE, opt.STRICT_TOOLS, opt.OUTPUT})

    def matches(self, path: str, body: Json) -> bool:
        return http_responses.route(path).endswith("/chat/completions") and isinstance(body.get("messages"), list)

    def read_request(self, path: str, body: Json) -> ModelRequest:
        options = opt.read_options(body, _OPTIONS, skip=("model", "messages", "tools", "stream"))
        tools = read_tools(body.get("tools"), options)
        if isinstance(options.get(opt.STOP), str):
            options[opt.STOP] = [options[opt.STOP]]
        output = read_format(as_dict(options.pop("response_format", None)))
        if output is not None:
            options[opt.OUTPUT] = output
        messages = tuple(_read_messages(body).messages)
        return ModelRequest(as_str(body.get("model")), messages, tools, bool(body.get("stream")), options=options)

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        options = request.options
        messages = [written for message in request.messages for written in _write_messages(message)]
        tools = [{"type": "function", "function": write_function(tool, options)} for tool in request.tools]
        choice = options.get(opt.TOOL_USE)
        if isinstance(choice, dict):
            choice = {"type": "function", "function": choice}
        body = {"model": request.model, "messages": messages, **opt.own_fields(options)}
        body |= opt.shared_fields(options, _OPTIONS) | present(
            tools=tools + options.get(opt.OTHER_TOOLS, []),
            tool_choice=choice,
            stream=request.stream or None,
        )
        output = options.get(opt.OUTPUT)
        if output:
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": "output", **output}}
        elif output is not None:
            body["response_format"] = {"type": "json_object"}
        return "/chat/completions", body

    def read_reply(self, request: ModelRequest, response: RawResponse) -> ModelReply:
        body = response.body
        completion = as_dict(loads(body)) or assemble(body)
        choice = next(iter(as_dicts(completion.get("choices"))), {})
        message = as_dict(choice.get("message"))
        earlier_calls = count_calls(request.messages) if message.get("tool_calls") else 0
        parts = _read_parts(message, earlier_calls)
        finish = choice.get("finish_reason", "stop" if "choices" in completion else None)
        usage = as_dict(completion.get("usage"))
        return ModelReply(
            tuple(parts),
            _read_stop(finish, parts),
            as_str(completion.get("id")),
            as_str(completion.get("model")),
            Usage(as_int(usage.get("prompt_tokens")), as_int(usage.get("completion_tokens"))),
        )

    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        head = {
            "id": reply.id or "chatcmpl-0",
            "object": "chat.completion.chunk" if request.stream else "chat.completion",
            "created": http_responses.CREATED,
            "model": reply.model or request.model,
        }
        usage = {
            "prompt_tokens": reply.usage.input,
            "completion_tokens": reply.usage.output,
            "total_tokens": reply.usage.input + reply.usage.output,
            "prompt_tokens_details": {"cached_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0},
        }
        no_choices: Json = {**head, "choices": [], "usage": usage}
        if not reply.parts and reply.stop is Stop.END:
            if request.stream:
                return http_responses.stream_response([sse.frame(dumps(no_choices)), _DONE])
            return http_responses.json_response(no_choices)
        message = _write_message("assistant", reply.parts)
        message["content"] = reply.text
        if (reply.tool_calls or "refusal" in message) and not reply.text:
            message["content"] = None
        finish = _FINISH.get(reply.stop)
        if not request.stream:
            choice = {"index": 0, "message": {"refusal": None, **message}, "logprobs": None, "finish_reason": finish}
            return http_responses.json_response({**no_choices, "choices": [choice]})

        def chunk(delta: Json, reason: str | None = None) -> bytes:
            choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
            return sse.frame(dumps({**head, "choices": [choice]}))

        frames = [chunk(delta) for delta in write_deltas(message)]
        if finish:
            frames.append(chunk({}, finish))
            if as_dict(request.options.get("stream_options")).get("include_usage"):
                frames.append(sse.frame(dumps(no_choices)))
            frames.append(_DONE)
        return http_responses.stream_response(frames)

    def error_frame(self, request: ModelRequest) -> bytes:
        error = {"message": SERVER_ERROR, "type": "server_error", "param": None, "code": None}
        return sse.frame(dumps({"error": error}))

    def replace_results(self, body: Json, results: Replacements) -> Json:
        find_replacement = replacement_finder(results)
        messages = []
        for message, neutral in zip(as_list(body.get("messages")), _read_messages(body).messages, strict=True):
            if neutral.role == "tool" and isinstance(neutral.parts[0], ToolResult):
                new = find_replacement(neutral.parts[0].call_id)
                if new:
                    message = {**message, "content": new.content}
            messages.append(message)
        return {**body, "messages": messages}


def _read_stop(finish_reason: object, parts: Sequence[Part]) -> Stop | None:
    if not finish_reason or finish_reason == "error":
        return None
    if finish_reason == "length":
        return Stop.LENGTH
    if finish_reason == "content_filter":
        return Stop.FILTER
    return natural_stop(parts)


def _read_messages(body: Json) -> Conversation:
    conversation = Conversation()
    for message in as_list(body.get("messages")):
        if not isinstance(message, dict):
            conversation.add("user", [opaque("unknown", PROTOCOL, message)])
        elif message.get("role") in ("tool", "function"):
            content = content_parts(message.get("content"), PROTOCOL, read_text_block)
            conversation.add_result(as_str(message.get("tool_call_id")), content, as_str(message.get("name")))
        else:
            conversation.add(role_of(message.get("role")), _read_parts(message, conversation.calls))
    return conversation


def _read_parts(message: Json, earlier_calls: int) -> list[Part]:
    """Reads a message as neutral parts. A call with no id is numbered on from `earlier_calls`."""
    if message.keys() == _PLAIN_MESSAGE_KEYS and isinstance(message["content"], str):
        return text_parts(message["content"])  # a fast path, for most of a long conversation
    parts: list[Part] = [opaque(name, PROTOCOL, {name: message[name]}) for name in _SIDE_FIELDS if message.get(name)]
    parts += content_parts(message.get("content"), PROTOCOL, read_text_block)
    for call in as_dicts(message.get("tool_calls")):
        function = call.get("function")
        if not isinstance(function, dict):
            parts.append(opaque("tool_call", PROTOCOL, call))
            continue
        call_id = as_str(call.get("id")) or made_up_id(earlier_calls)
        if call.get("extra_content"):  # Gemini's thought signature
            parts += attributes(PROTOCOL, {"extra_content": call["extra_content"]})
        parts.append(ToolCall(call_id, as_str(function.get("name")), as_text(function.get("arguments"))))
        earlier_calls += 1
    return parts


def _write_messages(message: Message) -> list[Json]:
    if message.role != "tool":
        return [_write_message(message.role, message.parts)]
    results = [part for part in message.parts if isinstance(part, ToolResult)]
    return [{"role": "tool", "tool_call_id": result.call_id, "content": result.content} for result in results]


def _write_message(role: str, parts: Sequence[Part]) -> Json:
    message: Json = {"role": role}
    blocks: list[Json] = []
    calls: list[Json] = []
    for part, fields in parts_for(parts, PROTOCOL):
        if isinstance(part, Text):
            blocks.append({"type": "text", "text": part.text})
        elif isinstance(part, ToolCall):
            function = {"name": part.name, "arguments": part.arguments}
            calls.append({"id": part.id, "type": "function", "function": function, **fields})
        elif isinstance(part, Opaque) and part.kind in _SIDE_FIELDS:
            message |= without(native(part), "type")
        elif isinstance(part, Opaque) and part.kind == "tool_call":
            calls.append(native(part))
        elif isinstance(part, Opaque):
            blocks.append(native(part))
    if len(blocks) == 1 and blocks[0].get("type") == "text":
        message["content"] = blocks[0]["text"]
    elif blocks:
        message["content"] = blocks
    else:
        message["content"] = None if calls else ""
    return message | present(tool_calls=calls)
