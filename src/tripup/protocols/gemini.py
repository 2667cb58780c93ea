"""The dialect of Gemini's generateContent."""

import math
import re
from typing import Any

from tripup.core.neutral import ModelReply, ModelRequest, Problem, RawResponse, Stop, ToolSpec, Usage
from tripup.protocols import http_responses, problems, sse
from tripup.protocols import options as opt
from tripup.protocols.base import Dialect
from tripup.protocols.gemini_parts import (
    PROTOCOL,
    as_objects,
    camel_keys,
    join_texts,
    json_schema,
    read_contents,
    read_parts,
    write_parts,
    write_response,
)
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps, loads, present, without
from tripup.protocols.parts import (
    Replacements,
    count_calls,
    deliverable_parts,
    malformed_call,
    read_stop,
    replacement_finder,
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
_EARLY_STOPS = {"MAX_TOKENS": Stop.LENGTH, **dict.fromkeys(_FILTERED, Stop.FILTER)}
# HTTP status, Google's status, message.
_ERRORS = {
    Problem.RATE_LIMIT: (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota."),
    Problem.QUOTA: (402, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
    Problem.OVERLOADED: (503, "UNAVAILABLE", "This model is currently experiencing high demand."),
    Problem.SERVER_ERROR: (500, "INTERNAL", "An internal error has occurred. Please retry."),
    Problem.AUTH: (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    Problem.MODEL_GONE: (
        404,
        "NOT_FOUND",
        "models/{model} is not found for API version v1beta.",
    ),
    Problem.CONTEXT_OVERFLOW: (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    Problem.BAD_REQUEST: (400, "INVALID_ARGUMENT", "Request contains an invalid argument."),
}


class Gemini(Dialect):
    """Gemini's generateContent and streamGenerateContent, on Google's developer API and on Vertex AI."""

    name = "gemini"
    protocol = PROTOCOL
    carries = frozenset({*_OPTIONS.values(), opt.TOOL_USE, opt.OUTPUT})
    wait_in = "body"

    def matches(self, path: str, body: Json) -> bool:
        return "contents" in body and bool(http_responses.model_in(path, _MODEL))

    def read_request(self, path: str, body: Json) -> ModelRequest:
        body = camel_keys(body)
        options = opt.read_options(body, {}, skip=_READ_ELSEWHERE)
        _read_config(camel_keys(body.get("generationConfig")), options)
        tools = as_objects(body.get("tools"))
        stream = http_responses.route(path).endswith(":streamGenerateContent")
        if stream and "alt=sse" not in path:
            options[opt.ARRAY_STREAM] = True
        servers = [server for tool in tools for server in as_objects(tool.get("mcpServers"))]
        return ModelRequest(
            model=http_responses.model_in(path, _MODEL),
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
        output = options.get(opt.OUTPUT)
        if output is not None:
            config |= present(responseMimeType="application/json", responseJsonSchema=output.get("schema"))
        body = {"contents": contents, **opt.own_fields(options)} | present(
            systemInstruction=present(parts=write_parts(system_parts(request.messages))),
            tools=_write_functions(request.tools) + options.get(opt.OTHER_TOOLS, []),
            toolConfig=as_dict(options.get("toolConfig")) | _write_choice(options.get(opt.TOOL_USE)),
            generationConfig=config,
        )
        method = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
        return f"/v1beta/models/{request.model.removeprefix('models/')}:{method}", body

    def read_reply(self, request: ModelRequest, response: RawResponse) -> ModelReply:
        whole: Json = {}
        blocks: list[Json] = []
        reason = ""
        for chunk in _read_chunks(response.body):
            whole |= chunk
            for candidate in as_dicts(chunk.get("candidates"))[:1]:
                if not candidate.get("index"):
                    blocks += as_objects(as_dict(candidate.get("content")).get("parts"))
                    reason = as_str(candidate.get("finishReason")) or reason
        parts = read_parts(join_texts(blocks), count_calls(request.messages))
        stop = read_stop(reason, _EARLY_STOPS, parts)
        if as_dict(whole.get("promptFeedback")).get("blockReason"):
            stop = Stop.FILTER
        usage = as_dict(whole.get("usageMetadata"))
        output_tokens = as_int(usage.get("candidatesTokenCount")) + as_int(usage.get("thoughtsTokenCount"))
        return ModelReply(
            tuple(parts),
            stop,
            as_str(whole.get("responseId")),
            as_str(whole.get("modelVersion")),
            Usage(as_int(usage.get("promptTokenCount")), output_tokens),
        )

    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        blocks = write_parts(deliverable_parts(reply))
        ending = {"finishReason": _REASONS[reply.stop]} if reply.stop else {}
        call = malformed_call(reply)
        if call:
            blocks = []
            finish_message = f"Malformed function call: {call.name}({call.arguments})"
            ending = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": finish_message}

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
            return http_responses.json_response(response(blocks, ending))
        pieces = [piece for block in blocks for piece in _pieces(block)]
        chunks = [dumps(response([piece], {})) for piece in pieces[:-1]]
        if pieces or ending:
            chunks.append(dumps(response(pieces[-1:], ending)))
        if request.options.get(opt.ARRAY_STREAM):
            return _array_stream(chunks, is_finished=bool(ending))
        return http_responses.stream_response(map(sse.frame, chunks), "text/event-stream")

    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        code, status, _ = _ERRORS[problem]
        message = error_wording(request, problem, retry_after, message)
        error = present(code=code, message=message, status=status, details=_error_details(problem, retry_after))
        return http_responses.json_response({"error": error}, code)

    def read_error(self, response: RawResponse) -> Problem | None:
        return problems.find_problem(response, _read_chunks)

    def error_frame(self, request: ModelRequest) -> bytes:
        error = self.write_error(request, Problem.OVERLOADED).body
        if request.options.get(opt.ARRAY_STREAM):
            return b",\r\n" + error + b"]"
        return sse.frame(error.decode())

    def ping_frame(self) -> bytes:
        return b""

    def replace_results(self, body: Json, results: Replacements) -> Json:
        find_replacement = replacement_finder(results)
        # A result may have no id of its own, so each is matched by its order with one that was read.
        old_results = iter(results_in(read_contents(camel_keys(body))))

        def replace(block: Json) -> Json:
            if "functionResponse" not in block:
                return block
            new = find_replacement(next(old_results).call_id)
            if not new:
                return block
            sent = as_dict(block["functionResponse"])
            response = write_response(new, as_dict(sent.get("response")))
            return {**block, "functionResponse": {**sent, "response": response}}

        contents = []
        for content in as_objects(body.get("contents")):
            blocks = [replace(block) for block in as_objects(content.get("parts"))]
            contents.append({**content, "parts": blocks})
        return {**body, "contents": contents}

    def with_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        return http_responses.with_model_in(path, _MODEL, model.removeprefix("models/")), without(body, "model")

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}


def error_wording(request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = "") -> str:
    """Returns the message of an error in either of Gemini's APIs: the one given, or else Google's own."""
    message = message or _ERRORS[problem][2].format(model=request.model)
    if retry_after is None or problems.WAIT_IN_WORDS.search(message):
        return message
    return f"{message} Please retry in {math.ceil(retry_after)}s."


def _read_config(config: Json, options: Json) -> None:
    """Moves the generation config into `options`. What has no neutral name stays under `generationConfig`."""
    options |= {neutral: config.pop(name) for name, neutral in _OPTIONS.items() if name in config}
    if config.get("responseMimeType") == "application/json":
        schema = as_dict(config.get("responseJsonSchema")) or json_schema(config.get("responseSchema"))
        options[opt.OUTPUT] = present(schema=schema)
        config = without(config, "responseMimeType", "responseJsonSchema", "responseSchema")
    if config.get("candidateCount") == 1:  # the default, which LangChain spells out
        del config["candidateCount"]
    options |= present(generationConfig=config)


def _read_tools(tools: list[Json], options: Json) -> tuple[ToolSpec, ...]:
    """Returns the function tools, and puts the other tools and the tool choice into `options` under neutral names."""
    config = camel_keys(options.pop("toolConfig", None))
    choice = _read_choice(camel_keys(config.get("functionCallingConfig")))
    if choice:
        options[opt.TOOL_USE] = choice
        del config["functionCallingConfig"]
    others = [without(tool, "functionDeclarations", "mcpServers") for tool in tools]
    options |= present(toolConfig=config, other_tools=[other for other in others if other])
    functions = [function for tool in tools for function in as_objects(tool.get("functionDeclarations"))]
    return tuple(
        tool_spec(function, function.get("parametersJsonSchema") or json_schema(function.get("parameters")))
        for function in functions
    )


def _read_choice(calling: Json) -> Json | str | None:
    """Returns the neutral tool choice for a function calling config, or None if there is no equivalent."""
    allowed = as_list(calling.get("allowedFunctionNames"))
    mode = next((mode for mode, name in _MODES.items() if name == as_str(calling.get("mode")).upper()), None)
    if not allowed:
        return mode
    if mode == "required" and len(allowed) == 1:
        return {"name": as_str(allowed[0])}
    return None


def _write_functions(tools: tuple[ToolSpec, ...]) -> list[Json]:
    """Returns the one entry of `tools` that declares every function, or no entry if there are none."""
    if not tools:
        return []
    functions = [
        present(name=tool.name, description=tool.description, parametersJsonSchema=tool.schema) for tool in tools
    ]
    return [{"functionDeclarations": functions}]


def _write_choice(choice: Any) -> Json:
    if isinstance(choice, dict):
        return {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [choice["name"]]}}
    if choice:
        return {"functionCallingConfig": {"mode": _MODES[choice]}}
    return {}


def _pieces(block: Json) -> list[Json]:
    """Splits a text block into deltas, with its signature on the last. Any other block stays whole."""
    texts = http_responses.deltas(as_str(block.get("text")))
    if not texts or block.get("thought"):
        return [block]
    return [*({"text": text} for text in texts[:-1]), {**block, "text": texts[-1]}]


def _array_stream(chunks: list[str], is_finished: bool) -> RawResponse:
    """Streams the chunks as one JSON array, which stays open if the reply is unfinished."""
    frames = ["[" + chunk for chunk in chunks[:1]]
    frames += [",\r\n" + chunk for chunk in chunks[1:]]
    if is_finished:
        frames.append("]")
    return http_responses.stream_response(map(str.encode, frames), "application/json")


def _read_chunks(body: bytes) -> list[Json]:
    """Returns the responses in a body that is a JSON array, one object, or server-sent events."""
    if body.startswith(b"["):
        return as_dicts(loads(body) or loads(body + b"]"))
    whole = as_dict(loads(body))
    if whole:
        return [whole]
    _, rest = sse.split(body)
    return http_responses.events(body) + as_dicts([loads(rest)])  # an error may follow as bare JSON


def _error_details(problem: Problem, retry_after: float | None) -> list[Json]:
    details: dict[str, Json] = {}
    if problem is Problem.AUTH:
        details["ErrorInfo"] = {"reason": "API_KEY_INVALID", "domain": "googleapis.com"}
    if problem is Problem.RATE_LIMIT:
        details["QuotaFailure"] = {"violations": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}]}
    if retry_after is not None:
        details["RetryInfo"] = {"retryDelay": f"{math.ceil(retry_after)}s"}
    return [{"@type": f"type.googleapis.com/google.rpc.{kind}", **fields} for kind, fields in details.items()]
