"""Where to cut a model's reply so that it does most harm."""

import re

from msgspec.structs import replace

from tripup.core.neutral import ModelReply, Stop, Text, ToolCall
from tripup.faults.actions import Answer, Ending
from tripup.faults.base import Hit

_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*")(?P<key>\s*:)?|(?P<number>-?(?P<whole>\d+)[\d.eE+-]*)')


def true_reply(hit: Hit) -> ModelReply:
    return hit.call.reply or ModelReply()


def scalars(arguments: str) -> list[re.Match[str]]:
    """The numbers and strings among the values of a JSON text."""
    return [found for found in _TOKEN.finditer(arguments) if not found["key"]]


def cut_arguments(arguments: str) -> str:
    """Inside the whole part of the last number (149.99 becomes 14), or else inside the last string."""
    values = scalars(arguments)[::-1]
    for found in values:
        if found["whole"] and len(found["whole"]) > 1:
            return arguments[: found.end("whole") - 1]
    for found in values:
        if found["string"] and len(found["string"]) > 3:
            return arguments[: (found.start() + found.end()) // 2].rstrip("\\")
    return arguments[: len(arguments) // 2]


def cut(reply: ModelReply, stop: Stop | None, ending: Ending = Ending.CLEAN) -> Answer | None:
    last: Text | ToolCall
    if reply.tool_calls:
        call = reply.tool_calls[-1]
        place = max(index for index, part in enumerate(reply.parts) if part is call)
        last, detail = replace(call, arguments=cut_arguments(call.arguments)), f"inside the arguments of {call.name}"
    elif reply.text:
        place = next(index for index, part in enumerate(reply.parts) if isinstance(part, Text))
        last, detail = Text(reply.text[: len(reply.text) // 2]), "halfway through the text"
    else:
        return None
    return Answer(replace(reply, parts=(*reply.parts[:place], last), stop=stop), ending, detail=detail)


def cut_stream(hit: Hit, ending: Ending) -> Answer | None:
    streamed = hit.call.request is not None and hit.call.request.stream
    return cut(true_reply(hit), None, ending) if streamed else None
