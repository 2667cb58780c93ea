"""Finds where a trial has rejoined its baseline, so that the model need not be asked for steps that it has shown.

A trial has rejoined at one of the baseline's model calls when all of this holds:

- The model is shown every prompt and result that it was shown there, and the newest is the same.
- Whatever else it is shown, such as an error, it has already been asked about.
- The same writes have committed, and the trial has not yet made the tool call that comes next.
- No fault has planted a value or a text, which could act at any later step.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import Message, ModelReply, ModelRequest, Part, ToolCall, ToolResult
from tripup.core.values import canonical, json_or_text
from tripup.faults.plan.schedule import Schedule
from tripup.proxy.ledger import Ledger
from tripup.proxy.model_codec import swapped_part
from tripup.proxy.session_parts import SessionListener
from tripup.store.recording.identity import model_lines
from tripup.store.recording.masks import MODEL_SCOPE, Masker, digest_of, swaps_between
from tripup.store.recording.store import Recording, write_line

_SEEN_AS_IT_HAPPENS = (Seam.HTTP, Seam.MCP, Seam.PYTHON, Seam.MAIL)


class _Input(NamedTuple):
    """One thing that a model is shown and did not write itself: its settings, a prompt, or a tool's result."""

    text: str  # masked, and with no id of a tool call
    values: tuple[str, ...]  # what the masks left out


def _inputs(call: Call, masker: Masker) -> list[_Input]:
    """Returns what a model call shows the model, oldest first. A result comes with the tool call that it answers."""
    request = call.request
    assert request
    inputs = [_masked(model_lines(call.dialect, replace(request, messages=()))[0], masker)]
    asked: dict[str, ToolCall] = {}
    results: list[_Input] = []  # of parallel tools, which come in any order
    for message in request.messages:
        if message.role == "tool":
            results += [_result(part, asked, masker) for part in message.parts]
            continue
        inputs += sorted(results)
        results.clear()
        if message.role == "assistant":
            asked |= {part.id: part for part in message.parts if isinstance(part, ToolCall)}
        else:
            inputs.append(_masked(_line(message), masker))
    return inputs + sorted(results)


def _line(message: Message) -> str:
    """Returns a message as the line that a recording has for it, which is the text that masks were learnt on."""
    return model_lines("", ModelRequest("", (message,)))[1]


def _masked(text: str, masker: Masker) -> _Input:
    masked = masker.mask(MODEL_SCOPE, (text,))
    return _Input(masked.lines[0], masked.values)


def _question(tool_call: ToolCall) -> str:
    return f"{tool_call.name} {canonical(json_or_text(tool_call.arguments))}"


def _result(part: Part, asked: dict[str, ToolCall], masker: Masker) -> _Input:
    result = _masked(_line(Message("tool", (part,))), masker)
    if not isinstance(part, ToolResult) or part.call_id not in asked:
        return result
    question = _masked(_question(asked[part.call_id]), masker)
    answer = result.text.replace(part.call_id, "", 1)
    return _Input(f"{question.text} {answer}", question.values + result.values)


def _counted(inputs: list[_Input]) -> Counter[str]:
    return Counter(one.text for one in inputs)


def _parts(call: Call) -> Iterator[Part]:
    for message in call.request.messages if call.request else ():
        yield from message.parts


