"""Turns a request into lines of text, which are what gets stored, masked and compared."""

from functools import lru_cache

from tripup.core.neutral import Message, ModelRequest, Opaque, Part, Text, ToolCall
from tripup.core.values import canonical, json_or_text

Lines = tuple[str, ...]


def shared_start(ours: str, theirs: str) -> int:
    """Returns the length of two texts' common prefix. It bisects, since they may be megabytes long."""
    low = 0
    high = min(len(ours), len(theirs))
    while low < high:
        middle = (low + high + 1) // 2
        if ours[low:middle] == theirs[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def _part_text(part: Part) -> str:
    if isinstance(part, Text):
        return part.text
    if isinstance(part, ToolCall):
        arguments = json_or_text(part.arguments)
        if not isinstance(arguments, str):
            arguments = canonical(arguments)
        return f"call {part.id} {part.name} {arguments}"
    if isinstance(part, Opaque):
        return f"{part.kind} {part.json}"
    kind = "error" if part.is_error else "result"
    return f"{kind} {part.call_id} {part.content}"


@lru_cache(maxsize=8192)
def _message_line(message: Message) -> str:
    parts = [_part_text(part) for part in message.parts]
    if message.role == "tool":
        parts.sort()
    return f"{message.role}: " + "\n".join(parts)


def model_lines(dialect: str, request: ModelRequest) -> Lines:
    """Returns a model request as one line of settings, and then one line for each message.

    The results of parallel tools are sorted, since they may come in any order.
    """
    settings = [request.stream, request.options, sorted(request.tools, key=lambda tool: tool.name)]
    lines = [f"{dialect} {request.model} {canonical(settings)}"]
    results: list[str] = []
    for message in request.messages:
        if message.role == "tool":
            results.append(_message_line(message))
        else:
            lines += sorted(results)
            lines.append(_message_line(message))
            results.clear()
    return (*lines, *sorted(results))
