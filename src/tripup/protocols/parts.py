"""Builds and reads neutral parts and messages, in the ways that all dialects share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tripup.core.neutral import Message, ModelReply, Opaque, Part, Role, Stop, Text, ToolCall, ToolResult, ToolSpec
from tripup.protocols.loose_json import Json, as_dict, as_str, as_text, dumps, is_object, loads, without

# The kind of an Opaque that holds more fields of the part after it, such as a signature or an item id.
ATTRIBUTES = "attributes"
_MADE_UP_PREFIX = "call_unnamed_"
# Tool results to put in place of a request's own. The key is a call id or, since some providers use an id again, the
# id and the number of earlier results that have it.
Replacements = Mapping[str | tuple[str, int], ToolResult]


def opaque(kind: Any, protocol: str, value: Any) -> Opaque:
    """Wraps a block that only its own protocol understands as a part."""
    if isinstance(value, dict) and "cache_control" in value:  # it moves to the newest message in each request
        value = without(value, "cache_control")
    return Opaque(as_str(kind) or "unknown", protocol, dumps(value, sort=True))


def attributes(protocol: str, fields: Json) -> list[Part]:
    """Returns a part that holds extra fields of the part after it, or no part if there are no fields."""
    if not fields:
        return []
    return [opaque(ATTRIBUTES, protocol, fields)]


def native(part: Opaque) -> Json:
    """Returns the protocol's own block that an opaque part holds."""
    return as_dict(loads(part.json))


def parts_for(parts: Iterable[Part], protocol: str) -> Iterator[tuple[Part, Json]]:
    """Yields each part that this protocol can carry, with its attributes."""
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
    """Returns one text part for a string that is not empty, and no part for anything else."""
    if text and isinstance(text, str):
        return [Text(text)]
    return []


def content_parts(content: Any, protocol: str, read_block: Callable[[Json], list[Part] | None]) -> list[Part]:
    """Reads content that is a string or a list of blocks. A block for which `read_block` gives None is Opaque."""
    if not isinstance(content, list):
        return text_parts(as_text(content))
    parts: list[Part] = []
    for block in content:
        read = read_block(as_dict(block))
        if read is None:
            parts.append(opaque(as_dict(block).get("type"), protocol, block))
        else:
            parts += read
    return parts


def read_text_block(block: Json) -> list[Part] | None:
    """Reads a block of text. Returns None for a block of any other type."""
    if block.get("type") in ("text", "input_text", "output_text"):
        return text_parts(block.get("text"))
    return None


def replacement_finder(results: Replacements) -> Callable[[str], ToolResult | None]:
    """Returns a function from a call id to the result's replacement. Call it on each result of a request, in order."""
    seen: Counter[str] = Counter()

    def find_replacement(call_id: str) -> ToolResult | None:
        earlier = seen[call_id]
        seen[call_id] += 1
        return results.get((call_id, earlier)) or results.get(call_id)

    return find_replacement


def result_parts(call_id: str, content: Sequence[Part], name: str = "", is_error: bool = False) -> list[Part]:
    """Returns the parts of a tool's result: its text, then whatever else it held, such as an image."""
    text = "\n".join(part.text for part in content if isinstance(part, Text))
    return [ToolResult(call_id, text, name, is_error), *(part for part in content if isinstance(part, Opaque))]


def tool_spec(fields: Json, schema: Any) -> ToolSpec:
    """Returns the spec of a tool from the fields that declare it and its schema."""
    return ToolSpec(as_str(fields.get("name")), as_str(fields.get("description")), as_dict(schema))


def role_of(name: Any) -> Role:
    """Returns the neutral role for a provider's name of one. An unknown role is the user's."""
    if name in ("system", "developer"):
        return "system"
    if name in ("assistant", "model"):
        return "assistant"
    return "user"


def natural_stop(parts: Iterable[Part]) -> Stop:
    """Returns the stop reason of a reply that ran to its end."""
    if any(isinstance(part, ToolCall) for part in parts):
        return Stop.TOOL
    return Stop.END


