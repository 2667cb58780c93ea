"""Switching provider under a running agent: its request goes out in another dialect, and the reply comes back."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from tripup.core.neutral import Message, ModelRequest, Problem, RawResponse, Text, ToolCall, ToolSpec
from tripup.protocols import options as opt
from tripup.protocols import schemas
from tripup.protocols.base import Dialect
from tripup.protocols.loose import Json, as_dict, as_dicts, as_int, as_list, as_str, as_text, dumps, loads, present
from tripup.protocols.translate_history import OPENAI, HistoryTranslator, signed, valid_name

DEFAULT_MAX_TOKENS = 8192  # Anthropic requires a limit, and all its current models allow this one
_FEWEST_TOKENS = 16  # Responses refuses a lower limit
_MOST_STOPS = {"openai-chat": 4, "gemini": 5}
_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")  # these refuse sampling options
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
_ABOUT_THE_WIRE = ("stream_options", opt.ARRAY_STREAM)  # honoured when the reply is written for the agent
_NO_JSON_WITH_TOOLS = re.compile(r"gemini-[12]\b")
_ASK_FOR_JSON = "Give your final answer as one JSON object and nothing else."


class Translation(NamedTuple):
    path: str  # to append to the target's base URL
    body: Json
    losses: list[str]  # each a phrase for a person, naming something that the target will not get


def translate(request: ModelRequest, source: Dialect, target: Dialect, model: str) -> Translation:
    """The request for `model` at the target. Where the source holds the conversation, spell it out first.

    That is done by `Dialect.with_history` and `with_items`. Within one dialect, `Dialect.with_model` keeps the agent's
    own body, and is the better choice.
    """
    losses = [f'the hosted tool "{name}"' for name in request.hosted_writes]
    if request.previous_id or request.options.get("conversation"):
        losses.append("the earlier conversation, which the first provider holds")
    options = _carried_options(request, source, target, model, losses)
    prompt = _output_prompt(request, options, target.protocol, model, losses)
    messages = HistoryTranslator(target.protocol, losses).carry((*prompt, *request.messages))
    if target.protocol == "gemini" or "gemini" in model:
        messages = tuple(Message(message.role, signed(message.parts, target.protocol)) for message in messages)
    if messages and messages[-1].role == "assistant" and source.protocol == "anthropic":
        losses.append("the opening words given for the reply: they are sent as a finished message")
    _fit_limits(options, target.protocol, losses)
    _fit_output(options, source.protocol, target.protocol, losses)
    _fit_tool_options(options, request.tools, target.protocol, losses)
    if request.stream and target.protocol == "openai-chat":
        options["stream_options"] = {"include_usage": True}
    if target.protocol == "openai-responses" != source.protocol:
        options["store"] = False  # left out, the provider would keep a conversation that the agent never stored
    tools = tuple(_carried_tool(tool, source.protocol, target.protocol, losses) for tool in request.tools)
    path, body = target.write_request(ModelRequest(model, messages, tools, request.stream, options=options))
    return Translation(path, body, list(dict.fromkeys(losses)))


def translate_reply(request: ModelRequest, source: Dialect, target: Dialect, wire: RawResponse) -> RawResponse:
    """The target's whole reply or error, as the source would have answered the agent's `request`."""
    problem = target.read_error(wire)
    if problem and (wire.status >= 400 or not request.stream):
        wait = wire.header("retry-after") or ""
        return source.write_error(request, problem, int(wait) if wait.isdecimal() else None, _complaint(wire))
    reply = target.read_reply(request, wire)
    if not reply.stop and not request.stream:
        return source.write_error(request, Problem.SERVER_ERROR, message="The alternate's reply could not be read.")
    names = {valid_name(tool.name): tool.name for tool in request.tools}
    parts = tuple(
        replace(part, name=names.get(part.name, part.name)) if isinstance(part, ToolCall) else part
        for part in reply.parts
    )
    if source.protocol == "gemini":  # so that the conversation can go back to the first provider
        parts = signed(parts, source.protocol)
    if not parts and source.protocol == "openai-chat":  # a model with nothing to add is not a reply with no choices
        parts = (Text(""),)
    written = source.write_reply(request, replace(reply, parts=parts, stop=None if problem else reply.stop))
    return replace(written, chunks=(*written.chunks, source.error_frame(request))) if problem else written


def _complaint(wire: RawResponse) -> str:
    body = as_dict(loads(wire.body))
    error = body.get("error", body)
    return as_str(error) or as_str(as_dict(error).get("message"))


def _carried_options(request: ModelRequest, source: Dialect, target: Dialect, model: str, losses: list[str]) -> Json:
    same = source.protocol == target.protocol
    refused: tuple[str, ...] = ()
    if target.protocol == "anthropic" and not same:
        refused = opt.SAMPLING
    elif target.protocol in OPENAI and _REASONING_MODEL.match(model):
        refused = (*opt.SAMPLING, opt.STOP)
    options: Json = {}
    for name, value in request.options.items():
        if name in (*_ABOUT_THE_WIRE, "conversation"):
            continue
        if name == opt.OTHER_TOOLS:
            options |= present(other_tools=_built_in_tools(as_dicts(value), same, losses))
        elif name not in refused and (name in target.carries or (same and name not in opt.NEUTRAL)):
            options[name] = value
        elif name == opt.STRICT_TOOLS:
            losses += [_not_strict(as_str(tool)) for tool in as_list(value)]
        elif name == opt.OUTPUT or (value not in ([], {}, "") and value != _NO_EFFECT.get(name)):
            inner = f" ({', '.join(value)})" if value and isinstance(value, dict) else ""
            losses.append(f'the option "{name}"{inner}')
    if options.get(opt.TOOL_USE) == "none" and target.protocol == "bedrock":
        losses.append('the tool choice "none"')
    return options


def _output_prompt(request: ModelRequest, options: Json, protocol: str, model: str, losses: list[str]) -> list[Message]:
    """A system message that asks for JSON, where the target cannot enforce it or will not unless it is asked."""
    if (output := options.get(opt.OUTPUT)) is None:
        return []
    schema = output.get("schema")
    if (protocol == "anthropic" and not schema) or (request.tools and _NO_JSON_WITH_TOOLS.search(model)):
        del options[opt.OUTPUT]
        losses.append("the guarantee of JSON output: the system prompt asks for it instead")
    elif schema or protocol not in OPENAI or any("json" in message.text.lower() for message in request.messages):
        return []
    return [
        Message("system", (Text(_ASK_FOR_JSON + (f" It must fit this schema: {dumps(schema)}" if schema else "")),))
    ]


def _carried_tool(tool: ToolSpec, source: str, target: str, losses: list[str]) -> ToolSpec:
    schema = tool.schema
    if source != target and target != "gemini":
        schema, given_up = schemas.for_tool(schema)
        if given_up:
            losses.append(f'{", ".join(given_up)} at the top of the schema of "{tool.name}": it is only described')
    return ToolSpec(valid_name(tool.name), tool.description, schema)


def _built_in_tools(tools: list[Json], same_protocol: bool, losses: list[str]) -> list[Json]:
    local = [tool for tool in tools if tool.get("type") not in ("mcp", "mcp_toolset")]  # the rest are hosted writes
    if same_protocol:
        return local
    names = [as_text(tool.get("name") or tool.get("type") or ", ".join(tool)) for tool in local]
    losses += [f'the built-in tool "{name}"' for name in names]
    return []


def _not_strict(tool: str) -> str:
    return f'the guarantee that calls to "{tool}" fit its schema'


def _fit_limits(options: Json, protocol: str, losses: list[str]) -> None:
    if protocol == "anthropic" and opt.MAX_TOKENS not in options:
        options[opt.MAX_TOKENS] = DEFAULT_MAX_TOKENS
        losses.append(f"replies of any length: the target needs a limit, and gets {DEFAULT_MAX_TOKENS} tokens")
    if protocol == "openai-responses" and 0 < as_int(options.get(opt.MAX_TOKENS)) < _FEWEST_TOKENS:
        options[opt.MAX_TOKENS] = _FEWEST_TOKENS
        losses.append(f"a limit below {_FEWEST_TOKENS} tokens")
    stops = as_list(options.get(opt.STOP))
    if protocol == "anthropic" and (wordy := [stop for stop in stops if as_str(stop).strip()]) != stops:
        options[opt.STOP] = stops = wordy
        losses.append("the stop sequences that are only white space")
    if len(stops) > (most := _MOST_STOPS.get(protocol, len(stops))):
        options[opt.STOP] = stops[:most]
        losses.append(f"the stop sequences after the first {most}")


def _fit_output(options: Json, source: str, target: str, losses: list[str]) -> None:
    output = as_dict(options.get(opt.OUTPUT))
    if not (schema := as_dict(output.get("schema"))) or source == target:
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
    strict = as_list(options.pop(opt.STRICT_TOOLS, None))
    if not tools and opt.OTHER_TOOLS not in options:  # providers refuse options about tools that are not there
        options.pop(opt.TOOL_USE, None)
        options.pop(opt.PARALLEL, None)
    if isinstance(choice := options.get(opt.TOOL_USE), dict):
        options[opt.TOOL_USE] = {"name": valid_name(as_str(choice.get("name")))}
    for tool in tools:
        if tool.name not in strict:
            continue
        as_it_is = (tool.schema, list[str]())
        if (
            schemas.openai_enforces(tool.schema)
            if protocol in OPENAI
            else schemas.for_anthropic(tool.schema) == as_it_is
        ):
            options.setdefault(opt.STRICT_TOOLS, []).append(valid_name(tool.name))
        else:
            losses.append(_not_strict(tool.name))
