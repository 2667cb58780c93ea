"""The conversations of one run: each message kept once, and those that the provider keeps spelt out."""

from typing import Any

from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.neutral import Message, ModelRequest, ToolCall, ToolResult, ToolSpec
from tripup.protocols import Dialect
from tripup.proxy.provider_state import ProviderState

_MOST_MESSAGES = 200_000


class Conversations:
    """Remembers a run's model calls, so that a request that refers to an earlier one can be read whole."""

    def __init__(self, shares_messages: bool = True) -> None:
        self.referable: dict[str, Any] = {}  # parts of replies that a request may name by id
        self.provider_state = ProviderState()
        self._shares_messages = shares_messages  # worth it only where calls are kept
        self._messages: dict[Message, Message] = {}
        self._tools: tuple[ToolSpec, ...] = ()
        self._by_reply: dict[str, Call] = {}  # by the id of the reply
        self._by_name: dict[str, list[Call]] = {}  # by the id of a conversation that the provider keeps

    def compact(self, request: ModelRequest) -> ModelRequest:
        """Shares what earlier requests held too, so that memory grows with a conversation and not with its square."""
        if len(self._messages) > _MOST_MESSAGES or not self._shares_messages:
            self._messages.clear()
            self.referable.clear()
        if request.tools != self._tools:
            self._tools = request.tools
        messages = tuple(self._messages.setdefault(message, message) for message in request.messages)
        return replace(request, messages=messages, tools=self._tools)

    def remember(self, call: Call) -> None:
        """Keeps a call under the id of its reply, from which a later request may go on."""
        if call.reply and call.reply.id:
            self._by_reply[call.reply.id] = call
        if call.seam is Seam.HTTP and call.aside:
            self.provider_state.note(call)

    def join(self, request: ModelRequest, call: Call) -> None:
        """Adds a call to the provider's conversation that its request names, if it names one."""
        name = _conversation_name(request)
        if name:
            self._by_name.setdefault(name, []).append(call)

    def spelt_out(self, dialect: Dialect, body: dict[str, Any], request: ModelRequest) -> dict[str, Any]:
        """Returns the body with what the agent saw in place of references to it; the same object if it has none."""
        name = _conversation_name(request)
        if name:
            answered = (call for call in reversed(self._by_name.get(name, [])) if not call.failed and call.reply)
            last = next(answered, None)
        else:
            last = self._by_reply.get(request.previous_id or "")
        if last and last.request and last.reply:
            body = dialect.with_history(body, (*last.request.messages, Message("assistant", last.reply.parts)))
        elif name:
            body = dialect.with_history(body, ())
        if self.referable:
            body = dialect.with_references_expanded(body, self.referable)
        return body


def _conversation_name(request: ModelRequest) -> str:
    name = request.options.get("conversation")
    if isinstance(name, dict):
        name = name.get("id")
    return str(name or "")


def orphaned_call(request: ModelRequest) -> ToolCall | None:
    """Returns a tool call in the conversation that has no result."""
    parts = [part for message in request.messages for part in message.parts]
    answered = {part.call_id for part in parts if isinstance(part, ToolResult)}
    return next((part for part in parts if isinstance(part, ToolCall) and part.id not in answered), None)
