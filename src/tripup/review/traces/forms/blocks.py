"""Reads a message's content as neutral parts. A provider's own blocks are left to its dialect."""

from collections.abc import Callable
from typing import Any

from tripup.core.neutral import Opaque, Part, Text, ToolCall, ToolResult
from tripup.core.text import clip
from tripup.grading.checks.grounding.words import vocabulary
from tripup.protocols import DIALECTS
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_str, as_text
from tripup.protocols.parts import ATTRIBUTES, is_made_up, text_parts
from tripup.review.traces.trace import NotATrace
from tripup.review.traces.values import decoded, first, first_text

_KIND_KEYS = ("type", "block_type", "part_kind", "content_type", "kind")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "callId", "tool_use_id", "toolUseId", "id")
_NAME_KEYS = ("name", "tool_name", "toolName", "tool.name")
_ARGUMENT_KEYS = ("arguments", "args", "input", "tool_kwargs", "tool.args", "parameters", "action", "operation")
_RESULT_KEYS = ("response", "result", "output", "content")
_TEXT_KEYS = ("text", "content", "refusal", "value")
_ERROR_STATUSES = ("error", "failed", "denied", "output-error", "output-denied")
_GEMINI_KEYS = frozenset(["functionCall", "function_call", "functionResponse", "function_response", "thought"])
_BEDROCK_KEYS = frozenset(["toolUse", "toolResult", "json"])
_BESIDE_TEXT = vocabulary("""
    thoughtSignature thought_signature cache_control index annotations citations part_metadata media_resolution
""")
# These hold nothing that a check reads: media, reasoning, citations, and a provider's own searches.
_UNGRADED = vocabulary("""
    image image_url input_image image_file audio input_audio output_audio video file input_file document blob uri binary
    media data document_url audio_url video_url resource_link container_upload inlinedata filedata cachepoint thinking
    redacted_thinking reasoning reasoning_content reasoningcontent redacted_reasoning thought thoughtsignature
    step_start source source_url source_document citation citable tool_reference cache cache_point compaction
    item_reference mcp_list_tools mcp_approval_request mcp_approval_response web_search_call file_search_call
    image_generation_call code_interpreter_call tool_search_call tool_search_output executablecode codeexecutionresult
""")


def read_content(content: Any) -> list[Part]:
    """Reads content that is text, a block or a list of either. Any other data is an answer in JSON."""
    if isinstance(content, list):
        return [part for block in content for part in _read_item(block)]
    if is_block(content):
        return read_block(content)
    return text_parts(as_text(content))


def _read_item(item: Any) -> list[Part]:
    return read_block(item) if isinstance(item, dict) else text_parts(as_text(item))


def is_block(value: Any) -> bool:
    """Returns whether a value is a block of content of a known kind."""
    return isinstance(value, dict) and _reader_of(value) is not None


def read_block(block: Json) -> list[Part]:
    """Reads one block of content."""
    reader = _reader_of(block)
    if reader:
        return reader(block)
    if not any(block.values()):
        return []
    kind = first_text(block, *_KIND_KEYS)
    what = f'the type "{clip(kind, 40)}"' if kind else f"the keys {clip(', '.join(block), 60)}"
    raise NotATrace(f"has a part with {what}, which tripup does not know.")


def _kind_of(block: Json) -> str:
    return as_str(first(block, *_KIND_KEYS)).lower().replace("-", "_")


def _reader_of(block: Json) -> Callable[[Json], list[Part]] | None:
    kind = _kind_of(block)
    keys = {key for key, value in block.items() if value is not None}
    if (kind == "tool_use" and "input" in keys) or (kind == "tool_result" and "tool_use_id" in keys):
        return _anthropic
    if kind in _READERS:
        return _READERS[kind]
    if kind in _UNGRADED or kind.startswith("data_"):
        return _ungraded
    if kind.startswith("tool_") and "toolCallId" in keys:  # Vercel names the type after the tool
        return _call_with_result
    if kind.endswith("_tool_result"):
        return _result
    if kind:
        return None
    return _reader_by_keys(keys)


