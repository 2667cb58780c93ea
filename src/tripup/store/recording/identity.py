"""A request as lines of text, which is what gets stored, masked and compared."""

from functools import lru_cache

from tripup.core.neutral import Message, ModelRequest, Opaque, Part, Text, ToolCall
from tripup.core.values import canonical, json_or_text

Lines = tuple[str, ...]


def shared_start(ours: str, theirs: str) -> int:
    """How many characters two texts begin with in common. By halving, since they may be megabytes long."""
    low, high = 0, min(len(ours), len(theirs))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if ours[low:middle] == theirs[low:middle] else (low, middle - 1)
    return low


def _part(part: Part) -> str:
    if isinstance(part, Text):
        return part.text
    if isinstance(part, ToolCall):
        arguments = json_or_text(part.arguments)
        return f"call {part.id} {part.name} {arguments if isinstance(arguments, str) else canonical(arguments)}"
    if isinstance(part, Opaque):
        return f"{part.kind} {part.json}"
    return f"{'error' if part.is_error else 'result'} {part.call_id} {part.content}"


@lru_cache(maxsize=8192)
def _line(message: Message) -> str:
    parts = [_part(part) for part in message.parts]
    return f"{message.role}: " + "\n".join(sorted(parts) if message.role == "tool" else parts)


def model_lines(dialect: str, request: ModelRequest) -> Lines:
    """Settings, then one line a message. The results of parallel tools are sorted: they may come in any order."""
    settings = [request.stream, request.options, sorted(request.tools, key=lambda tool: tool.name)]
    lines = [f"{dialect} {request.model} {canonical(settings)}"]
    results: list[str] = []
    for message in request.messages:
        if message.role == "tool":
            results.append(_line(message))
        else:
            lines += sorted(results)
            lines.append(_line(message))
            results.clear()
    return (*lines, *sorted(results))
