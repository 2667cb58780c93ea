"""Chooses the step of a trace whose result answers a call, given the writes that the run has made so far."""

from collections import Counter

from tripup.core.incident import ToolStep
from tripup.core.reads import may_affect
from tripup.proxy.ledger import Ledger
from tripup.proxy.traced.matching import ToolUse, TracedCalls, distance
from tripup.store.recording.carry import update_echoed_arguments


class StepChooser:
    """How far one run has come through the steps of a trace."""

    def __init__(self, calls: TracedCalls, ledger: Ledger) -> None:
        self.uses: dict[int, ToolUse] = {}  # by the step of this run: the tool call that it is a part of
        self._calls = calls
        self._ledger = ledger
        self._times_used: Counter[int] = Counter()  # by the `id` of a step of the trace

    def write_result(self, use: ToolUse, advance: bool) -> str | None:
        """Returns the result of this write in the trace, or else that of the most similar write."""
        calls = self._calls
        steps = [step for step in calls.group_of(use) if step.has_true_result]
        steps = steps or [step for step in calls.steps if step.name == use.name and step.has_true_result]
        if not steps:
            return None
        step = self._next_of(steps, use, advance)
        return update_echoed_arguments(step.result or "", step.arguments, use.arguments)

    def read_step(self, use: ToolUse, advance: bool) -> ToolStep | None:
        """Returns the step whose result is nearest to the state that this run's writes have left."""
        group = self._calls.group_of(use)
        steps = [step for step in group if step.has_true_result and not self._shows_writes_not_made(step)]
        if not steps:
            return None
        most = max(len(self.writes_shown_in(step)) for step in steps)
        return self._next_of([step for step in steps if len(self.writes_shown_in(step)) == most], use, advance)

    def writes_shown_in(self, step: ToolStep) -> set[int]:
        """Returns the steps of this run's writes that the result of a step of the trace shows already."""
        return {number for _, numbers in self._paired_writes(step) for number in numbers}

    def _next_of(self, steps: list[ToolStep], use: ToolUse, advance: bool) -> ToolStep:
        """Returns the first of the nearest steps that has not been used, as when a job is polled, or else the last."""
        least = min(distance(step, use.arguments) for step in steps)
        nearest = [step for step in steps if distance(step, use.arguments) == least]
        step = next((step for step in nearest if not self._times_used[id(step)]), nearest[-1])
        self._times_used[id(step)] += advance
        return step

    def _paired_writes(self, step: ToolStep) -> list[tuple[ToolStep, set[int]]]:
        """Returns each write that came before a step of the trace, with the steps of this run that made it, if any."""
        made: dict[tuple[str, int], set[int]] = {}  # by tool call
        for _, call in self._ledger.writes:
            made.setdefault((call.call_id, 0 if call.call_id else call.step), set()).add(call.step)
        pairs = []
        for write in self._calls.before(step):
            if write.committed:
                key = next((key for key, steps in made.items() if self._is_attempt_at(write, min(steps))), None)
                pairs.append((write, made.pop(key) if key else set()))
        return pairs

    def _is_attempt_at(self, write: ToolStep, step: int) -> bool:
        use = self.uses.get(step)
        return use is not None and any(other is write for other in self._calls.group_to_fail(use))

    def _shows_writes_not_made(self, step: ToolStep) -> bool:
        read = (f"tool:{step.name}", step.arguments)
        lacking = (write for write, numbers in self._paired_writes(step) if not numbers)
        return any(may_affect((f"tool:{write.name}", write.arguments), read) for write in lacking)
