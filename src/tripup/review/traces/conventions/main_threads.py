"""Tells the agent's own conversation from those of helpers, such as titles, guardrails, judges and sub-agents.

It goes by how the calls are related, and never by the words of a prompt.
"""

from itertools import pairwise

from tripup.core.neutral import Message, ToolCall
from tripup.core.values import json_or_text, leaves
from tripup.grading.checks.grounding.words import squeeze
from tripup.protocols.parts import results_in
from tripup.review.traces.conventions.model_spans import INPUT_KEYS, output_of
from tripup.review.traces.conventions.span_kinds import SpanKind
from tripup.review.traces.conventions.threads import CallThread, ThreadEntry
from tripup.review.traces.conventions.tool_spans import call_of, result_of
from tripup.review.traces.conventions.tree import SpanNode
from tripup.review.traces.trace import NotATrace, is_answer_tool

_QUOTED = 60  # letters and digits of a text that are looked for in a request
_SHORTEST_QUOTE = 8


def main_conversation(threads: list[CallThread], nodes: list[SpanNode]) -> tuple[list[CallThread], list[ThreadEntry]]:
    """Returns the threads that are the agent's own, and the conversation that they make."""
    outer = [thread for thread in threads if not thread.calls[0].node.nearest(SpanKind.TOOL, SpanKind.HELPER)]
    outer = outer or threads
    tools = [node for node in nodes if node.kind is SpanKind.TOOL and not node.nearest(SpanKind.TOOL)]
    final = _final_output(nodes)
    working = [thread for thread in outer if _uses_tools(thread, outer, tools)]
    working = [one for one in working if not any(other.start < one.start and one.end < other.end for other in working)]
    own = working or [_likeliest(outer, final)]
    own[-1].end_at(final)
    given_out = [at for at, thread in enumerate(own) if _is_given_out(thread, final)]
    own = own[: given_out[-1] + 1] if given_out else own
    entries = list(own[0].entries)
    for earlier, thread in pairwise(own):
        entries += _continuation(thread, entries) if _is_unfinished(earlier, tools) else _unseen(thread, entries)
    later = [thread for thread in outer if thread.start > own[-1].end]
    writer = _writer(own, later, tools, final)
    if writer is None:
        return own, entries
    if not _is_unfinished(own[-1], tools):  # its answer was a draft
        entries = entries[: -len(own[-1].calls[-1].reply.messages)]
    return [*own, writer], entries + _continuation(writer, entries)


def _uses_tools(thread: CallThread, threads: list[CallThread], tools: list[SpanNode]) -> bool:
    """Returns whether a tool ran for a thread. A call that nothing answers is only structured output."""
    if results_in(entry.message for entry in thread.entries if entry.order > thread.start):
        return True
    asked = {call.name for traced in thread.calls for call in traced.tool_calls}
    ran = [(node, call_of(node.span).name) for node in tools if node.order > thread.start]
    if any(name in asked for _, name in ran):
        return True
    named_by_any = {call.name for one in threads for traced in one.calls for call in traced.tool_calls}
    # An agent that asks for its tools in prose names the tool in the reply before it runs.
    texts = [(traced.node.order, traced.text) for traced in thread.calls]
    unasked = [(node, name) for node, name in ran if name not in named_by_any]
    return any(order < node.order and name in text for node, name in unasked for order, text in texts)


def _likeliest(threads: list[CallThread], final: str) -> CallThread:
    """Returns the agent's thread among some that ran no tool."""

    def rank(thread: CallThread) -> tuple[bool | int, ...]:
        last = thread.calls[-1]
        others = [other for other in threads if other is not thread]
        answer = _answer(thread)
        is_data = isinstance(json_or_text(answer), dict | list | bool)
        return (
            bool(results_in(entry.message for entry in thread.entries)),
            _is_given_out(thread, final),
            bool(answer) and not is_data,
            bool(last.request.tools),
            not any(other.end < thread.start and _quotes(thread, _answer(other)) for other in others),
            any(thread.end < other.start and _quotes(other, answer) for other in others),
            len(answer),
        )

    return max(threads, key=rank)


