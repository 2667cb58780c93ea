"""Makes one conversation of the spans of a trace."""

from tripup.protocols.parts import results_in
from tripup.review.traces.conventions.main_threads import main_conversation
from tripup.review.traces.conventions.model_calls import CAPTURE_ADVICE, CallsToModels, asks_a_model, calls_in
from tripup.review.traces.conventions.model_spans import input_of, output_of
from tripup.review.traces.conventions.span_kinds import SpanKind, signs_of_a_call
from tripup.review.traces.conventions.threads import CallThread, ThreadEntry, sent_after, threads_of
from tripup.review.traces.conventions.tool_runs import ToolExecution, tool_uses, with_tool_uses
from tripup.review.traces.conventions.tree import SpanNode, tree_of
from tripup.review.traces.exports.span import Span
from tripup.review.traces.forms.entries import MessageList
from tripup.review.traces.messages import holds_its_request, trace_of
from tripup.review.traces.trace import ModelError, NotATrace, Trace

_CALLS = (SpanKind.MODEL, SpanKind.TOOL)


def assemble(trace_id: str, spans: list[Span]) -> Trace | None:
    """Returns the trace that these spans make, or None if they are all of HTTP, databases and the like."""
    nodes = tree_of(spans)
    if all(node.kind in (SpanKind.HTTP, SpanKind.INFRASTRUCTURE) and not asks_a_model(node) for node in nodes):
        return None
    _check_known(nodes)
    calls = calls_in(nodes)
    _find_plain_tools(nodes, calls)
    threads = threads_of(calls.answered)
    own, entries = main_conversation(threads, nodes) if threads else ([], [])
    uses = tool_uses(nodes, [thread for thread in threads if thread not in own])
    problem = _gap(calls, own, entries)
    if problem or not own:
        own = []
        entries = _from_outer_span(nodes, calls, uses, problem)
    elif calls.failed and calls.failed[-1].node.order > own[-1].end and own[-1].calls[-1].tool_calls:
        # The last results may be only in a request that got no reply.
        request = [entry.message for entry in _request_of_failed_call(calls)]
        entries += [ThreadEntry(message, len(nodes)) for message in sent_after(own[-1], request)]
    entries, runs = with_tool_uses(entries, uses)
    found = MessageList(list(enumerate(entry.message for entry in entries)), errors=_errors(calls, entries))
    for thread in own:
        found.tools += [tool for call in thread.calls for tool in (*call.request.tools, *call.reply.tools)]
        found.model = found.model or thread.calls[0].request.model
        found.cut = thread.calls[-1].reply.cut
    return trace_of(trace_id, found, runs)


def _check_known(nodes: list[SpanNode]) -> None:
    """Raises NotATrace for a span that seems to be a call, in no known convention, and is not part of a known one."""
    above_calls = {above for node in nodes if node.kind in _CALLS for above in node.ancestors()}
    for node in nodes:
        keys = signs_of_a_call(node.span) if node.kind is SpanKind.UNKNOWN else []
        if keys and node not in above_calls and not node.nearest(*_CALLS):
            named = ", ".join(keys[:3])
            raise node.unreadable(f"it seems to call a model or a tool ({named}), in a convention that tripup lacks.")


def _find_plain_tools(nodes: list[SpanNode], calls: CallsToModels) -> None:
    """Marks as a tool's each span of no particular kind that has a tool's name, as a tracing decorator makes it."""
    names = {tool.name for call in calls.answered for tool in call.tool_calls}
    names |= {tool.name for call in calls.answered for tool in call.request.tools}
    above_tools = {above for node in nodes if node.kind is SpanKind.TOOL for above in node.ancestors()}
    above_models = {above for node in nodes if node.kind is SpanKind.MODEL for above in node.ancestors()}
    first_call = calls.answered[0].node.order if calls.answered else 0
    for node in nodes:
        is_plain = node.kind in (SpanKind.CHAIN, SpanKind.UNKNOWN, SpanKind.INFRASTRUCTURE)
        is_a_step = node in above_tools or (node in above_models and node.order <= first_call)
        if is_plain and node.span.name in names and not is_a_step and not node.nearest(SpanKind.TOOL):
            node.kind = SpanKind.TOOL


def _gap(calls: CallsToModels, own: list[CallThread], entries: list[ThreadEntry]) -> NotATrace | None:
    """Returns the error of a call that could not be read, unless a later request of the agent's repeats its reply."""
    repeated = sum(entry.message.role == "assistant" and not entry.is_reply for entry in entries)
    for node, error in sorted(calls.unreadable, key=lambda pair: pair[0].order):
        is_aside = node.nearest(SpanKind.TOOL, SpanKind.HELPER) is not None
        if own and (is_aside or any(node.overlaps(call.node) for call in calls.answered)):
            continue
        if not own or node.order > own[-1].end or not repeated:
            return error
        repeated -= 1
    return None


def _from_outer_span(
    nodes: list[SpanNode], calls: CallsToModels, uses: list[ToolExecution], problem: NotATrace | None
) -> list[ThreadEntry]:
    """Returns the conversation that an agent's own span holds, for a trace whose model calls do not show it.

    A bare question and answer will do only beside tool spans: without those, they say nothing of what was done.
    """
    outer = [node for node in nodes if node.kind in (SpanKind.AGENT, SpanKind.CHAIN) and not node.nearest(*_CALLS)]
    shows_tools = bool(uses) and all(use.result for use in uses)
    whole = []
    for node in sorted(outer, key=lambda node: sum(1 for _ in node.ancestors())):
        try:
            reply = output_of(node.span)
            messages = reply.plain if holds_its_request(reply) else input_of(node.span).plain + reply.plain
        except NotATrace as error:
            problem = problem or node.unreadable(error)
            continue
        is_an_exchange = bool(reply.messages) and any(message.role == "user" for message in messages)
        if is_an_exchange and (holds_its_request(reply) or results_in(messages) or shows_tools):
            whole.append(messages)
    if whole:
        *earlier, last = max(whole, key=lambda messages: len(results_in(messages)))
        return [*(ThreadEntry(message, len(nodes)) for message in earlier), ThreadEntry(last, len(nodes), True)]
    if calls.failed and not calls.unreadable:
        return _request_of_failed_call(calls)
    raise problem or nodes[0].unreadable(f"no span of the trace shows a call to a model. {CAPTURE_ADVICE}")


def _request_of_failed_call(calls: CallsToModels) -> list[ThreadEntry]:
    node = calls.failed[-1].node
    node = node if node.kind is SpanKind.MODEL else node.nearest(SpanKind.MODEL) or node
    return [ThreadEntry(message, node.order - 1) for message in input_of(node.span).plain]


def _errors(calls: CallsToModels, entries: list[ThreadEntry]) -> list[ModelError]:
    errors = []
    for failed in calls.failed:
        later = (at for at, entry in enumerate(entries) if entry.is_reply and _came_after(entry, failed.node))
        before = entries[: next(later, len(entries))]
        errors.append(ModelError(sum(one.message.role == "assistant" for one in before), failed.error, failed.status))
    return errors


def _came_after(reply: ThreadEntry, failed: SpanNode) -> bool:
    """Returns whether a reply came after a failure, which may be of one try within the reply's own call."""
    is_own_try = any(node.order == reply.order for node in failed.ancestors() if node.kind is SpanKind.MODEL)
    return reply.order > failed.order or is_own_try
