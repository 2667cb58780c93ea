"""How far a conversation has come along its plan, worked out from the request alone."""

from collections import Counter
from collections.abc import Sequence

from tripup.core.neutral import Message, ToolCall, ToolResult
from tripup.core.text import clip
from tripup.core.values import json_or_text, leaves
from tripup.proxy.scripted.plans import ConversationPlan, PlannedCall, PlannedReply, Results
from tripup.proxy.scripted.reading import failure_signs, tokens

_LEAST_KEPT = 0.9  # the share of a reply's words that must come back for it to count as taken
_LONGEST_QUOTE = 200  # characters of a result


class Progress:
    """The place that a conversation has reached in its plan, and the results and failures of its calls so far."""

    def __init__(self, plan: ConversationPlan, messages: Sequence[Message], prompt: str) -> None:
        self.plan = plan
        self.prompt = prompt
        self.results: Results = {}
        self.failures: Counter[PlannedCall] = Counter()
        self.flaws: dict[PlannedCall, str] = {}
        self.unplanned_calls = 0  # calls that the plan does not hold, as when a fault has renamed one
        self.is_on_track = True  # the latest reply was taken as it was meant
        self._place = 0
        parts = [part for message in messages for part in message.parts]
        self._tool_results = {part.call_id: part for part in parts if isinstance(part, ToolResult)}
        earlier = sum(line.startswith("assistant: ") for line in plan.opening)  # examples, or a saved conversation
        for message in [message for message in messages if message.role == "assistant"][earlier:]:
            self._take(message)

    @property
    def step(self) -> PlannedReply:
        """The next reply to give, or the last again if the agent asks for more."""
        return self.plan.replies[min(self._place, len(self.plan.replies) - 1)]

    @property
    def is_done(self) -> bool:
        return self._place >= len(self.plan.replies)

    @property
    def pending(self) -> list[PlannedCall]:
        """The calls of the current step that have no usable result yet."""
        return [planned for planned in self.step.calls if planned not in self.results]

    def _take(self, message: Message) -> None:
        step = self.step
        calls = [part for part in message.parts if isinstance(part, ToolCall)]
        for call in calls:
            self._take_call(call)
        if step.calls:
            self.is_on_track = not self.pending
        else:
            meant = tokens(self.plan.fill(step.text, step, self.results, self.prompt))
            kept = meant & tokens(message.text)
            self.is_on_track = not calls and len(kept) >= _LEAST_KEPT * len(meant)
        if self.is_on_track:
            self._place += 1

    def _take_call(self, call: ToolCall) -> None:
        sent = set(leaves(json_or_text(call.arguments)))
        alike = [planned for planned in self.pending if planned.name == call.name]
        if not alike:
            self.unplanned_calls += 1
            return
        planned = max(alike, key=lambda planned: len(sent & set(leaves(planned.arguments))))
        result = self._tool_results.get(call.id)
        if result is None:
            self._fail(planned, "it had no result")
            return
        flaw = self._flaw_in(planned, result)
        if flaw:
            self._fail(planned, f"{flaw}: {clip(result.content, _LONGEST_QUOTE)}")
        else:
            self.results[planned] = result.content

    def _flaw_in(self, planned: PlannedCall, result: ToolResult) -> str:
        expected = planned.baseline_result
        failed_in_baseline = expected and failure_signs(expected)
        if result.is_error and not failed_in_baseline and result.content != expected:
            return "it is an error"
        return self.plan.flaw(planned, result.content)

    def _fail(self, planned: PlannedCall, flaw: str) -> None:
        self.failures[planned] += 1
        self.flaws[planned] = flaw