def _writer(own: list[CallThread], later: list[CallThread], tools: list[SpanNode], final: str) -> CallThread | None:
    """Returns the later thread that words the answer, if the agent's last one did not."""
    if _is_given_out(own[-1], final):
        return None
    given_out = [thread for thread in later if _is_given_out(thread, final)]
    if given_out or not _is_unfinished(own[-1], tools):
        return next(iter(given_out), None)
    results = [result_of(node.span) for node in tools if node.order > own[-1].end]
    evidence = [result.content for result in results if result]
    answering = [thread for thread in later if _answer(thread)]
    quoting = [thread for thread in answering if any(_quotes(thread, text) for text in evidence)]
    return next(iter(quoting or [thread for thread in answering if _quotes(thread, own[-1].task)]), None)


def _is_unfinished(thread: CallThread, tools: list[SpanNode]) -> bool:
    """Returns whether a thread's last reply asked for a tool, and so is no answer."""
    last = thread.calls[-1]
    names = [call.name for call in last.tool_calls]
    ran = [call_of(node.span).name for node in tools if node.order > thread.end]
    names = names or [name for name in ran if name in last.text]
    return bool(names) and not any(map(is_answer_tool, names))


def _continuation(thread: CallThread, entries: list[ThreadEntry]) -> list[ThreadEntry]:
    """Returns a thread that takes up unfinished work, without its first request, which only tells of that work."""
    answered = {result.call_id for result in results_in(entry.message for entry in entries)}
    asked = {part.id for entry in entries for part in entry.message.parts if isinstance(part, ToolCall)}
    return [
        entry
        for entry in thread.entries
        if entry.is_reply
        or entry.order > thread.start
        or any(result.call_id in asked - answered for result in results_in([entry.message]))
    ]


def _unseen(thread: CallThread, entries: list[ThreadEntry]) -> list[ThreadEntry]:
    """Returns a thread without the messages of its first request that the conversation has already."""
    seen: set[Message] = {entry.message for entry in entries}
    return [one for one in thread.entries if one.is_reply or one.order > thread.start or one.message not in seen]


def _answer(thread: CallThread) -> str:
    last = thread.calls[-1]
    return "" if last.tool_calls else last.text.strip()


def _quotes(thread: CallThread, text: str) -> bool:
    """Returns whether a thread's first request holds the start of a text, however it is escaped."""
    quote = squeeze(text[: 10 * _QUOTED])[:_QUOTED]
    request = thread.calls[0].request.plain
    texts = [*(message.text for message in request), *(result.content for result in results_in(request))]
    return len(quote) >= _SHORTEST_QUOTE and any(quote in squeeze(one) for one in texts)


def _is_given_out(thread: CallThread, final: str) -> bool:
    """Returns whether a thread's answer is the output of the whole trace, or a field of it."""
    answer = _answer(thread)
    return bool(answer) and answer in (final, *(value for _, value in leaves(json_or_text(final))))


def _final_output(nodes: list[SpanNode]) -> str:
    """Returns the last thing said in the output of the span that holds all the others, or "" if there is none."""
    roots = [node for node in nodes if node.parent is None and node.span.form == "span"]
    summaries = [node for node in nodes if node.span.form == "summary"]
    # Langfuse copies the input and output of one root to the trace, and that root may be a helper's.
    inputs = [node.span.get(*INPUT_KEYS) for node in roots]
    summaries = [
        node for node in summaries if len(roots) == 1 or node.span.get(*INPUT_KEYS) not in filter(None, inputs)
    ]
    for node in summaries + (roots if len(roots) == 1 else []):
        try:
            said = [message.text for message in output_of(node.span).plain if message.role == "assistant"]
        except NotATrace:  # it only helps to choose among threads that have been read
            continue
        if said:
            return said[-1].strip()
    return ""
