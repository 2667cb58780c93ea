"""Rewrites a conversation's ids, names and parts so that another provider accepts it."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from tripup.core.neutral import Message, Opaque, Part, Text, ToolCall, ToolResult
from tripup.protocols import media
from tripup.protocols.gemini_parts import SIGNATURE, SKIP_SIGNATURE
from tripup.protocols.interactions_steps import PLACEHOLDER_THOUGHT
from tripup.protocols.loose_json import Json
from tripup.protocols.parts import ATTRIBUTES, attributes, is_broken_call, native
from tripup.protocols.translate_order import media_after_results, pair_calls_with_results, user_first_and_last

OPENAI = ("openai-chat", "openai-responses")
GEMINI = ("gemini", "gemini-interactions")
_OPENAI_LIKE = (*OPENAI, "ollama")  # these need no strict turns, and have no flag for a tool's error
_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # Anthropic's alphabet and Chat's length
_VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
PLACEHOLDER_SIGNATURES: dict[str, Json] = {
    "gemini": {SIGNATURE: SKIP_SIGNATURE},
    "openai-chat": {"extra_content": {"google": {"thought_signature": SKIP_SIGNATURE}}},
}
_HOLDS_MEDIA_IN_RESULTS = ("anthropic", "openai-responses")


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def valid_name(name: str) -> str:
    """Returns a tool's name in a form that every provider takes. A changed name ends in a hash, to stay unique."""
    if _VALID_NAME.fullmatch(name):
        return name
    cleaned = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return f"_{cleaned[:54]}_{_digest(name, 8)}"  # at most 64 characters


class HistoryTranslator:
    """Translates the messages of one request for a protocol, and adds what that cannot carry to `losses`."""

    def __init__(self, protocol: str, losses: list[str]) -> None:
        self._protocol = protocol
        self._losses = losses
        self._waiting: dict[str, list[ToolCall]] = {}  # calls with no result yet, by the id that they came with
        self._used_ids: set[str] = set()

    def translate(self, messages: Iterable[Message]) -> tuple[Message, ...]:
        """Returns the messages with parts that the protocol takes, in an order that it takes."""
        translated = [Message(message.role, tuple(self._translate_parts(message))) for message in messages]
        translated = [message for message in translated if message.parts]
        translated = list(pair_calls_with_results(translated, self._losses))
        if self._protocol not in _HOLDS_MEDIA_IN_RESULTS:
            translated = list(media_after_results(translated))
        if self._protocol not in _OPENAI_LIKE:
            translated = user_first_and_last(translated, self._losses)
        return tuple(translated)

    def _translate_parts(self, message: Message) -> Iterator[Part]:
        # Some servers use the same ids in every turn, and a result then belongs to the latest.
        self._waiting |= {part.id: [] for part in message.parts if isinstance(part, ToolCall)}
        for part in message.parts:
            if isinstance(part, ToolCall) and message.role != "assistant":
                self._losses.append(f"a tool call in a {message.role} message")
            elif isinstance(part, ToolCall):
                yield self._translate_call(part)
            elif isinstance(part, ToolResult):
                yield self._translate_result(part)
            elif isinstance(part, Text):
                if part.text.strip() or self._protocol in OPENAI:  # the others refuse a blank text
                    yield part
            else:
                translated = self._translate_opaque(part, message)
                if translated:
                    yield translated

    def _translate_call(self, call: ToolCall) -> ToolCall:
        call_id = call.id
        if not _VALID_ID.fullmatch(call_id) or call_id in self._used_ids:
            call_id = "call_" + _digest(f"{len(self._used_ids)} {call.id}", 24)
        self._used_ids.add(call_id)
        if is_broken_call(call) and self._protocol not in OPENAI:
            self._losses.append(f'the malformed arguments of an earlier call to "{call.name}"')
        carried = ToolCall(call_id, valid_name(call.name), call.arguments or "{}")
        self._waiting.setdefault(call.id, []).append(carried)
        return carried

    def _translate_result(self, result: ToolResult) -> ToolResult:
        content = result.content
        if result.is_error:
            if self._protocol in _OPENAI_LIKE and content[:5].lower() != "error":
                content = f"Error: {content}"
            content = content or "Error"  # Anthropic refuses an error that says nothing
        waiting = self._waiting.get(result.call_id)
        if not waiting:
            return ToolResult("", content, "", result.is_error)
        call = waiting.pop(0)
        return ToolResult(call.id, content, call.name, result.is_error)

    def _translate_opaque(self, part: Opaque, message: Message) -> Opaque | None:
        # These two refer to what the first provider holds, so even the same protocol cannot take them elsewhere.
        held = part.dialect == "openai-responses" and part.kind in ("reasoning", "item_reference")
        if part.dialect == self._protocol and not held:
            return part
        if message.role in ("user", "tool"):
            converted = media.convert(part, self._protocol)
            if converted:
                return converted
        if part == PLACEHOLDER_THOUGHT:
            return None
        lost = part.kind
        if part.kind == ATTRIBUTES:
            fields = native(part)
            if fields in PLACEHOLDER_SIGNATURES.values():
                return None
            lost = ", ".join(fields)
        self._losses.append(f'the "{lost}" parts of {message.role} messages')
        return None


def with_thought_signature(parts: tuple[Part, ...], protocol: str) -> tuple[Part, ...]:
    """Gives a turn's first tool call a placeholder thought signature, unless it has attributes of its own.

    Gemini refuses a turn whose first call has no signature, in its own protocols and in Chat.
    """
    first = next((index for index, part in enumerate(parts) if isinstance(part, ToolCall)), None)
    if first is not None and protocol == PLACEHOLDER_THOUGHT.dialect:  # there, a signature is a step of its own
        return (PLACEHOLDER_THOUGHT, *parts)
    if first is None or protocol not in PLACEHOLDER_SIGNATURES:
        return parts
    if first > 0:
        before = parts[first - 1]
        if isinstance(before, Opaque) and before.kind == ATTRIBUTES and before.dialect == protocol:
            return parts
    return (*parts[:first], *attributes(protocol, PLACEHOLDER_SIGNATURES[protocol]), *parts[first:])
