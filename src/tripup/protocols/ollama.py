"""The dialect of Ollama's own chat API."""

from collections.abc import Iterable

from tripup.core.neutral import (
    ModelReply,
    ModelRequest,
    Part,
    Problem,
    RawResponse,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from tripup.protocols import http_responses, problems
from tripup.protocols import options as opt
from tripup.protocols.base import Dialect
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps, loads, present, without
from tripup.protocols.openai_common import read_tools, write_function
from tripup.protocols.parts import (
    Conversation,
    Replacements,
    attributes,
    count_calls,
    deliverable_parts,
    made_up_id,
    malformed_call,
    native,
    natural_stop,
    opaque,
    parts_for,
    replacement_finder,
    results_in,
    role_of,
    text_parts,
)

PROTOCOL = "ollama"
_OPTIONS = {"num_predict": opt.MAX_TOKENS, **opt.same_names(*opt.SAMPLING, opt.STOP)}
_CREATED = "2023-11-14T22:13:20Z"
_TEXT_FIELDS = ("thinking", "content")
# Status, message.
_ERRORS = {
    Problem.RATE_LIMIT: (429, "too many requests"),
    Problem.QUOTA: (429, "you have reached your weekly usage limit"),
    Problem.OVERLOADED: (503, "server busy, please try again.  maximum pending requests exceeded"),
    Problem.SERVER_ERROR: (500, "an error was encountered while running the model: unexpected EOF"),
    Problem.AUTH: (401, "unauthorized"),
    Problem.MODEL_GONE: (404, "model '{model}' not found"),
    Problem.CONTEXT_OVERFLOW: (400, "the input length exceeds the context length"),
    Problem.BAD_REQUEST: (400, "invalid request"),
}


class Ollama(Dialect):
    """Ollama's `/api/chat`, which streams one JSON object a line."""

    name = "ollama"
    protocol = PROTOCOL
    carries = frozenset({*_OPTIONS.values(), opt.OUTPUT})

    def matches(self, path: str, body: Json) -> bool:
        is_chat = isinstance(body.get("model"), str) and isinstance(body.get("messages"), list)
        return is_chat and http_responses.route(path).endswith("/api/chat")

    def read_request(self, path: str, body: Json) -> ModelRequest:
        options = opt.read_options(body, {}, skip=("model", "messages", "tools", "stream", "options", "format"))
        tuning = opt.read_options(as_dict(body.get("options")), {})
        options |= {neutral: tuning[name] for name, neutral in _OPTIONS.items() if name in tuning}
        options |= present(options=without(tuning, *_OPTIONS))
        if body.get("format"):
            options[opt.OUTPUT] = present(schema=as_dict(body["format"]))
        tools = read_tools(body.get("tools"), options)
        messages = tuple(_read_messages(body).messages)
        stream = body.get("stream") is not False
        return ModelRequest(as_str(body.get("model")), messages, tools, stream, options=options)

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        options = request.options
        messages = [_write_message(message.role, message.parts) for message in request.messages]
        output_format = None
        if options.get(opt.OUTPUT) is not None:
            output_format = options[opt.OUTPUT].get("schema") or "json"
        body = {"model": request.model, "messages": messages, "stream": request.stream, **opt.own_fields(options)}
        return "/api/chat", body | present(
            tools=[{"type": "function", "function": write_function(tool, {})} for tool in request.tools],
            options=as_dict(options.get("options")) | opt.shared_fields(options, _OPTIONS),
            format=output_format,
        )

    def read_reply(self, request: ModelRequest, response: RawResponse) -> ModelReply:
        lines = [line for line in _read_lines(response.body) if "error" not in line]
        messages = [as_dict(line.get("message")) for line in lines]
        whole: Json = {name: "".join(as_str(piece.get(name)) for piece in messages) for name in _TEXT_FIELDS}
        whole["tool_calls"] = [call for piece in messages for call in as_list(piece.get("tool_calls"))]
        parts = _read_parts(whole, count_calls(request.messages))
        last = lines[-1] if lines else {}
        stop = None
        if last.get("done"):
            stop = Stop.LENGTH if last.get("done_reason") == "length" else natural_stop(parts)
        usage = Usage(as_int(last.get("prompt_eval_count")), as_int(last.get("eval_count")))
        return ModelReply(tuple(parts), stop, "", as_str(last.get("model")), usage)

    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        call = malformed_call(reply)
        if call:
            error = f"error parsing tool call: raw='{call.arguments}', err=invalid character"
            return self.write_error(request, Problem.SERVER_ERROR, message=error)
        message = _write_message("assistant", deliverable_parts(reply))
        head = {"model": reply.model or request.model, "created_at": _CREATED}
        ending: Json = {"done": False}
        if reply.stop:
            ending = {"done": True, "done_reason": "length" if reply.stop is Stop.LENGTH else "stop"}
            ending |= {"total_duration": 1, "prompt_eval_count": reply.usage.input, "eval_count": reply.usage.output}
        if not request.stream:
            return http_responses.json_response({**head, "message": message, **ending})
        deltas: list[Json] = [
            {name: piece} for name in _TEXT_FIELDS for piece in http_responses.deltas(message.get(name, ""))
        ]
        deltas += [{"tool_calls": [whole]} for whole in message.get("tool_calls", [])]
        blank = {"role": "assistant", "content": ""}
        lines = [{**head, "message": blank | delta, "done": False} for delta in deltas]
        if reply.stop:
            lines.append({**head, "message": blank, **ending})
        return http_responses.stream_response(map(_write_line, lines), "application/x-ndjson")

    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        status, wording = _ERRORS[problem]
        body = {"error": message or wording.format(model=request.model)}
        return http_responses.json_response(body, status, http_responses.retry_headers(retry_after))

    def read_error(self, response: RawResponse) -> Problem | None:
        return problems.find_problem(response, _read_lines)

    def error_frame(self, request: ModelRequest) -> bytes:
        _, wording = _ERRORS[Problem.SERVER_ERROR]
        return _write_line({"error": wording})

    def ping_frame(self) -> bytes:
        return b""

    def can_carry_broken_arguments(self, request: ModelRequest) -> bool:
        return False  # the server parses each call, and one that it cannot parse is a plain server error

    def replace_results(self, body: Json, results: Replacements) -> Json:
        find_replacement = replacement_finder(results)
        old_results = iter(results_in(_read_messages(body).messages))
        messages = []
        for message in as_dicts(body.get("messages")):
            if message.get("role") == "tool":
                new = find_replacement(next(old_results).call_id)
                if new:
                    message = {**message, "content": new.content}
            messages.append(message)
        return {**body, "messages": messages}

    def auth_headers(self, key: str) -> dict[str, str]:
        if not key:
            return {}
        return {"authorization": f"Bearer {key}"}


def _write_line(value: Json) -> bytes:
    return dumps(value).encode() + b"\n"


def _read_lines(body: bytes) -> list[Json]:
    return as_dicts([loads(body)]) or as_dicts([loads(line) for line in body.splitlines()])


def _read_messages(body: Json) -> Conversation:
    conversation = Conversation()
    ids: dict[str, str] = {}  # the made-up id of each call, by the id that the server gave it
    for message in as_dicts(body.get("messages")):
        if message.get("role") == "tool":
            call_id = ids.get(as_str(message.get("tool_call_id")), "")
            name = as_str(message.get("tool_name"))
            conversation.add_result(call_id, _read_parts(without(message, "tool_calls"), 0), name)
            continue
        calls = enumerate(as_dicts(message.get("tool_calls")), conversation.calls)
        ids |= {as_str(call["id"]): made_up_id(number) for number, call in calls if call.get("id")}
        conversation.add(role_of(message.get("role")), _read_parts(message, conversation.calls))
    return conversation


def _read_parts(message: Json, earlier_calls: int) -> list[Part]:
    """Reads a message as neutral parts.

    Each call's id is made up from its place: the server may give ids, but its own SDK does not send them back.
    """
    parts: list[Part] = []
    if message.get("thinking"):
        parts.append(opaque("thinking", PROTOCOL, {"thinking": message["thinking"]}))
    parts += text_parts(message.get("content"))
    parts += [opaque("image", PROTOCOL, {"image": image}) for image in as_list(message.get("images"))]
    for number, call in enumerate(as_dicts(message.get("tool_calls")), earlier_calls):
        function = as_dict(call.get("function"))
        arguments = dumps(as_dict(function.get("arguments")))
        parts += attributes(PROTOCOL, present(id=call.get("id")))
        parts.append(ToolCall(made_up_id(number), as_str(function.get("name")), arguments))
    return parts


def _write_message(role: str, parts: Iterable[Part]) -> Json:
    message: Json = {"role": role, "content": ""}
    for part, fields in parts_for(parts, PROTOCOL):
        if isinstance(part, Text):
            message["content"] += part.text
        elif isinstance(part, ToolResult):
            message |= present(content=part.content, tool_name=part.name)
        elif isinstance(part, ToolCall):
            function = {"name": part.name, "arguments": as_dict(loads(part.arguments))}
            message.setdefault("tool_calls", []).append({**fields, "function": function})
        elif part.kind == "image":
            message.setdefault("images", []).append(native(part).get("image"))
        else:
            message |= native(part)
    return message
