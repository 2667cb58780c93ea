"""Tells from its calls whether a process of the agent went on from where an earlier one had stopped."""

from collections.abc import Iterable, Sequence

from tripup.core.calls import Call, History, Interruption, Seam
from tripup.core.neutral import Part, Text, ToolCall
from tripup.core.values import canonical, json_or_text


def calls_around(history: History, interruption: Interruption) -> tuple[list[Call], list[Call]]:
    """Returns the calls of the process that was interrupted, and all that came after it."""
    return history.calls[interruption.first_step - 1 : interruption.last_step], history.calls[interruption.last_step :]


def is_restarted_between(history: History, first: int, last: int) -> bool:
    """Returns whether the agent was started again between two steps. Older histories show only the fault."""
    is_killed = any(call.fault == "kill" and first <= call.step <= last for call in history.calls)
    return is_killed or any(one.restarted and first <= one.last_step < last for one in history.interruptions)


def remembers(before: Sequence[Call], after: Sequence[Call]) -> bool:
    """Returns whether a later process sent the model a reply that only an earlier process had been given."""
    earlier: set[str] = set()
    for call in before:
        earlier |= _given(call) - _sent_back(call)  # what a prompt already held may be an example
    for call in after:
        if earlier & _sent_back(call):
            return True
        earlier -= _given(call)
    return False


def skips_finished_work(before: Sequence[Call], after: Sequence[Call]) -> bool:
    """Returns whether a restarted process left out steps or a write, for no reason that its calls show."""
    before = [call for call in before if call.seam not in (Seam.FUNCTION, Seam.LISTING, Seam.HANDOFF)]
    after = [call for call in after if call.seam not in (Seam.FUNCTION, Seam.LISTING, Seam.HANDOFF)]
    return _repeats_nothing(before, after) or _skips_a_write(before, after)


def _repeats_nothing(before: list[Call], after: list[Call]) -> bool:
    """A prompt that is new does not count: the agent may have started over, on files that it had changed."""
    finished = {call.key for call in before if not call.fault}
    known = {call.key for call in before}
    has_new_prompt = any(call.request and call.key not in known for call in after)
    return bool(finished) and not has_new_prompt and finished.isdisjoint(call.key for call in after)


def _skips_a_write(before: list[Call], after: list[Call]) -> bool:
    """The model asked for a write as it had before, every read gave the same, and yet the write was not sent."""
    results = {call.key: call.result for call in before if not call.fault}
    if any(call.is_tool and not call.write and results.get(call.key, call.result) != call.result for call in after):
        return False
    prompts = [call.key for call in after if call.request]
    written = {call.target for call in after if call.write}
    asked: list[str] = []
    for call in before:
        if call.request:
            asked.append(call.key)
        elif call.write and not call.fault and call.target not in written:
            went_past_it = len(prompts) > len(asked) and prompts[: len(asked)] == asked
            if went_past_it:
                return True
    return False


def _given(call: Call) -> set[str]:
    return _marks(call.reply.parts if call.reply else ())


def _sent_back(call: Call) -> set[str]:
    messages = call.request.messages if call.request else ()
    return _marks(part for message in messages if message.role == "assistant" for part in message.parts)


def _marks(parts: Iterable[Part]) -> set[str]:
    """Returns a text for each thing that a model said, which holds when a framework gives a tool call another id."""
    marks = set()
    for part in parts:
        if isinstance(part, ToolCall):
            marks.add(f"{part.name} {canonical(json_or_text(part.arguments))}")
        elif isinstance(part, Text) and part.text.strip():
            marks.add(part.text.strip())
    return marks
