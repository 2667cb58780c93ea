"""Translates an agent's request into another provider's dialect, and that provider's reply back."""

import re
from typing import Any, NamedTuple

from msgspec.structs import replace

from tripup.core.neutral import Message, ModelRequest, Problem, RawResponse, Text, ToolCall, ToolSpec
from tripup.protocols import options as opt
from tripup.protocols import schemas
from tripup.protocols.base import Dialect
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_list, as_str, as_text, dumps, loads, present
from tripup.protocols.problems import advised_wait
from tripup.protocols.translate_history import GEMINI, OPENAI, HistoryTranslator, valid_name, with_thought_signature

DEFAULT_MAX_TOKENS = 8192  # Anthropic requires a limit, and all its current models allow this one
_FEWEST_TOKENS = 16  # Responses refuses a lower limit
_MOST_STOPS = {"openai-chat": 4, **dict.fromkeys(GEMINI, 5)}
# An option that has this value changes nothing, so dropping it is no loss.
_NO_EFFECT = {
    "n": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "top_p": 1,
    "store": False,
    "logprobs": False,
    "background": False,
    opt.PARALLEL: True,
    opt.TOOL_USE: "auto",
}
_STREAM_OPTIONS = ("stream_options", opt.ARRAY_STREAM)  # honoured when the reply is written for the agent
_STORING = ("openai-responses", "gemini-interactions")
_NO_JSON_WITH_TOOLS = re.compile(r"gemini-[12]\b")  # these refuse a JSON output format beside tools
_LONGEST_ERROR = 2000  # bytes
_ASK_FOR_JSON = "Give your final answer as one JSON object and nothing else."


class Translation(NamedTuple):
    """A request in the target's dialect, with what was lost on the way."""

    path: str  # to append to the target's base URL
    body: Json
    losses: list[str]  # each a phrase for a person, naming something that the target will not get


def translate(request: ModelRequest, source: Dialect, target: Dialect, model: str) -> Translation:
    """Translates a request into one for `model` at the target.

    Where the source holds the conversation, write it out first, with `Dialect.with_history` and
    `with_references_expanded`. What one model refuses and another of its dialect takes is left to `Target.fit`.
    """
    losses = [f'the hosted tool "{name}"' for name in request.hosted_writes]
    if request.previous_id or request.options.get("conversation"):
        losses.append("the earlier conversation, which the first provider holds")
    options = _translate_options(request, source, target, losses)
    prompt = _output_prompt(request, options, target.protocol, model, losses)
    messages = HistoryTranslator(target.protocol, losses).translate((*prompt, *request.messages))
    if messages and messages[-1].role == "assistant" and source.protocol == "anthropic":
        losses.append("the opening words given for the reply: they are sent as a finished message")
    _fit_limits(options, target.protocol, losses)
    _fit_output(options, source.protocol, target.protocol, losses)
    _fit_tool_options(options, request.tools, target.protocol, losses)
    if request.stream and target.protocol == "openai-chat":
        options["stream_options"] = {"include_usage": True}
    if target.protocol in _STORING and source.protocol != target.protocol:
        options["store"] = False  # left out, the provider would keep a conversation that the agent never stored
    tools = tuple(_translate_tool(tool, source.protocol, target.protocol, losses) for tool in request.tools)
    path, body = target.write_request(ModelRequest(model, messages, tools, request.stream, options=options))
    return Translation(path, body, list(dict.fromkeys(losses)))


