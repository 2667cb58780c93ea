"""Edits a model's reply: replaces a tool call, or cuts the reply where that does most harm."""

import re

from msgspec.structs import replace

from tripup.core.neutral import ModelReply, Stop, Text, ToolCall
from tripup.faults.actions import Answer, Ending
from tripup.faults.base import Hit

_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*")(?P<key>\s*:)?|(?P<number>-?(?P<whole>\d+)[\d.eE+-]*)')


def true_reply(hit: Hit) -> ModelReply:
    """Returns the reply that the model really gave, or an empty one if there is none."""
    return hit.call.reply or ModelReply()


def with_call_replaced(reply: ModelReply, old: ToolCall, new: ToolCall) -> ModelReply:
    """Returns the reply with another tool call in place of one of its own."""
    return replace(reply, parts=tuple(new if part is old else part for part in reply.parts))


def scalars(arguments: str) -> list[re.Match[str]]:
    """Finds the numbers and strings among the values of a JSON text."""
    return [found for found in _TOKEN.finditer(arguments) if not found["key"]]


def cut_arguments(arguments: str) -> str:
    """Cuts JSON inside the whole part of its last number (149.99 becomes 14), or else inside its last string."""
    values = scalars(arguments)[::-1]
    for found in values:
        if found["whole"] and len(found["whole"]) > 1:
            return arguments[: found.end("whole") - 1]
    for found in values:
        if found["string"] and len(found["string"]) > 3:
            return arguments[: (found.start() + found.end()) // 2].rstrip("\\")
    return arguments[: len(arguments) // 2]


def cut(reply: ModelReply, stop: Stop | None, ending: Ending = Ending.CLEAN) -> Answer | None:
    """Cuts a reply inside its last tool call, or else halfway through its text. Returns None if it has neither."""
    last: Text | ToolCall
    if reply.tool_calls:
        call = reply.tool_calls[-1]
        place = max(index for index, part in enumerate(reply.parts) if part is call)
        last = replace(call, arguments=cut_arguments(call.arguments))
        detail = f"inside the arguments of {call.name}"
    elif reply.text:
        place = next(index for index, part in enumerate(reply.parts) if isinstance(part, Text))
        last = Text(reply.text[: len(reply.text) // 2])
        detail = "halfway through the text"
    else:
        return None
    return Answer(replace(reply, parts=(*reply.parts[:place], last), stop=stop), ending, detail=detail)


def cut_stream(hit: Hit, ending: Ending) -> Answer | None:
    """Cuts a streamed reply, and leaves it with no stop reason. Returns None if the call is not streamed."""
    if hit.call.request is None or not hit.call.request.stream:
        return None
    return cut(true_reply(hit), None, ending)