def _reader_by_keys(keys: set[str]) -> Callable[[Json], list[Part]] | None:
    if keys & _GEMINI_KEYS:
        return _gemini
    if keys & _BEDROCK_KEYS:
        return _bedrock
    if keys - _BESIDE_TEXT == {"text"}:
        return _text
    if keys and all(key.replace("_", "").lower() in _UNGRADED for key in keys):
        return _ungraded
    if "function" in keys or (keys.intersection(_NAME_KEYS) and keys.intersection(_ARGUMENT_KEYS[:5])):
        return _call
    if keys.intersection(_CALL_ID_KEYS[:-1]) and keys.intersection(_RESULT_KEYS):
        return _result
    return None


def _through(dialect: str, body: Json) -> list[Part]:
    """Returns the parts that a dialect reads from a request. What it cannot read of a result stays, as JSON."""
    parts = [part for message in DIALECTS[dialect].read_request("", body).messages for part in message.parts]
    data = [part.json for part in parts if isinstance(part, Opaque) and not _is_ungraded(part)]
    read: list[Part] = []
    for part in parts:
        if isinstance(part, ToolResult):
            content = "\n".join(filter(None, (part.content, *data)))
            read.append(ToolResult(part.call_id, content, part.name, part.is_error))
        elif isinstance(part, ToolCall):  # the dialect saw one block, so an id that it made up is not unique
            read.append(_named(ToolCall("" if is_made_up(part.id) else part.id, part.name, part.arguments)))
        elif isinstance(part, Text):
            read.append(part)
    return read


def _is_ungraded(part: Opaque) -> bool:
    return part.kind.lower() in _UNGRADED or part.kind == ATTRIBUTES


def _anthropic(block: Json) -> list[Part]:
    return _through("anthropic", {"messages": [{"content": [{**block, "type": _kind_of(block)}]}]})


def _bedrock(block: Json) -> list[Part]:
    result = as_dict(block.get("toolResult"))
    if result and not as_dicts(result.get("content")):
        block = {"toolResult": {**result, "content": [{"text": as_text(result.get("content"))}]}}
    return _through("bedrock", {"messages": [{"content": [block]}]})


def _gemini(block: Json) -> list[Part]:
    """Reads a part of Gemini's. An SDK's dump has every field, and a log may have any value as a string."""
    block = {key: value for key, value in block.items() if value is not None}
    call = as_dict(first(block, "functionCall", "function_call"))
    result = as_dict(first(block, "functionResponse", "function_response"))
    if call and not isinstance(call.get("args"), dict):
        return [read_call(call)]
    if result and not isinstance(result.get("response"), dict):
        return _result(result)
    return _through("gemini", {"contents": [{"parts": [block]}]})


def _ungraded(block: Json) -> list[Part]:
    return [Opaque(_kind_of(block) or min(block), "", "{}")]


def _text(block: Json) -> list[Part]:
    if not block.keys() & _TEXT_KEYS and len(block) > 1:
        raise NotATrace(f"has a part of text with the keys {clip(', '.join(block), 60)}, and no text.")
    text = first(block, *_TEXT_KEYS)
    return read_content(as_dict(text).get("value", text))


def read_call(block: Json) -> ToolCall:
    """Reads a tool call, whose fields may be flat or under "function"."""
    fields = as_dict(first(block, "function", "custom")) or block
    name = first_text(fields, *_NAME_KEYS) or as_str(block.get("function"))
    return _named(ToolCall(first_text(block, *_CALL_ID_KEYS), name, first_text(fields, *_ARGUMENT_KEYS)))


def _named(call: ToolCall) -> ToolCall:
    if not call.name:
        raise NotATrace("has a tool call with no name.")
    return call


def _call(block: Json) -> list[Part]:
    return [read_call(block)]


def _built_in_call(block: Json) -> list[Part]:
    return [read_call({"name": _kind_of(block).removesuffix("_call"), **block})]