def translate_reply(request: ModelRequest, source: Dialect, target: Dialect, response: RawResponse) -> RawResponse:
    """Translates the target's whole reply or error into the source's answer to the agent's `request`."""
    problem = target.read_error(response)
    if problem and (response.status >= 400 or not request.stream):
        return source.write_error(request, problem, advised_wait(response), error_message(response))
    reply = target.read_reply(request, response)
    if not reply.stop and not request.stream:
        return source.write_error(request, Problem.SERVER_ERROR, message="The alternate's reply could not be read.")
    names = {valid_name(tool.name): tool.name for tool in request.tools}
    parts = tuple(
        replace(part, name=names.get(part.name, part.name)) if isinstance(part, ToolCall) else part
        for part in reply.parts
    )
    if source.protocol in GEMINI:  # so that the conversation can go back to the first provider
        parts = with_thought_signature(parts, source.protocol)
    if not parts and source.protocol == "openai-chat":  # a model with nothing to add is not a reply with no choices
        parts = (Text(""),)
    if not problem:
        return source.write_reply(request, replace(reply, parts=parts))
    unfinished = source.write_reply(request, replace(reply, parts=parts, stop=None))
    return replace(unfinished, chunks=(*unfinished.chunks, source.error_frame(request)))


def error_message(response: RawResponse) -> str:
    """Returns the words of an error, or its whole body where they are in no usual place."""
    body = as_dict(loads(response.body))
    error = body.get("error", body)
    words = as_str(error) or as_str(as_dict(error).get("message"))
    if words or response.status < 400:
        return words
    return response.body[:_LONGEST_ERROR].decode(errors="replace")


def refusal_in(response: RawResponse, dialect: Dialect) -> str:
    """Returns the words with which a provider refuses the request itself, or "" for any other reply."""
    if response.status >= 400 and dialect.read_error(response) is Problem.BAD_REQUEST:
        return error_message(response)
    return ""


def has_effect(name: str, value: Any) -> bool:
    """Returns whether an option with this value changes anything."""
    if name == opt.OUTPUT:  # even an empty one asks for JSON
        return True
    return value not in ([], {}, "") and value != _NO_EFFECT.get(name)


def option_loss(name: str, value: Any) -> str:
    """Returns the phrase for an option that is not sent."""
    if value and isinstance(value, dict):
        return f'the option "{name}" ({", ".join(value)})'
    return f'the option "{name}"'


def _translate_options(request: ModelRequest, source: Dialect, target: Dialect, losses: list[str]) -> Json:
    """Returns the options that the target takes, and adds the others to `losses`."""
    same_protocol = source.protocol == target.protocol
    refused = opt.SAMPLING if target.protocol == "anthropic" and not same_protocol else ()
    options: Json = {}
    for name, value in request.options.items():
        if name in (*_STREAM_OPTIONS, "conversation"):
            continue
        is_expressible = name in target.carries or (same_protocol and name not in opt.NEUTRAL)
        if name == opt.OTHER_TOOLS:
            options |= present(other_tools=_built_in_tools(as_dicts(value), same_protocol, losses))
        elif is_expressible and name not in refused:
            options[name] = value
        elif name == opt.STRICT_TOOLS:
            losses += [_strictness_loss(as_str(tool)) for tool in as_list(value)]
        elif has_effect(name, value):
            losses.append(option_loss(name, value))
    if options.get(opt.TOOL_USE) == "none" and target.protocol == "bedrock":
        losses.append('the tool choice "none"')
    return options


def _output_prompt(request: ModelRequest, options: Json, protocol: str, model: str, losses: list[str]) -> list[Message]:
    """Returns a system message that asks for JSON, where the target cannot enforce it or will not unless asked.

    Where the target cannot enforce it, the output format is removed from `options`.
    """
    output = options.get(opt.OUTPUT)
    if output is None:
        return []
    schema = output.get("schema")
    lacks_schema = protocol == "anthropic" and not schema
    clashes_with_tools = request.tools and _NO_JSON_WITH_TOOLS.search(model)
    if lacks_schema or clashes_with_tools:
        del options[opt.OUTPUT]
        losses.append("the guarantee of JSON output: the system prompt asks for it instead")
    elif schema or protocol not in OPENAI:
        return []
    elif any("json" in message.text.lower() for message in request.messages):
        return []  # OpenAI's JSON mode only needs the word to be in some message
    prompt = _ASK_FOR_JSON
    if schema:
        prompt += f" It must fit this schema: {dumps(schema)}"
    return [Message("system", (Text(prompt),))]


