"""The conversations of one run: each message kept once, and those that the provider keeps spelt out."""

from typing import Any

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import Message, ModelRequest, ToolCall, ToolResult, ToolSpec
from tripup.protocols import Dialect

_MOST_MESSAGES = 200_000


class Conversations:
    def __init__(self, shares: bool = True) -> None:
        self._shares = shares  # worth it only where calls are kept
        self._messages: dict[Message, Message] = {}
        self._tools: tuple[ToolSpec, ...] = ()
        self._by_reply: dict[str, Call] = {}
        self._by_name: dict[str, list[Call]] = {}
        self.held: dict[str, Any] = {}  # parts of replies that a request may name by id

    def compact(self, request: ModelRequest) -> ModelRequest:
        """Shares what earlier requests held too, so that memory grows with a conversation and not with its square."""
        if len(self._messages) > _MOST_MESSAGES or not self._shares:
            self._messages.clear()
            self.held.clear()
        if request.tools != self._tools:
            self._tools = request.tools
        messages = tuple(self._messages.setdefault(message, message) for message in request.messages)
        return replace(request, messages=messages, tools=self._tools)

    def remember(self, call: Call) -> None:
        if call.reply and call.reply.id:
            self._by_reply[call.reply.id] = call

    def join(self, request: ModelRequest, call: Call) -> None:
        if name := _conversation(request):
            self._by_name.setdefault(name, []).append(call)

    def spelt_out(self, dialect: Dialect, body: dict[str, Any], request: ModelRequest) -> dict[str, Any]:
        """The body with what the agent really saw in place of references to it; the same object if it has none."""
        name, last = _conversation(request), self._by_reply.get(request.previous_id or "")
        if name:
            last = next(
                (call for call in reversed(self._by_name.get(name, [])) if not call.failed and call.reply), None
            )
        if last and last.request and last.reply:
            body = dialect.with_history(body, (*last.request.messages, Message("assistant", last.reply.parts)))
        elif name:
            body = dialect.with_history(body, ())
        return dialect.with_references_expanded(body, self.held) if self.held else body


def _conversation(request: ModelRequest) -> str:
    named = request.options.get("conversation")
    return str((named.get("id") if isinstance(named, dict) else named) or "")


def orphaned_call(request: ModelRequest) -> ToolCall | None:
    """A tool call in the conversation that has no result."""
    parts = [part for message in request.messages for part in message.parts]
    answered = {part.call_id for part in parts if isinstance(part, ToolResult)}
    return next((part for part in parts if isinstance(part, ToolCall) and part.id not in answered), None)