def read_stop(reason: str, early_stops: Mapping[str, Stop], parts: Iterable[Part]) -> Stop | None:
    """Returns the neutral stop for a provider's reason. Any reason not in `early_stops` is a natural end."""
    if not reason:
        return None
    return early_stops.get(reason, natural_stop(parts))


def is_broken_call(part: Part) -> bool:
    """Returns whether a part is a tool call whose arguments are neither empty nor a JSON object."""
    return isinstance(part, ToolCall) and bool(part.arguments) and not is_object(part.arguments)


def deliverable_parts(reply: ModelReply) -> list[Part]:
    """Returns the parts that arrive where the provider sends a tool call whole or not at all."""
    ended = reply.stop in (Stop.END, Stop.TOOL)
    parts = []
    for part in reply.parts:
        is_cut_before_arguments = not ended and isinstance(part, ToolCall) and not part.arguments
        if not is_broken_call(part) and not is_cut_before_arguments:
            parts.append(part)
    return parts


def malformed_call(reply: ModelReply) -> ToolCall | None:
    """Returns the first call with broken arguments in a reply that ran to its end, if there is one."""
    if reply.stop not in (Stop.END, Stop.TOOL):
        return None
    return next(filter(is_broken_call, reply.tool_calls), None)


class Conversation:
    """Collects a request's messages, and names each tool result after its call."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._names: dict[str, str] = {}  # the tool of each call, by call id
        self._waiting: list[ToolCall] = []  # the latest calls, which a result with no id may answer
        self.calls = 0  # tool calls so far

    def add(self, role: Role, parts: Sequence[Part]) -> None:
        """Adds a message, and notes its tool calls."""
        calls = [part for part in parts if isinstance(part, ToolCall)]
        if calls:
            self._names.update((call.id, call.name) for call in calls)
            self._waiting = calls
            self.calls += len(calls)
        self.messages.append(Message(role, tuple(parts)))

    def add_system(self, parts: Sequence[Part]) -> None:
        """Adds a system message, unless it is empty."""
        if parts:
            self.add("system", parts)

    def add_result(self, call_id: str, content: Sequence[Part], name: str = "", is_error: bool = False) -> None:
        """Adds a tool's result. One with no id answers the first waiting call of that name."""
        if not call_id:
            call_id = next((call.id for call in self._waiting if name in ("", call.name)), "")
            self._waiting = [call for call in self._waiting if call.id != call_id]
        self.add("tool", result_parts(call_id, content, name or self._names.get(call_id, ""), is_error))


def made_up_id(number: int) -> str:
    """Returns an id for a call that has none, from its place among the conversation's calls, counted from 0."""
    return f"{_MADE_UP_PREFIX}{number}"


def is_made_up(call_id: str) -> bool:
    """Returns whether an id came from `made_up_id`."""
    return call_id.startswith(_MADE_UP_PREFIX)


def count_calls(messages: Iterable[Message]) -> int:
    """Counts the tool calls in these messages."""
    return sum(isinstance(part, ToolCall) for message in messages for part in message.parts)


def turns(messages: Iterable[Message]) -> list[tuple[bool, list[Message]]]:
    """Groups messages into alternating turns, each with whether it is the model's.

    System messages and empty ones are left out.
    """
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


def write_turns(messages: Iterable[Message], write_blocks: Callable[[Iterable[Part]], list[Json]]) -> list[Json]:
    """Writes messages as alternating turns of a role and content blocks, as Anthropic and Bedrock take them."""
    written = []
    for by_model, turn in turns(messages):
        blocks = [block for message in turn for block in write_blocks(message.parts)]
        written.append({"role": "assistant" if by_model else "user", "content": blocks})
    return written


def system_parts(messages: Iterable[Message]) -> list[Part]:
    """Returns the parts of all the system messages."""
    return [part for message in messages if message.role == "system" for part in message.parts]


def results_in(messages: Iterable[Message]) -> list[ToolResult]:
    """Returns the tool results in these messages, in order."""
    return [part for message in messages for part in message.parts if isinstance(part, ToolResult)]
