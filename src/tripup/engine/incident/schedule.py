"""The schedule of an incident's trial, which gives each call the failure that its twin in the trace met."""

from collections import deque
from dataclasses import dataclass

from msgspec.structs import replace

from tripup.core.calls import Call, History, Seam
from tripup.core.incident import IncidentStep, ModelStep, ToolStep, TracedFailure
from tripup.engine.incident import aiming
from tripup.faults.plan.dynamic_schedule import DynamicSchedule
from tripup.faults.plan.spec import FaultSpec
from tripup.proxy.traced.tools import TracedTools


@dataclass
class _Attempt:
    """One attempt in the trace, or several in a row that failed alike."""

    step: IncidentStep
    failure: TracedFailure | None  # None: it worked
    times: int = 1
    lasts: bool = False
    after: tuple[int, int] = (0, 0)  # of a model call: the tool calls and the answers that came before it


class IncidentSchedule(DynamicSchedule):
    """Aims the failures of a trace as the calls arrive, since only then is it known which tool makes each."""

    def __init__(self, traced: TracedTools, baseline: History, seed: int, model_attempts: int = 1) -> None:
        """Each failed model call in the trace stands for `model_attempts` requests."""
        super().__init__(baseline, seed)
        self._traced = traced
        self._model_attempts = model_attempts
        self._model = _model_attempts(traced.incident.steps)
        self._tools = {id(group): _tool_attempts(group) for group in traced.calls.groups}
        self._chosen: list[_Attempt] = []  # one for each armed fault

    @property
    def seams(self) -> frozenset[Seam]:
        failures = (failure for step in self._traced.calls.steps for failure in step.failures)
        return frozenset({Seam.MAIL}.union(*map(aiming.seams_of, failures)))

    @property
    def met(self) -> list[IncidentStep]:
        """The steps of the trace at which a failure began that this run has met too."""
        return [attempt.step for attempt, armed in zip(self._chosen, self._armed, strict=True) if armed.record.fired]

    def may_choose(self, call: Call) -> bool:
        if call.seam is not Seam.FUNCTION:
            return True
        asked_at = max((other.step for other in self._arrived if other.request), default=0)
        return not any(
            other.fault and other.call_id == call.call_id for other in self._arrived if other.step >= asked_at
        )

    def choose(self, call: Call) -> FaultSpec | None:
        if call.aside:
            return None
        if call.request:
            return self._for_model(call)
        if call.is_tool or call.is_local:
            return self._for_tool(call)
        return None

    def _for_model(self, call: Call) -> FaultSpec | None:
        replies = [other.reply for other in self._arrived[:-1] if other.reply and not other.failed]
        tool_calls = sum(len(reply.tool_calls) for reply in replies)
        answers = sum(not reply.tool_calls for reply in replies)
        if not self._model or tool_calls < self._model[0].after[0] or answers < self._model[0].after[1]:
            return None
        attempt = self._model.popleft()
        assert attempt.failure
        self._chosen.append(attempt)
        spec = aiming.model_fault(attempt.failure, call)
        times = attempt.times if spec.fault.reaches else attempt.times * self._model_attempts
        return replace(spec, times=None if attempt.lasts else times)

    def _for_tool(self, call: Call) -> FaultSpec | None:
        calls = self._traced.calls
        use = calls.use_behind(call, [other for other in self._arrived if other.request])
        attempts = self._tools.get(id(calls.group_to_fail(use))) if use else None
        if not attempts:
            return None
        attempt = attempts[0]
        step = attempt.step
        assert isinstance(step, ToolStep)
        if attempt.failure is None:
            if self._stands_for_the_tool(call, step):
                attempts.popleft()
            return None
        spec = aiming.tool_fault(attempt.failure, step, call, self._traced)
        if spec is None:
            return None
        self._chosen.append(attempt)
        if len(calls.groups_of(step.name)) == 1:
            attempts.popleft()
            return replace(spec, times=None if attempt.lasts else attempt.times)
        # The tool's other calls did not fail, so each attempt at this one gets a fault of its own.
        attempt.times -= 1
        if attempt.times < 1 and not attempt.lasts:
            attempts.popleft()
        return replace(spec, times=1)

    def _stands_for_the_tool(self, call: Call, step: ToolStep) -> bool:
        """Returns whether a call is the one of its tool's that counts as the attempt."""
        if call.seam is Seam.HTTP:
            return aiming.is_its_request(None, step, call, self._traced)
        return not (call.is_local or call.carried_by)


def _add(attempts: deque[_Attempt], new: _Attempt) -> None:
    """Adds an attempt, or lengthens the last if it failed in the same way."""
    last = attempts[-1] if attempts else None
    if last and last.failure and new.failure and _kind(last) == _kind(new):
        last.times += new.times
        last.lasts = new.lasts
    else:
        attempts.append(new)


def _kind(attempt: _Attempt) -> object:
    failure = attempt.failure
    return failure and (failure.fault, failure.status, failure.request, attempt.after)


def _tool_attempts(group: list[ToolStep]) -> deque[_Attempt]:
    attempts: deque[_Attempt] = deque()
    for step in group:
        for failure in step.failures:
            _add(attempts, _Attempt(step, failure, failure.times, failure.lasts))
        if step.has_true_result:
            attempts.append(_Attempt(step, None))
    return attempts


def _model_attempts(steps: list[IncidentStep]) -> deque[_Attempt]:
    attempts: deque[_Attempt] = deque()
    tool_calls = answers = 0
    for place, step in enumerate(steps):
        if isinstance(step, ToolStep):
            tool_calls += 1
        elif isinstance(step, ModelStep) and step.failure:
            _add(attempts, _Attempt(step, step.failure, step.failure.times, step.failure.lasts, (tool_calls, answers)))
        elif isinstance(step, ModelStep):
            answers += not any(isinstance(later, ToolStep) for later in steps[place + 1 : place + 2])
    return attempts
