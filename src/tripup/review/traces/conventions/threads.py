"""Joins calls to a model into threads, each of which is one conversation that goes on from call to call."""

from dataclasses import dataclass, field

from tripup.core.neutral import Message, ToolCall, ToolResult
from tripup.core.values import canonical, json_or_text
from tripup.protocols.parts import results_in
from tripup.review.traces.conventions.model_calls import TracedCall
from tripup.review.traces.conventions.span_kinds import SpanKind
from tripup.review.traces.conventions.tree import SpanNode


@dataclass(frozen=True)
class ThreadEntry:
    """A message of a thread."""

    message: Message
    order: int  # of the span that first shows it
    is_reply: bool = False  # a call of this trace gave it, and it is not from an earlier turn's history


@dataclass(eq=False)
class CallThread:
    """Calls of which each goes on from the one before, with the conversation that they make."""

    calls: list[TracedCall] = field(default_factory=list)
    entries: list[ThreadEntry] = field(default_factory=list)

    @property
    def start(self) -> int:
        """The order of its first call."""
        return self.calls[0].node.order

    @property
    def end(self) -> int:
        """The order of its last call."""
        return self.calls[-1].node.order

    @property
    def task(self) -> str:
        """The last thing that the user had said before its first call."""
        texts = [message.text for message in self.calls[0].request.plain if message.role == "user" and message.text]
        return texts[-1] if texts else ""

    def add(self, call: TracedCall, new: list[Message]) -> None:
        """Adds a call. `new` are the messages of its request that the thread does not have yet."""
        self.calls.append(call)
        self.entries += [ThreadEntry(message, call.node.order) for message in new]
        self.entries += [ThreadEntry(message, call.node.order, is_reply=True) for message in call.reply.plain]

    def end_at(self, answer: str) -> None:
        """Takes away the calls that follow the one which gave this answer, if they use no tool."""
        given = [at for at, call in enumerate(self.calls) if answer and call.text.strip() == answer]
        if given and not any(call.tool_calls for call in self.calls[given[-1] :]):
            del self.calls[given[-1] + 1 :]
            self.entries = [entry for entry in self.entries if entry.order <= self.end]

    def drop_last_reply(self) -> None:
        """Takes away the last call's reply, which the agent did not keep."""
        del self.entries[len(self.entries) - len(self.calls[-1].reply.messages) :]


def threads_of(calls: list[TracedCall]) -> list[CallThread]:
    """Returns the threads that these calls make, in the order in which they began."""
    threads: list[CallThread] = []
    for call in calls:
        scope = _scope(call.node)
        latest_first = sorted(threads, key=lambda thread: -thread.end)
        near = (thread for thread in latest_first if _scope(thread.calls[-1].node) is scope)
        if not any(_joins(thread, call) for thread in near):
            threads.append(CallThread())
            threads[-1].add(call, call.request.plain)
    return threads


def _scope(node: SpanNode) -> SpanNode | None:
    return node.nearest(SpanKind.TOOL, SpanKind.HELPER)


def _joins(thread: CallThread, call: TracedCall) -> bool:
    """Adds a call to a thread if it goes on from the thread's last one, and returns whether it did."""
    last = thread.calls[-1]
    before = _said(last.request.plain)
    now = _said(call.request.plain)
    repeats_request = bool(before) and list(map(fingerprint, before)) == list(map(fingerprint, now[: len(before)]))
    same_job = last.system == call.system and bool(last.request.tools) == bool(call.request.tools)
    new = _after_reply(last, now[len(before) :] if repeats_request else now)
    if not call.request.messages and last.tool_calls:  # only the first request was recorded
        new = []
    if new is not None:
        is_helper = not last.tool_calls and not results_in(new) and _has_other_job(last, call)
        if not is_helper:
            thread.add(call, new)
        return not is_helper
    if not repeats_request or not same_job:
        return False
    new = now[len(before) :]
    if not new or new[0].role == "assistant":  # the request was sent again, or the reply was rewritten
        thread.drop_last_reply()
    thread.add(call, new)
    return True


def sent_after(thread: CallThread, request: list[Message]) -> list[Message]:
    """Returns the messages that a request adds to a thread, or none if it does not go on from the thread."""
    return _after_reply(thread.calls[-1], _said(request)) or []


def _has_other_job(last: TracedCall, call: TracedCall) -> bool:
    """Returns whether a call that has seen an answer is not the agent's: it has none of the agent's tools.

    Where no tools are recorded, it has other instructions, another model, or another agent's span above it.
    """
    if last.request.tools or call.request.tools:
        offered = {tool.name for tool in call.request.tools}
        return bool(last.request.tools) and not any(tool.name in offered for tool in last.request.tools)
    return _setting(last) != _setting(call)


def _setting(call: TracedCall) -> tuple[object, ...]:
    agent = call.node.nearest(SpanKind.AGENT)
    return call.system, call.request.model, agent.span.name if agent else ""


def _said(messages: list[Message]) -> list[Message]:
    return [message for message in messages if message.role != "system"]


def _after_reply(last: TracedCall, messages: list[Message]) -> list[Message] | None:
    """Returns the messages that follow a call's reply, or None if they neither hold nor answer that reply."""
    ids = {call.id for call in last.tool_calls if call.id}
    replies = {fingerprint(message) for message in last.reply.plain if message.text or last.tool_calls}
    for at in reversed(range(len(messages))):
        message = messages[at]
        call_ids = {part.id for part in message.parts if isinstance(part, ToolCall) and part.id}
        is_reply = bool(ids & call_ids) if ids and call_ids else fingerprint(message) in replies
        if message.role == "assistant" and is_reply:
            return messages[at + 1 :]
    # A provider that keeps the conversation is sent only the results.
    at = next((at for at, message in enumerate(messages) if ids & _answered_ids(message)), -1)
    return messages[at:] if at >= 0 else None


def _answered_ids(message: Message) -> set[str]:
    return {part.call_id for part in message.parts if isinstance(part, ToolResult)}


def fingerprint(message: Message) -> tuple[str, ...]:
    """Returns what stays the same of a message when a framework sends it again in another form."""
    calls = [part for part in message.parts if isinstance(part, ToolCall)]
    if calls:
        return message.role, *(f"{call.name} {canonical(json_or_text(call.arguments or '{}'))}" for call in calls)
    return message.role, message.text.strip(), *(result.content for result in results_in([message]))
