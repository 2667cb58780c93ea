"""Finds what a provider refuses, with a 400, in the conversation that an agent sends back to it."""

from collections import Counter

from tripup.core.neutral import ModelRequest, ToolCall, ToolResult
from tripup.protocols.loose_json import Json, as_dicts, is_object
from tripup.protocols.parts import is_made_up

EMPTY_MESSAGE = "an assistant message has no content and no tool call"
STRAY_RESULT = "a tool's result does not follow the message that called the tool"
SAME_ID = "two tool calls have the same id"
SECOND_RESULT = "one tool call has two results"
BROKEN_ARGUMENTS = "a tool call's arguments are not a JSON object"
_CHAT = "openai-chat"


def history_flaws(protocol: str, request: ModelRequest, body: Json | None = None) -> list[str]:
    """Returns the rules of this protocol's own provider that a conversation breaks.

    Only the `body` shows whether an empty Chat message is null, which is refused, or "", which is not. Without it,
    both count.
    """
    flaws = []
    refuses_empty = protocol in ("anthropic", "bedrock", "gemini")
    if protocol == _CHAT:
        refuses_empty = body is None or _has_null_message(body)
    if refuses_empty and _has_empty_message(request):
        flaws.append(EMPTY_MESSAGE)
    if protocol in (_CHAT, "openai-responses", "anthropic", "bedrock") and _has_stray_result(protocol, request):
        flaws.append(STRAY_RESULT)
    if protocol in ("anthropic", "bedrock") and _has_same_id_twice(request):
        flaws.append(SAME_ID)
    if protocol in (_CHAT, "anthropic", "bedrock") and _has_second_result(request):
        flaws.append(SECOND_RESULT)
    return flaws


def has_broken_arguments(request: ModelRequest) -> bool:
    """Returns whether a tool call's arguments do not parse. OpenAI accepts that; vLLM and many gateways do not."""
    calls = (part for message in request.messages for part in message.parts if isinstance(part, ToolCall))
    return any(call.arguments and not is_object(call.arguments) for call in calls)


def _has_second_result(request: ModelRequest) -> bool:
    parts = [part for message in request.messages for part in message.parts]
    calls = Counter(part.id for part in parts if isinstance(part, ToolCall))
    results = Counter(part.call_id for part in parts if isinstance(part, ToolResult))
    return any(0 < calls[call_id] < times for call_id, times in results.items())


def _has_empty_message(request: ModelRequest) -> bool:
    """The last message is left out: it may be the start of the reply."""
    return any(message.role == "assistant" and not message.parts for message in request.messages[:-1])


def _has_null_message(body: Json) -> bool:
    by_the_model = [message for message in as_dicts(body.get("messages")) if message.get("role") == "assistant"]
    return any(message.get("content") is None and not message.get("tool_calls") for message in by_the_model)


def _has_stray_result(protocol: str, request: ModelRequest) -> bool:
    if request.previous_id or "conversation" in request.options:  # the provider holds the calls
        return False
    called: set[str] = set()
    for message in request.messages:
        if protocol == _CHAT and message.role != "tool":  # nothing may come between the calls and their results
            called.clear()
        for part in message.parts:
            if isinstance(part, ToolCall):
                called.add(part.id)
            elif isinstance(part, ToolResult) and part.call_id not in called and not is_made_up(part.call_id):
                return True
    return False


def _has_same_id_twice(request: ModelRequest) -> bool:
    ids = Counter(part.id for message in request.messages for part in message.parts if isinstance(part, ToolCall))
    return any(times > 1 for times in ids.values())
