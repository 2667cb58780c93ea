"""Joins the spans of tools to the calls in a conversation, and adds the calls that the conversation leaves out."""

from dataclasses import dataclass, field, replace

import msgspec

from tripup.core.neutral import Message, ToolCall, ToolResult
from tripup.core.values import json_or_text
from tripup.protocols.parts import is_made_up, results_in
from tripup.review.traces.conventions.model_calls import asks_a_model
from tripup.review.traces.conventions.span_kinds import SpanKind
from tripup.review.traces.conventions.threads import CallThread, ThreadEntry
from tripup.review.traces.conventions.tool_spans import call_of, request_of, result_of
from tripup.review.traces.conventions.tree import SpanNode
from tripup.review.traces.trace import ToolRun, TracedRequest, is_answer_tool

_MERGED = "(merged"  # how ADK names the span that sums up parallel calls


@dataclass(eq=False)
class ToolExecution:
    """One call of a tool, as a span or a sub-agent's conversation shows it."""

    call: ToolCall
    result: ToolResult | None
    order: int
    node: SpanNode | None = None
    requests: list[TracedRequest] = field(default_factory=list)
    delegates: bool = False

    @property
    def run(self) -> ToolRun:
        """What its spans show, beyond its result."""
        return ToolRun(self.node.span.error if self.node else None, tuple(self.requests), self.delegates)


@dataclass(eq=False)
class _Slot:
    """A tool call in the conversation."""

    call: ToolCall
    result: ToolResult | None = None
    use: ToolExecution | None = None
    is_added: bool = False


@dataclass(eq=False)
class _Turn:
    """A message, with its tool calls and their results."""

    entry: ThreadEntry
    slots: list[_Slot] = field(default_factory=list)
    answers: _Slot | None = None  # of a result's message


def tool_uses(nodes: list[SpanNode], others: list[CallThread]) -> list[ToolExecution]:
    """Returns the tool calls that have spans, and those of `others`, the threads of sub-agents, that have none."""
    has_model_above = {node for model in nodes if model.kind is SpanKind.MODEL for node in model.ancestors()}
    uses: dict[SpanNode, ToolExecution] = {}
    for node in nodes:
        outer = node.nearest(SpanKind.TOOL)
        is_inner_work = outer is not None and outer not in has_model_above and not _is_within_an_agent(node, outer)
        if node.kind is SpanKind.TOOL and not is_inner_work and _MERGED not in node.span.name:
            uses[node] = ToolExecution(call_of(node.span), result_of(node.span), node.order, node)
    for node in nodes:
        caller = node.nearest(
            SpanKind.HTTP, SpanKind.TOOL
        )  # below a request are another library's view of it, and its server's
        is_request = node.kind is SpanKind.HTTP and caller and caller.kind is SpanKind.TOOL and not asks_a_model(node)
        owner = next((above for above in node.ancestors() if above in uses), None) if is_request else None
        if owner:
            uses[owner].requests.append(request_of(node.span))
    found = list(uses.values())
    for thread in others:
        turns = _turns(thread.entries)
        _match(turns, [use for use in uses.values() if use.order > thread.start])
        for turn in turns:
            for slot in turn.slots:
                if slot.use:
                    slot.use.result = slot.result or slot.use.result
                elif slot.result and turn.entry.is_reply:
                    found.append(ToolExecution(slot.call, slot.result, turn.entry.order))
    for use in found:
        for above in nodes[use.order].ancestors():
            if above in uses and uses[above].call.name != use.call.name:
                uses[above].delegates = True
    return sorted(found, key=lambda use: use.order)


def _is_within_an_agent(node: SpanNode, outer: SpanNode) -> bool:
    return node.nearest(SpanKind.TOOL, SpanKind.AGENT) is not outer


def with_tool_uses(
    entries: list[ThreadEntry], uses: list[ToolExecution]
) -> tuple[list[ThreadEntry], dict[int, ToolRun]]:
    """Returns a conversation with every tool call in it, and what spans show of each, by its place among the calls."""
    turns = _turns(entries)
    _adopt_orphans(turns, uses)
    unmatched = _match(turns, uses)
    for use in unmatched:
        _add(turns, use)
    joined = [entry for turn in turns for entry in _entries_of(turn)]
    slots = [slot for turn in turns for slot in turn.slots]
    return joined, {at: slot.use.run for at, slot in enumerate(slots) if slot.use}


def _turns(entries: list[ThreadEntry]) -> list[_Turn]:
    turns = []
    waiting: list[_Slot] = []
    for entry in entries:
        turn = _Turn(entry, [_Slot(part) for part in entry.message.parts if isinstance(part, ToolCall)])
        waiting = [*turn.slots, *waiting]
        for result in results_in([entry.message]):
            by_id = [slot for slot in waiting if slot.call.id and slot.call.id == result.call_id]
            by_name = [slot for slot in waiting if result.name in ("", slot.call.name)]
            turn.answers = next(iter(by_id or by_name), None)
            if turn.answers:
                turn.answers.result = result
                waiting.remove(turn.answers)
        turns.append(turn)
    return turns