def _translate_tool(tool: ToolSpec, source: str, target: str, losses: list[str]) -> ToolSpec:
    schema = tool.schema
    if source != target and target not in GEMINI:
        schema, given_up = schemas.for_tool(schema)
        if given_up:
            losses.append(f'{", ".join(given_up)} at the top of the schema of "{tool.name}": it is only described')
    return ToolSpec(valid_name(tool.name), tool.description, schema)


def _built_in_tools(tools: list[Json], same_protocol: bool, losses: list[str]) -> list[Json]:
    """Returns the provider's built-in tools that the target can take, which is none in another protocol."""
    local = [tool for tool in tools if tool.get("type") not in ("mcp", "mcp_toolset")]  # the rest are hosted writes
    if same_protocol:
        return local
    names = [as_text(tool.get("name") or tool.get("type") or ", ".join(tool)) for tool in local]
    losses += [f'the built-in tool "{name}"' for name in names]
    return []


def _strictness_loss(tool: str) -> str:
    return f'the guarantee that calls to "{tool}" fit its schema'


def _fit_limits(options: Json, protocol: str, losses: list[str]) -> None:
    """Changes the token limit and the stop sequences in `options` to ones that the target accepts."""
    if protocol == "anthropic" and opt.MAX_TOKENS not in options:
        options[opt.MAX_TOKENS] = DEFAULT_MAX_TOKENS
        # A rescue record holds each loss as this text, and an approval covers only the losses that it names.
        losses.append(f"replies of any length: the target needs a limit, and gets {DEFAULT_MAX_TOKENS} tokens")
    if protocol == "openai-responses" and 0 < as_int(options.get(opt.MAX_TOKENS)) < _FEWEST_TOKENS:
        options[opt.MAX_TOKENS] = _FEWEST_TOKENS
        losses.append(f"a limit below {_FEWEST_TOKENS} tokens")
    stops = as_list(options.get(opt.STOP))
    not_blank = [stop for stop in stops if as_str(stop).strip()]
    if protocol == "anthropic" and not_blank != stops:
        stops = not_blank
        options[opt.STOP] = stops
        losses.append("the stop sequences that are only white space")
    most = _MOST_STOPS.get(protocol, len(stops))
    if len(stops) > most:
        options[opt.STOP] = stops[:most]
        losses.append(f"the stop sequences after the first {most}")


def _fit_output(options: Json, source: str, target: str, losses: list[str]) -> None:
    """Changes the output's schema in `options` to one that the target accepts."""
    output = as_dict(options.get(opt.OUTPUT))
    schema = as_dict(output.get("schema"))
    if not schema or source == target:
        return
    if target == "anthropic":
        closed, given_up = schemas.for_anthropic(schema)
        options[opt.OUTPUT] = {"schema": closed}
        if given_up:
            losses.append(f"the guarantee of {', '.join(given_up)} in the output's schema")
    elif target in OPENAI and source not in OPENAI:
        options[opt.OUTPUT] = {"schema": schema, "strict": schemas.openai_enforces(schema)}
        if not options[opt.OUTPUT]["strict"]:
            losses.append("the guarantee that the output fits its schema: the model is only shown it")


def _fit_tool_options(options: Json, tools: tuple[ToolSpec, ...], protocol: str, losses: list[str]) -> None:
    """Changes the tool choice in `options` to suit the target, and keeps strict only the tools it can enforce."""
    strict = as_list(options.pop(opt.STRICT_TOOLS, None))
    if not tools and opt.OTHER_TOOLS not in options:  # providers refuse options about tools that are not there
        options.pop(opt.TOOL_USE, None)
        options.pop(opt.PARALLEL, None)
    choice = options.get(opt.TOOL_USE)
    if isinstance(choice, dict):
        options[opt.TOOL_USE] = {"name": valid_name(as_str(choice.get("name")))}
    can_enforce = schemas.openai_enforces if protocol in OPENAI else schemas.anthropic_enforces
    for tool in tools:
        if tool.name not in strict:
            continue
        if can_enforce(tool.schema):
            options.setdefault(opt.STRICT_TOOLS, []).append(valid_name(tool.name))
        else:
            losses.append(_strictness_loss(tool.name))