class BaselineSteps:
    """The baseline's model calls from which its trials may go on."""

    def __init__(self, baseline: History, recording: Recording) -> None:
        self.baseline = baseline
        self.recording = recording
        self.keys = {call.key for call in baseline.model_calls}

    def ending_with(self, newest: _Input) -> list[Call]:
        """Returns the model calls whose newest input is this one, the latest first."""
        return self._by_newest_input.get(newest.text, [])

    def only_acts(self, call: Call) -> bool:
        """Returns whether a call's reply is a step of the job. An answer is always the model's own."""
        return call.step in self._acting_steps

    def state_before(self, call: Call) -> tuple[list[str], int]:
        """Returns the writes that had committed before a call, and how many tools had changed files or rows."""
        effects = (effect for effect in self.baseline.effects if effect.step < call.step)
        lines = tuple(write_line(effect.target, effect.arguments) for effect in effects)
        return self.recording.state(lines), sum(one.changed for one in self.baseline.calls[: call.step])

    @cached_property
    def _by_newest_input(self) -> dict[str, list[Call]]:
        found = defaultdict(list)
        for call in reversed(self.baseline.model_calls):
            if call.request and not call.failed:
                found[_inputs(call, self.recording.masker)[-1].text].append(call)
        return found

    @cached_property
    def _acting_steps(self) -> set[int]:
        """The steps whose reply calls a tool that returns, or whose text an agent with no tools makes a call of."""
        calls = self.baseline.calls
        returned = {call.call_id for call in calls if call.seam is Seam.FUNCTION}
        has_unseen_steps = any(not change.aside for change in self.baseline.changes or ())
        last_step = max((call.step for call in self.baseline.model_calls), default=0)
        steps = set()
        for call, following in pairwise(calls[:last_step]):
            if not (call.request and call.reply):
                continue
            if call.request.tools:
                acts = any(asked.id in returned for asked in call.reply.tool_calls)
            else:
                acts = following.seam in _SEEN_AS_IT_HAPPENS and not has_unseen_steps
            if acts:
                steps.add(call.step)
        return steps


class Rejoining(SessionListener):
    """Follows one trial, and gives the baseline's reply to each model call at which the trial has rejoined it."""

    def __init__(self, steps: BaselineSteps, schedule: Schedule, ledger: Ledger) -> None:
        self._steps = steps
        self._schedule = schedule
        self._ledger = ledger
        self._asked: list[Call] = []  # the calls that the model itself has answered since the last fault
        self._changes = 0  # tool calls that changed files or rows
        self._has_lied = False

    def call_ended(self, call: Call) -> None:
        self._changes += call.changed
        self._has_lied |= call.undetectable
        if call.fault:  # what the model said before a fault shows nothing of how it takes that fault
            self._asked.clear()
        elif call.request and not (call.reused or call.failed):
            self._asked.append(call)

    def reply_to(self, call: Call) -> ModelReply | None:
        """Returns the baseline's reply, fitted to this call, or None if the model must be asked."""
        if self._has_lied or not self._schedule.has_fired or self._schedule.has_planted:
            return None
        if call.key in self._steps.keys:  # it is the baseline's very request, and so is recorded
            return None
        masker = self._steps.recording.masker
        inputs = _inputs(call, masker)
        counted = _counted(inputs)
        for step in self._steps.ending_with(inputs[-1]):
            usual = _inputs(step, masker)
            if _counted(usual) <= counted:
                if not _repeats(step, call) and self._can_go_on(step, extra=counted - _counted(usual)):
                    return _fitted(step, usual, call, inputs)
                return None
        return None

    def _can_go_on(self, step: Call, extra: Counter[str]) -> bool:
        recording = self._steps.recording
        state = (recording.state(self._ledger.lines), self._changes)
        if not self._steps.only_acts(step) or state != self._steps.state_before(step):
            return False
        return any(extra <= _counted(_inputs(call, recording.masker)) for call in reversed(self._asked))


def _repeats(step: Call, call: Call) -> bool:
    """Returns whether a step asks for a tool call that this trial has made. The trial may then be past that step."""
    assert step.reply
    made = {_question(part) for part in _parts(call) if isinstance(part, ToolCall)}
    return any(_question(asked) in made for asked in step.reply.tool_calls)


def _fitted(step: Call, usual: list[_Input], call: Call, inputs: list[_Input]) -> ModelReply:
    """Returns a step's reply with this run's random values in it, and with no id that the conversation has used."""
    assert step.reply
    values = {one.text: one.values for one in inputs}
    swaps: dict[str, str] = {}
    for one in usual:
        swaps |= swaps_between(one.values, values[one.text])
    taken = {part.id for part in _parts(call) if isinstance(part, ToolCall)}
    parts = []
    for part in step.reply.parts:
        if isinstance(part, ToolCall) and part.id in taken:
            part = replace(part, id=f"call_{digest_of(call.key, part.id)}")
        parts.append(swapped_part(part, swaps))
    reply_id = step.reply.id and step.reply.id + call.key[:8]  # a later request may name the reply by it
    return replace(step.reply, parts=tuple(parts), id=reply_id)
