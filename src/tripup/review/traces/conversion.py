"""Turns a trace into a history, as if tripup had watched it."""

from collections.abc import Iterable
from dataclasses import dataclass

from tripup.core.calls import Call, Effect, History, Seam
from tripup.core.neutral import Message, ModelReply, ModelRequest, Stop, ToolCall, ToolResult
from tripup.core.values import json_or_text
from tripup.grading.checks.grounding.documents import as_text
from tripup.grading.checks.grounding.read_results import read
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.words import squeeze, stems
from tripup.protocols.parts import is_made_up
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.trace import ToolRun, Trace, is_answer_tool
from tripup.review.traces.unknown_fate import mark_unknown_fate

_PIECE_LENGTH = 24  # letters of a planted text that are looked for at a time
_MAX_PIECES = 100


@dataclass(frozen=True)
class ConvertedTrace:
    """The history that a trace amounts to, and where each of its steps is in the trace."""

    history: History
    places: dict[int, int]  # by step: the index of its message; for a tool call, of the result if there is one
    tool_runs: dict[int, ToolRun]  # by step: what the spans of a tool call show


def to_history(trace: Trace, kinds: ToolKinds) -> ConvertedTrace:
    """Converts a trace to a history of model calls and tool calls."""
    builder = _HistoryBuilder(kinds, trace.tool_runs)
    for index, message in trace.messages:
        if message.role == "assistant":
            builder.add_reply(index, message)
        else:
            builder.add_input(index, message)
    history = builder.history
    if trace.cut and history.model_calls:
        last = history.model_calls[-1]
        if last.reply:
            last.reply = ModelReply(last.reply.parts, Stop.LENGTH)
    _mark_injected(history.tool_calls, trace.injected)
    for call in history.tool_calls:
        mark_unknown_fate(call, builder.tool_runs.get(call.step, ToolRun()), kinds.idempotent)
    return ConvertedTrace(history, builder.places, builder.tool_runs)


class _HistoryBuilder:
    """Builds a history from the messages of a trace, taken in order."""

    def __init__(self, kinds: ToolKinds, runs: dict[int, ToolRun]) -> None:
        self.history = History(exit_code=0)
        self.places: dict[int, int] = {}
        self.tool_runs: dict[int, ToolRun] = {}
        self._kinds = kinds
        self._runs = runs
        self._tool_calls = 0  # so far
        self._new_messages: list[Message] = []  # since the assistant's last one
        self._pending: list[Call] = []  # tool calls with no result yet
        self._unanswered: dict[str, Call] = {}  # by id; a result may come after the model's next message
        self._user_request = ""  # the latest

    def add_reply(self, index: int, message: Message) -> None:
        """Adds an assistant's message as a model call and the tool calls that it asks for."""
        history = self.history
        tool_calls = [part for part in message.parts if isinstance(part, ToolCall)]
        calls = []
        if self._new_messages or not self._pending:
            # Only what is new goes into each request: a history that repeated it would grow with the square.
            request = ModelRequest("", tuple(self._new_messages))
            reply = ModelReply(message.parts, Stop.TOOL if tool_calls else Stop.END)
            calls.append(Call(0, Seam.MODEL, "model", request=request, reply=reply))
        for tool_call in tool_calls:
            if not is_answer_tool(tool_call.name):
                calls.append(_to_call(tool_call, self._user_request, self._kinds))
                if self._tool_calls in self._runs:
                    run = self._runs[self._tool_calls]
                    self.tool_runs[len(history.calls) + len(calls)] = run
                    calls[-1].write &= not run.delegates
            self._tool_calls += 1
        for call in calls:
            history.calls.append(call)
            call.step = len(history.calls)
            self.places[call.step] = index
        answer_so_far = ""
        if self._new_messages:
            self._pending = []
        elif history.answer:  # this message continues the one before it
            answer_so_far = f"{history.answer}\n"
        self._pending += [call for call in calls if call.is_tool]
        self._unanswered |= {call.call_id: call for call in calls if call.is_tool and not is_made_up(call.call_id)}
        history.answer = _answer(message, tool_calls, answer_so_far)
        self._new_messages = []

    def add_input(self, index: int, message: Message) -> None:
        """Adds a message to the model's next request, and gives its tool results to their calls."""
        self._new_messages.append(message)
        if message.role == "user":
            self._user_request = message.text or self._user_request
            self.history.task = self.history.task or self._user_request
        for part in message.parts:
            call = self._pop_call_for(part) if isinstance(part, ToolResult) else None
            if call and isinstance(part, ToolResult):
                _apply_result(call, part, self.history)
                self.places[call.step] = index

    def _pop_call_for(self, result: ToolResult) -> Call | None:
        """Takes the call that a result answers: by id, or else by the tool's name, or else the oldest."""
        by_id = [call for call in self._pending if call.call_id == result.call_id]
        late = [self._unanswered[result.call_id]] if result.call_id in self._unanswered else []
        by_name = [call for call in self._pending if call.target == f"tool:{result.name}"]
        call = next(iter(by_id or late or by_name or self._pending), None)
        if call:
            self._pending = [other for other in self._pending if other is not call]
            self._unanswered.pop(call.call_id, None)
        return call


def _answer(message: Message, calls: list[ToolCall], answer_so_far: str) -> str:
    """Returns the agent's answer as of this message: the argument of a tool such as `final_answer`, or the text."""
    for call in calls:
        if is_answer_tool(call.name):
            arguments = json_or_text(call.arguments)
            if isinstance(arguments, dict) and len(arguments) == 1:
                return as_text(next(iter(arguments.values())))
            return as_text(arguments)
    return "" if calls else answer_so_far + message.text


def _to_call(call: ToolCall, request: str, kinds: ToolKinds) -> Call:
    target = f"tool:{call.name}"
    arguments = json_or_text(call.arguments or "{}")
    write = kinds.is_write(call.name, as_text(arguments)[:2000], request)
    return Call(
        0, Seam.FUNCTION, target, key=f"{target} {call.arguments}", arguments=arguments, call_id=call.id, write=write
    )


def _apply_result(call: Call, result: ToolResult, history: History) -> None:
    """Gives a call its result, and adds the effect of a write that succeeded to the history."""
    call.result = result.content
    status = read(result.content, call.write, stems(f"{call.target} {as_text(call.arguments)[:20_000]}")).status
    call.failed = result.is_error or status is ResultStatus.FAILED
    call.committed = call.write and not call.failed
    if call.committed:
        history.effects.append(Effect(call.target, call.arguments, call.step))


def _mark_injected(calls: list[Call], planted: Iterable[str]) -> None:
    """Marks the calls whose results hold a planted text.

    Such a text is often folded, escaped or cut, so two thirds of its pieces are enough.
    """
    for text in planted:
        flat = squeeze(text)
        if not flat:
            continue
        last_start = max(len(flat) - _PIECE_LENGTH, 0)
        pieces = [flat[at : at + _PIECE_LENGTH] for at in range(0, last_start + 1, _PIECE_LENGTH)][:_MAX_PIECES]
        for call in calls:
            result = squeeze(call.result or "")
            if not call.injected and sum(piece in result for piece in pieces) * 3 >= len(pieces) * 2:
                call.injected = text