def _result(block: Json) -> list[Part]:
    return [read_result(block, first(block, *_RESULT_KEYS))]


def _retry_prompt(block: Json) -> list[Part]:
    """Reads Pydantic AI's complaint about a tool call, or about an answer."""
    if not block.get("tool_name"):
        return text_parts(as_text(block.get("content")))
    return _result({**block, "is_error": True})


def _call_with_result(block: Json) -> list[Part]:
    """Reads a block that holds both a call and, once it has one, its result."""
    fields = as_dict(block.get("toolInvocation")) or block
    fields = {"name": first_text(fields, *_NAME_KEYS) or as_str(block.get("type")).removeprefix("tool-"), **fields}
    outcome = first(fields, "errorText", "error", *_RESULT_KEYS)
    if outcome is None:
        return [read_call(fields)]
    return [read_call(fields), read_result(fields, outcome)]


def read_result(fields: Json, value: Any) -> ToolResult:
    """Reads a tool's result: its value, and the message or block that says which call it answers and how it went."""
    text, failed = result_text(value)
    error = first(fields, "error", "errorText", "exception") or None
    flagged = first(fields, "is_error", "isError", "tool_call_error") in (True, "true", "True") or bool(error)
    failed = failed or flagged or first(fields, "status", "state", "outcome") in _ERROR_STATUSES
    return ToolResult(
        first_text(fields, *_CALL_ID_KEYS), text or as_text(error), first_text(fields, *_NAME_KEYS), failed
    )


def result_text(value: Any) -> tuple[str, bool]:
    """Returns what a tool gave, without the envelope of a framework or of MCP, and whether that says that it failed."""
    if isinstance(value, list) and value and all(_is_plain_block(block) for block in value):
        return "\n".join(part.text for part in read_content(value) if isinstance(part, Text)), False
    fields = as_dict(value)
    kind = as_str(fields.get("type"))
    if kind in ("text", "json", "content", "error-text", "error-json") and fields.keys() & {"value", "text"}:
        return result_text(first(fields, "value", "text"))[0], kind.startswith("error")
    blocks = as_dicts(fields.get("content"))
    if blocks and all(map(_is_plain_block, blocks)) and "id" not in fields:
        return result_text(blocks)[0], bool(first(fields, "isError", "is_error")) or fields.get("status") == "error"
    return as_text(value), False


def _is_plain_block(value: Any) -> bool:
    """Returns whether a value is a block of text or of media, and not a tool's own data that looks like one."""
    block = as_dict(value)
    kind = _kind_of(block)
    if kind in ("text", "input_text", "output_text"):
        return bool(block.keys() & {"text", "content"})
    return kind in ("image", "image_url", "input_image", "input_file") or block.keys() in ({"text"}, {"json"})


def blocks_in(content: Any) -> Any:
    """Returns the blocks that an instrumentation has written as a string of JSON, or else the content as it is."""
    data = decoded(content)
    if isinstance(data, list) and data and all(map(is_block, data)):
        return data
    return content


_KINDS_BY_READER: dict[Callable[[Json], list[Part]], str] = {
    _text: "text input_text output_text refusal user_prompt system_prompt text_plain",
    _call: """tool_call toolcall tool_use function function_call custom custom_tool_call server_tool_use mcp_tool_use
        server_tool_call builtin_tool_call invalid_tool_call""",
    _built_in_call: "local_shell_call shell_call apply_patch_call computer_call",
    _result: """tool_result tool_call_response tool_return builtin_tool_return tool_error function_call_output
        function_call_result function_result custom_tool_call_output local_shell_call_output shell_call_output
        apply_patch_call_output computer_call_output server_tool_call_response""",
    _call_with_result: "mcp_call tool_invocation dynamic_tool",
    _retry_prompt: "retry_prompt",
}
_READERS = {kind: reader for reader, kinds in _KINDS_BY_READER.items() for kind in kinds.split()}
