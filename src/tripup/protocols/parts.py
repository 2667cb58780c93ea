"""Building and reading neutral parts, in the ways that all dialects share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tripup.core.neutral import Message, ModelReply, Opaque, Part, Role, Stop, Text, ToolCall, ToolResult, ToolSpec
from tripup.protocols.loose import Json, as_dict, as_str, as_text, dumps, is_object, loads, without

# The kind of an Opaque that holds more fields of the part after it, such as a signature or an item id.
ATTRIBUTES = "attributes"
# By call id; or, since some providers use an id again, by that and the number of earlier results that have it.
Replacements = Mapping[str | tuple[str, int], ToolResult]


def opaque(kind: Any, protocol: str, value: Any) -> Opaque:
    if isinstance(value, dict) and "cache_control" in value:  # it moves to the newest message in each request
        value = without(value, "cache_control")
    return Opaque(as_str(kind) or "unknown", protocol, dumps(value, sort=True))


def attributes(protocol: str, fields: Json) -> list[Part]:
    return [opaque(ATTRIBUTES, protocol, fields)] if fields else []


def native(part: Opaque) -> Json:
    return as_dict(loads(part.json))


def own_parts(parts: Iterable[Part], protocol: str) -> Iterator[tuple[Part, Json]]:
    """Each part that this protocol can carry, with its attributes."""
    fields: Json = {}
    for part in parts:
        if isinstance(part, Opaque) and part.dialect != protocol:
            continue
        if isinstance(part, Opaque) and part.kind == ATTRIBUTES:
            fields = native(part)
        else:
            yield part, fields
            fields = {}


def text_parts(text: Any) -> list[Part]:
    return [Text(text)] if text and isinstance(text, str) else []


def content_parts(content: Any, protocol: str, read_block: Callable[[Json], list[Part] | None]) -> list[Part]:
    """A string, or a list of blocks. `read_block` gives None for one that the neutral form has no part for."""
    if not isinstance(content, list):
        return text_parts(as_text(content))
    parts: list[Part] = []
    for block in content:
        read = read_block(as_dict(block))
        parts += [opaque(as_dict(block).get("type"), protocol, block)] if read is None else read
    return parts


def text_block(block: Json) -> list[Part] | None:
    return text_parts(block.get("text")) if block.get("type") in ("text", "input_text", "output_text") else None


def replacing(results: Replacements) -> Callable[[str], ToolResult | None]:
    """To be asked about each result of a request in turn, by its call id."""
    seen: Counter[str] = Counter()

    def replacement(call_id: str) -> ToolResult | None:
        seen[call_id] += 1
        return results.get((call_id, seen[call_id] - 1)) or results.get(call_id)

    return replacement


def result_parts(call_id: str, content: Sequence[Part], name: str = "", is_error: bool = False) -> list[Part]:
    """A tool's result as its text, then whatever else it held, such as an image."""
    text = "\n".join(part.text for part in content if isinstance(part, Text))
    return [ToolResult(call_id, text, name, is_error), *(part for part in content if isinstance(part, Opaque))]


def tool_spec(fields: Json, schema: Any) -> ToolSpec:
    return ToolSpec(as_str(fields.get("name")), as_str(fields.get("description")), as_dict(schema))


def role_of(name: Any) -> Role:
    if name in ("system", "developer"):
        return "system"
    return "assistant" if name in ("assistant", "model") else "user"


def natural_stop(parts: Iterable[Part]) -> Stop:
    """Why a reply that ran to its end stopped."""
    return Stop.TOOL if any(isinstance(part, ToolCall) for part in parts) else Stop.END


def is_broken(part: Part) -> bool:
    """Whether it is a tool call that no protocol with arguments as an object can deliver."""
    return isinstance(part, ToolCall) and bool(part.arguments) and not is_object(part.arguments)


def delivered(reply: ModelReply) -> list[Part]:
    """The parts that arrive where the provider sends a tool call whole or not at all."""
    ended = reply.stop in (Stop.END, Stop.TOOL)
    return [
        part
        for part in reply.parts
        if not is_broken(part) and (ended or not isinstance(part, ToolCall) or part.arguments)
    ]


def malformed_call(reply: ModelReply) -> ToolCall | None:
    """A call that the model finished, and got wrong."""
    ended = reply.stop in (Stop.END, Stop.TOOL)
    return next((call for call in reply.tool_calls if ended and is_broken(call)), None)


class Conversation:
    """Collects a request's messages, and names each tool result after its call."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._names: dict[str, str] = {}
        self._waiting: list[ToolCall] = []
        self.calls = 0

    def add(self, role: Role, parts: Sequence[Part]) -> None:
        calls = [part for part in parts if isinstance(part, ToolCall)]
        if calls:
            self._names.update((call.id, call.name) for call in calls)
            self._waiting = calls
            self.calls += len(calls)
        self.messages.append(Message(role, tuple(parts)))

    def add_result(self, call_id: str, content: Sequence[Part], name: str = "", is_error: bool = False) -> str:
        """With no id, a result answers the first waiting call of that name. Returns the id."""
        if not call_id:
            call_id = next((call.id for call in self._waiting if name in ("", call.name)), "")
            self._waiting = [call for call in self._waiting if call.id != call_id]
        self.add("tool", result_parts(call_id, content, name or self._names.get(call_id, ""), is_error))
        return call_id


def made_up_id(number: int) -> str:
    """For a call that has no id: its place among the calls of the conversation, from 0."""
    return f"call_unnamed_{number}"


def is_made_up(call_id: str) -> bool:
    return call_id.startswith("call_unnamed_")


def count_calls(messages: Iterable[Message]) -> int:
    return sum(isinstance(part, ToolCall) for message in messages for part in message.parts)


def turns(messages: Iterable[Message]) -> list[tuple[bool, list[Message]]]:
    """For protocols in which two sides take turns: whether the model speaks, and that turn's messages."""
    found: list[tuple[bool, list[Message]]] = []
    for message in messages:
        if message.role == "system" or not message.parts:
            continue
        by_model = message.role == "assistant"
        if found and found[-1][0] == by_model:
            found[-1][1].append(message)
        else:
            found.append((by_model, [message]))
    return found


def system_parts(messages: Iterable[Message]) -> list[Part]:
    return [part for message in messages if message.role == "system" for part in message.parts]


def results_in(messages: Iterable[Message]) -> list[ToolResult]:
    return [part for message in messages for part in message.parts if isinstance(part, ToolResult)]
