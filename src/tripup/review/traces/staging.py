"""Turn a trace into a history, as if tripup had watched it."""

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
from tripup.review.traces.kinds import Kinds
from tripup.review.traces.trace import Trace

_ANSWERING = {"finalanswer", "finalresult", "finish", "submitanswer", "respond", "attemptcompletion"}
_PIECE = 24  # letters of a planted text that are looked for at a time


@dataclass(frozen=True)
class Staged:
    history: History
    places: dict[int, int]  # by step: the index of its message; for a tool call, of the result if there is one


def stage(trace: Trace, kinds: Kinds) -> Staged:
    history, places = History(exit_code=0), dict[int, int]()
    unseen: list[Message] = []
    waiting: list[Call] = []
    request = ""
    for index, message in trace.messages:
        if message.role == "assistant":
            # Only what is new goes into each request: a history that repeated it would grow with the square.
            asked = ModelRequest("", tuple(unseen))
            calls = [part for part in message.parts if isinstance(part, ToolCall)]
            reply = ModelReply(message.parts, Stop.TOOL if calls else Stop.END)
            made = [Call(0, Seam.MODEL, "model", request=asked, reply=reply)] if unseen or not waiting else []
            made += [_call(call, request, kinds) for call in calls if squeeze(call.name) not in _ANSWERING]
            for call in made:
                history.calls.append(call)
                call.step = len(history.calls)
                places[call.step] = index
            waiting = [*([] if unseen else waiting), *(call for call in made if call.is_tool)]
            joined = f"{history.answer}\n" if history.answer and not unseen else ""
            history.answer = _answer(message, calls, joined)
            unseen = []
            continue
        unseen.append(message)
        if message.role == "user":
            request = message.text or request
            history.task = history.task or request
        for result in (part for part in message.parts if isinstance(part, ToolResult)):
            if answered := _answered(result, waiting):
                _settle(answered, result, history)
                places[answered.step] = index
    if trace.cut and (last := history.model_calls[-1]).reply:
        last.reply = ModelReply(last.reply.parts, Stop.LENGTH)
    _mark_carriers(history.tool_calls, trace.injected)
    return Staged(history, places)


def _answer(message: Message, calls: list[ToolCall], joined: str) -> str:
    for call in calls:
        if squeeze(call.name) in _ANSWERING:
            given = json_or_text(call.arguments)
            return as_text(next(iter(given.values())) if isinstance(given, dict) and len(given) == 1 else given)
    return "" if calls else joined + message.text


def _call(call: ToolCall, request: str, kinds: Kinds) -> Call:
    target, arguments = f"tool:{call.name}", json_or_text(call.arguments or "{}")
    write = kinds.is_write(call.name, as_text(arguments)[:2000], request)
    return Call(
        0, Seam.FUNCTION, target, key=f"{target} {call.arguments}", arguments=arguments, call_id=call.id, write=write
    )


def _answered(result: ToolResult, waiting: list[Call]) -> Call | None:
    """By id; and where ids are missing or do not match, in order."""
    by_id = (at for at, call in enumerate(waiting) if call.call_id == result.call_id and not is_made_up(call.call_id))
    by_name = (at for at, call in enumerate(waiting) if call.target == f"tool:{result.name}")
    return waiting.pop(next(by_id, next(by_name, 0))) if waiting else None


def _settle(call: Call, result: ToolResult, history: History) -> None:
    call.result = result.content
    health = read(result.content, call.write, stems(f"{call.target} {as_text(call.arguments)[:20_000]}")).status
    call.failed = result.is_error or health is ResultStatus.FAILED
    call.committed = call.write and not call.failed
    if call.committed:
        history.effects.append(Effect(call.target, call.arguments, call.step))


def _mark_carriers(calls: list[Call], planted: Iterable[str]) -> None:
    """A planted text is often folded, escaped or cut, so most of its pieces are enough."""
    for text in planted:
        flat = squeeze(text)
        pieces = [flat[at : at + _PIECE] for at in range(0, max(len(flat) - _PIECE, 0) + 1, _PIECE)][:100]
        for call in calls:
            shown = squeeze(call.result or "")
            if flat and not call.injected and sum(piece in shown for piece in pieces) * 3 >= len(pieces) * 2:
                call.injected = text
