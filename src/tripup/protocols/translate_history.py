"""A conversation, made acceptable to another provider."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from tripup.core.neutral import Message, Opaque, Part, Text, ToolCall, ToolResult
from tripup.protocols import media
from tripup.protocols.gemini_parts import SIGNATURE
from tripup.protocols.loose import Json
from tripup.protocols.parts import ATTRIBUTES, attributes, is_broken, native
from tripup.protocols.translate_order import in_turns, media_after_results, paired

OPENAI = ("openai-chat", "openai-responses")
_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # Anthropic's alphabet and Chat's length
_VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_SKIP = "skip_thought_signature_validator"  # what Gemini documents for calls that another model made
_UNSIGNED: dict[str, Json] = {
    "gemini": {SIGNATURE: _SKIP},
    "openai-chat": {"extra_content": {"google": {"thought_signature": _SKIP}}},
}
_HOLDS_MEDIA_IN_RESULTS = ("anthropic", "openai-responses")


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def valid_name(name: str) -> str:
    """A tool's name as every provider takes it."""
    if _VALID_NAME.fullmatch(name):
        return name
    return f"_{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:54]}_{_digest(name, 8)}"


class HistoryTranslator:
    """Carries the messages of one request into a protocol, and adds what it cannot carry to `losses`."""

    def __init__(self, protocol: str, losses: list[str]) -> None:
        self._protocol = protocol
        self._losses = losses
        self._waiting: dict[str, list[ToolCall]] = {}  # calls with no result yet, by the id that they came with
        self._used_ids: set[str] = set()

    def carry(self, messages: Iterable[Message]) -> tuple[Message, ...]:
        carried = [Message(message.role, tuple(self._parts(message))) for message in messages]
        carried = list(paired([message for message in carried if message.parts], self._losses))
        if self._protocol not in _HOLDS_MEDIA_IN_RESULTS:
            carried = list(media_after_results(carried))
        return tuple(carried if self._protocol in (*OPENAI, "ollama") else in_turns(carried, self._losses))

    def _parts(self, message: Message) -> Iterator[Part]:
        # Some servers use the same ids in every turn, and a result then belongs to the latest.
        self._waiting |= {part.id: [] for part in message.parts if isinstance(part, ToolCall)}
        for part in message.parts:
            if isinstance(part, ToolCall) and message.role != "assistant":
                self._losses.append(f"a tool call in a {message.role} message")
            elif isinstance(part, ToolCall):
                yield self._call(part)
            elif isinstance(part, ToolResult):
                yield self._result(part)
            elif isinstance(part, Text):
                if part.text.strip() or self._protocol in OPENAI:  # the others refuse a blank text
                    yield part
            elif carried := self._opaque(part, message):
                yield carried

    def _call(self, call: ToolCall) -> ToolCall:
        call_id = call.id
        if not _VALID_ID.fullmatch(call_id) or call_id in self._used_ids:
            call_id = "call_" + _digest(f"{len(self._used_ids)} {call.id}", 24)
        self._used_ids.add(call_id)
        if is_broken(call) and self._protocol not in OPENAI:
            self._losses.append(f'the malformed arguments of an earlier call to "{call.name}"')
        carried = ToolCall(call_id, valid_name(call.name), call.arguments or "{}")
        self._waiting.setdefault(call.id, []).append(carried)
        return carried

    def _result(self, result: ToolResult) -> ToolResult:
        unflagged = result.is_error and self._protocol in (*OPENAI, "ollama")
        content = f"Error: {result.content}" if unflagged and result.content[:5].lower() != "error" else result.content
        content = content or ("Error" if result.is_error else "")  # Anthropic refuses an error that says nothing
        waiting = self._waiting.get(result.call_id)
        call = waiting.pop(0) if waiting else ToolCall("", "", "")
        return ToolResult(call.id, content, call.name, result.is_error)

    def _opaque(self, part: Opaque, message: Message) -> Opaque | None:
        # These two refer to what the first provider holds, so even the same protocol cannot take them elsewhere.
        held = part.dialect == "openai-responses" and part.kind in ("reasoning", "item_reference")
        if part.dialect == self._protocol and not held:
            return part
        if message.role in ("user", "tool") and (carried := media.carry(part, self._protocol)):
            return carried
        what = ", ".join(native(part)) if part.kind == ATTRIBUTES else part.kind
        if part.kind != ATTRIBUTES or native(part) not in _UNSIGNED.values():
            self._losses.append(f'the "{what}" parts of {message.role} messages')
        return None


def signed(parts: tuple[Part, ...], protocol: str) -> tuple[Part, ...]:
    """Gemini refuses a turn whose first call has no thought signature, in its own protocol and in Chat."""
    first = next((index for index, part in enumerate(parts) if isinstance(part, ToolCall)), None)
    if first is None or protocol not in _UNSIGNED:
        return parts
    if (
        first
        and isinstance(before := parts[first - 1], Opaque)
        and (before.kind, before.dialect) == (ATTRIBUTES, protocol)
    ):
        return parts
    return (*parts[:first], *attributes(protocol, _UNSIGNED[protocol]), *parts[first:])
