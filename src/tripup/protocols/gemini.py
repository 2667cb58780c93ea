"""Gemini's generateContent, on Google's developer API and on Vertex AI."""

import math
import re
from typing import Any

from tripup.core.neutral import ModelReply, ModelRequest, Problem, RawResponse, Stop, ToolSpec, Usage
from tripup.protocols import options as opt
from tripup.protocols import problems, sse, wires
from tripup.protocols.base import Dialect
from tripup.protocols.gemini_parts import (
    PROTOCOL,
    camel,
    join_texts,
    json_schema,
    listed,
    read_contents,
    read_parts,
    write_parts,
    write_response,
)
from tripup.protocols.loose import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps, loads, present, without
from tripup.protocols.parts import (
    Replacements,
    count_calls,
    delivered,
    malformed_call,
    natural_stop,
    replacing,
    results_in,
    system_parts,
    tool_spec,
    turns,
)

_MODEL = re.compile(r"/([^/:]+):(?:generateContent|streamGenerateContent)$")
_OPTIONS = {
    "maxOutputTokens": opt.MAX_TOKENS,
    "stopSequences": opt.STOP,
    "topP": "top_p",
    "topK": "top_k",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
    **opt.same_names("temperature", "seed"),
}
_READ_ELSEWHERE = ("model", "contents", "systemInstruction", "tools", "generationConfig")
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_REASONS = {Stop.END: "STOP", Stop.TOOL: "STOP", Stop.LENGTH: "MAX_TOKENS", Stop.FILTER: "SAFETY"}
_FILTERED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_ERRORS = {
    Problem.RATE_LIMIT: (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota. Please retry in {wait:g}s."),
    Problem.QUOTA: (402, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
    Problem.OVERLOADED: (503, "UNAVAILABLE", "This model is currently experiencing high demand."),
    Problem.SERVER_ERROR: (500, "INTERNAL", "An internal error has occurred. Please retry."),
    Problem.AUTH: (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    Problem.MODEL_GONE: (
        404,
        "NOT_FOUND",
        "models/{model} is not found for API version v1beta, or is not supported for generateContent.",
    ),
    Problem.CONTEXT_OVERFLOW: (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    Problem.BAD_REQUEST: (400, "INVALID_ARGUMENT", "Request contains an invalid argument."),
}


class Gemini(Dialect):
    name = "gemini"
    protocol = PROTOCOL
    carries = frozenset({*_OPTIONS.values(), opt.TOOL_USE, opt.OUTPUT})

    def matches(self, path: str, body: Json) -> bool:
        return "contents" in body and bool(wires.model_in(path, _MODEL))

    def read_request(self, path: str, body: Json) -> ModelRequest:
        body = camel(body)
        options = opt.read_options(body, {}, skip=_READ_ELSEWHERE)
        _read_config(camel(body.get("generationConfig")), options)
        tools = listed(body.get("tools"))
        stream = wires.route(path).endswith(":streamGenerateContent")
        if stream and "alt=sse" not in path:
            options[opt.ARRAY_STREAM] = True
        servers = [server for tool in tools for server in listed(tool.get("mcpServers"))]
        return ModelRequest(
            model=wires.model_in(path, _MODEL),
            messages=read_contents(body),
            tools=_read_tools(tools, options),
            stream=stream,
            hosted_writes=tuple(f"mcp:{as_str(server.get('name'))}" for server in servers),
            options=options,
        )

    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        options = request.options
        contents = [
            {
                "role": "model" if by_model else "user",
                "parts": write_parts(part for message in turn for part in message.parts),
            }
            for by_model, turn in turns(request.messages)
        ]
        config = as_dict(options.get("generationConfig")) | opt.shared_fields(options, _OPTIONS)
        if (output := options.get(opt.OUTPUT)) is not None:
            config |= present(responseMimeType="application/json", responseJsonSchema=output.get("schema"))
        functions = [
            present(name=tool.name, description=tool.description, parametersJsonSchema=tool.schema)
            for tool in request.tools
        ]
        body = {"contents": contents, **opt.own_fields(options)} | present(
            systemInstruction=present(parts=write_parts(system_parts(request.messages))),
            tools=([{"functionDeclarations": functions}] if functions else []) + options.get(opt.OTHER_TOOLS, []),
            toolConfig=as_dict(options.get("toolConfig")) | _write_choice(options.get(opt.TOOL_USE)),
            generationConfig=config,
        )
        method = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
        return f"/v1beta/models/{request.model.removeprefix('models/')}:{method}", body

    def read_reply(self, request: ModelRequest, wire: RawResponse) -> ModelReply:
        whole: Json = {}
        blocks: list[Json] = []
        reason = ""
        for chunk in _chunks(wire.body):
            whole |= chunk
            for candidate in as_dicts(chunk.get("candidates"))[:1]:
                if not candidate.get("index"):
                    blocks += listed(as_dict(candidate.get("content")).get("parts"))
                    reason = as_str(candidate.get("finishReason")) or reason
        parts = read_parts(join_texts(blocks), count_calls(request.messages))
        stop = Stop.LENGTH if reason == "MAX_TOKENS" else natural_stop(parts) if reason else None
        if reason in _FILTERED or as_dict(whole.get("promptFeedback")).get("blockReason"):
            stop = Stop.FILTER
        usage = as_dict(whole.get("usageMetadata"))
        written = as_int(usage.get("candidatesTokenCount")) + as_int(usage.get("thoughtsTokenCount"))
        return ModelReply(
            tuple(parts),
            stop,
            as_str(whole.get("responseId")),
            as_str(whole.get("modelVersion")),
            Usage(as_int(usage.get("promptTokenCount")), written),
        )

    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        blocks = write_parts(delivered(reply))
        ending = {"finishReason": _REASONS[reply.stop]} if reply.stop else {}
        if call := malformed_call(reply):
            blocks = []
            complaint = f"Malformed function call: {call.name}({call.arguments})"
            ending = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": complaint}

        def response(parts: list[Json], ending: Json) -> Json:
            return {
                "candidates": [{"content": present(parts=parts, role="model"), **ending, "index": 0}],
                "usageMetadata": {
                    "promptTokenCount": reply.usage.input,
                    "candidatesTokenCount": reply.usage.output,
                    "totalTokenCount": reply.usage.input + reply.usage.output,
                },
                "modelVersion": reply.model or request.model,
                "responseId": reply.id or "response-0",
            }

        if not request.stream:
            return wires.plain(response(blocks, ending))
        pieces = [[piece] for block in blocks for piece in _pieces(block)] or ([[]] if ending else [])
        chunks = [dumps(response(piece, ending if n == len(pieces) else {})) for n, piece in enumerate(pieces, 1)]
        if not request.options.get(opt.ARRAY_STREAM):
            return wires.streamed(map(sse.frame, chunks), "text/event-stream")
        frames = [(",\r\n" if number else "[") + chunk for number, chunk in enumerate(chunks)]
        return wires.streamed(map(str.encode, frames + (["]"] if ending else [])), "application/json")

    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        code, status, wording = _ERRORS[problem]
        message = message or wording.format(model=request.model, wait=retry_after or 1)
        error = present(code=code, message=message, status=status, details=_details(problem, retry_after))
        return wires.plain({"error": error}, code, wires.retry_headers(retry_after))

    def read_error(self, wire: RawResponse) -> Problem | None:
        return problems.find_problem(wire, _chunks)

    def error_frame(self, request: ModelRequest) -> bytes:
        error = self.write_error(request, Problem.OVERLOADED).body
        return b",\r\n" + error + b"]" if request.options.get(opt.ARRAY_STREAM) else sse.frame(error.decode())

    def ping_frame(self) -> bytes:
        return b""

    def replace_results(self, body: Json, results: Replacements) -> Json:
        replacement = replacing(results)
        old = iter(results_in(read_contents(camel(body))))

        def replace(block: Json) -> Json:
            if "functionResponse" not in block or not (new := replacement(next(old).call_id)):
                return block
            sent = as_dict(block["functionResponse"])
            response = write_response(new, as_dict(sent.get("response")))
            return {**block, "functionResponse": {**sent, "response": response}}

        contents = [
            {**content, "parts": [replace(block) for block in listed(content.get("parts"))]}
            for content in listed(body.get("contents"))
        ]
        return {**body, "contents": contents}

    def with_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        return wires.with_model_in(path, _MODEL, model.removeprefix("models/")), without(body, "model")

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}


def _read_config(config: Json, options: Json) -> None:
    options |= {neutral: config.pop(name) for name, neutral in _OPTIONS.items() if name in config}
    if config.get("responseMimeType") == "application/json":
        schema = as_dict(config.get("responseJsonSchema")) or json_schema(config.get("responseSchema"))
        options[opt.OUTPUT] = present(schema=schema)
        config = without(config, "responseMimeType", "responseJsonSchema", "responseSchema")
    if config.get("candidateCount") == 1:  # the default, which LangChain spells out
        del config["candidateCount"]
    options |= present(generationConfig=config)


def _read_tools(tools: list[Json], options: Json) -> tuple[ToolSpec, ...]:
    config = camel(options.pop("toolConfig", None))
    calling = camel(config.get("functionCallingConfig"))
    allowed = as_list(calling.get("allowedFunctionNames"))
    mode = next((mode for mode, name in _MODES.items() if name == as_str(calling.get("mode")).upper()), None)
    if mode and (not allowed or (mode == "required" and len(allowed) == 1)):
        options[opt.TOOL_USE] = {"name": as_str(allowed[0])} if allowed else mode
        del config["functionCallingConfig"]
    others = [other for tool in tools if (other := without(tool, "functionDeclarations", "mcpServers"))]
    options |= present(toolConfig=config, other_tools=others)
    return tuple(
        tool_spec(function, function.get("parametersJsonSchema") or json_schema(function.get("parameters")))
        for tool in tools
        for function in listed(tool.get("functionDeclarations"))
    )


def _write_choice(choice: Any) -> Json:
    if isinstance(choice, dict):
        return {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [choice["name"]]}}
    return {"functionCallingConfig": {"mode": _MODES[choice]}} if choice else {}


def _pieces(block: Json) -> list[Json]:
    """A text in deltas, with its signature on the last. Anything else comes whole."""
    texts = wires.deltas(as_str(block.get("text")))
    if not texts or block.get("thought"):
        return [block]
    return [*({"text": text} for text in texts[:-1]), {**block, "text": texts[-1]}]


def _chunks(body: bytes) -> list[Json]:
    if body.startswith(b"["):
        return as_dicts(loads(body) or loads(body + b"]"))
    if whole := as_dict(loads(body)):
        return [whole]
    return wires.events(body) + as_dicts([loads(sse.split(body)[1])])  # an error may follow as bare JSON


def _details(problem: Problem, retry_after: float | None) -> list[Json]:
    details: dict[str, Json] = {}
    if problem is Problem.AUTH:
        details["ErrorInfo"] = {"reason": "API_KEY_INVALID", "domain": "googleapis.com"}
    if problem is Problem.RATE_LIMIT:
        details["QuotaFailure"] = {"violations": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}]}
    if retry_after is not None:
        details["RetryInfo"] = {"retryDelay": f"{math.ceil(retry_after)}s"}
    return [{"@type": f"type.googleapis.com/google.rpc.{kind}", **fields} for kind, fields in details.items()]