def _adopt_orphans(turns: list[_Turn], uses: list[ToolExecution]) -> None:
    """Puts a call before each result that has none, where the result or a span says which tool gave it."""
    for turn in list(turns):
        for result in [] if turn.answers else results_in([turn.entry.message]):
            by_id = [use for use in uses if use.call.id and use.call.id == result.call_id]
            earlier = [use for use in uses if use.order < turn.entry.order and result.name in ("", use.call.name)]
            names = [use.call.name for use in by_id or earlier[-1:]] or [result.name]
            if names[0]:
                turn.answers = _Slot(ToolCall(result.call_id, names[0], ""), result)
                asking = ThreadEntry(Message("assistant", ()), turn.entry.order - 1)
                turns.insert(turns.index(turn), _Turn(asking, [turn.answers]))


def _match(turns: list[_Turn], uses: list[ToolExecution]) -> list[ToolExecution]:
    """Gives each call the use that carried it out, and returns the other uses. Of several tries, it has the last."""
    free = [(turn, slot) for turn in turns for slot in turn.slots]
    left = list(uses)
    for is_same in (_has_same_id, _has_same_arguments, _has_same_name):
        for turn, slot in reversed(free):
            # A message of a request was written before that request, and a reply before its tools ran.
            in_time = [use for use in left if (use.order >= turn.entry.order) == turn.entry.is_reply]
            pool = left if is_same is _has_same_id else in_time
            slot.use = next((use for use in reversed(pool) if is_same(slot.call, use.call)), None)
            if slot.use:
                left.remove(slot.use)
        free = [(turn, slot) for turn, slot in free if not slot.use]
    kept = [use for use in uses if use not in left]
    unmatched = []
    for use in left:
        twin = next((other for other in kept if _is_seen_twice(use, other)), None)
        if twin:
            twin.requests = twin.requests or use.requests
        else:
            kept.append(use)
            unmatched.append(use)
    return unmatched


def _has_same_id(call: ToolCall, other: ToolCall) -> bool:
    return bool(call.id) and not is_made_up(call.id) and call.id == other.id


def _has_same_arguments(call: ToolCall, other: ToolCall) -> bool:
    return call.name == other.name and json_or_text(call.arguments) == json_or_text(other.arguments)


def _has_same_name(call: ToolCall, other: ToolCall) -> bool:
    return call.name == other.name


def _is_seen_twice(use: ToolExecution, other: ToolExecution) -> bool:
    """Returns whether two uses are one call that two instrumentations saw."""
    if not (use.node and other.node and use.node.overlaps(other.node)) or use.call.name != other.call.name:
        return False
    if use.call.id and other.call.id:
        return use.call.id == other.call.id
    return _has_same_arguments(use.call, other.call) or use.node.parent is not other.node.parent


def _add(turns: list[_Turn], use: ToolExecution) -> None:
    """Adds a use to the reply after which it ran. If that is the answer, or there is none, it comes before the next."""
    slot = _Slot(msgspec.structs.replace(use.call, id=f"span_{use.order}_{use.call.id}"), use=use, is_added=True)
    replies = [turn for turn in turns if turn.entry.is_reply]
    host = next((turn for turn in reversed(replies) if turn.entry.order <= use.order), None)
    asks = host is not None and (bool(host.slots) or is_answer_tool(use.call.name))
    if host and (asks or host is not replies[-1]) and not _is_answer(host):
        host.slots.append(slot)
        host.slots.sort(key=_end_of)
        return
    following = host or next(iter(replies), None)
    at = turns.index(following) if following else len(turns)
    turns.insert(at, _Turn(ThreadEntry(Message("assistant", ()), use.order), [slot]))


def _is_answer(turn: _Turn) -> bool:
    return any(is_answer_tool(slot.call.name) for slot in turn.slots)


def _end_of(slot: _Slot) -> tuple[float, int]:
    """Sorts a sub-agent's calls before the call that it works for, and the tries of one call in order."""
    if slot.use is None:
        return float("inf"), 0
    if slot.use.node is None:
        return 0, slot.use.order
    return slot.use.node.span.end, slot.use.order


def _entries_of(turn: _Turn) -> list[ThreadEntry]:
    """Returns a message with what spans add to it, followed by the results that only spans have."""
    message = turn.entry.message
    if turn.answers and turn.answers.result:
        shown = turn.answers.use.result if turn.answers.use else None
        failed = turn.answers.result.is_error or bool(shown and shown.is_error)
        result = msgspec.structs.replace(turn.answers.result, is_error=failed, call_id=turn.answers.call.id)
        return [replace(turn.entry, message=Message("tool", (result,)))]
    others = [part for part in message.parts if not isinstance(part, ToolCall)]
    calls = []
    results = []
    for slot in turn.slots:
        arguments = slot.call.arguments or (slot.use.call.arguments if slot.use else "")
        calls.append(ToolCall(slot.call.id, slot.call.name, arguments))
        shown = slot.use.result if slot.use else None
        if slot.result is None and (shown or slot.is_added):
            result = ToolResult(
                slot.call.id, shown.content if shown else "", slot.call.name, bool(shown and shown.is_error)
            )
            results.append(ThreadEntry(Message("tool", (result,)), turn.entry.order))
    return [replace(turn.entry, message=Message(message.role, (*others, *calls))), *results]
