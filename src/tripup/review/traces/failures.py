"""Lists the failures of models and tools that a trace shows, each with the fault that is most like it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from tripup.core.calls import Call
from tripup.core.neutral import Problem
from tripup.core.targets import without_ids
from tripup.protocols.problems import classify
from tripup.review.traces.conversion import ConvertedTrace, to_history
from tripup.review.traces.error_texts import Breakdown, breakdown_in, leaves_fate_unknown, status_in
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.trace import ToolRun, Trace, TracedRequest

_GATEWAY_STATUSES = (502, 504, 520)
_MODEL_FAULTS = {
    Problem.RATE_LIMIT: "rate-limit",
    Problem.QUOTA: "quota",
    Problem.OVERLOADED: "overloaded",
    Problem.AUTH: "auth",
    Problem.MODEL_GONE: "model-gone",
    Problem.CONTEXT_OVERFLOW: "context-overflow",
}
_MOST_QUOTED = 300  # characters of an error that a `tool-error` repeats

NearestFault = tuple[str, dict[str, Any]]  # its name and options


@dataclass(frozen=True)
class DependencyFailure:
    """One failed call to a model or a tool."""

    kind: Literal["model", "tool"]
    tool: str  # "" for a model
    number: int  # which call of that tool, or which model call with the failed ones counted, from 1
    step: int  # in `to_history`'s history. A model call that failed has none, so this is the step that came next
    status: int | None
    error: str
    fate_unknown: bool  # it is a write that may have committed
    fault: str
    options: dict[str, Any] = field(default_factory=dict)  # the fault's
    request: TracedRequest | None = None  # the one that failed, where the tool's HTTP calls have spans

    @property
    def target(self) -> str:
        """The target at which to aim its fault."""
        if self.request:
            return without_ids(f"http:{self.request.method} {self.request.path}")
        return f"tool:{self.tool}" if self.kind == "tool" else "model"


def failures_in(trace: Trace, kinds: ToolKinds | None = None) -> list[DependencyFailure]:
    """Returns each failure of a model or a tool that a trace shows, in order. `kinds` says which tools write."""
    return failures_of(trace, to_history(trace, kinds or ToolKinds()))


def failures_of(trace: Trace, converted: ConvertedTrace) -> list[DependencyFailure]:
    """Returns what `failures_in` does, for a trace that has been converted already."""
    failures = list(_model_failures(trace, converted))
    numbers: Counter[str] = Counter()
    for call in converted.history.tool_calls:
        numbers[call.target] += 1
        failures += _tool_failures(call, numbers[call.target], converted.tool_runs.get(call.step, ToolRun()))
    return sorted(failures, key=lambda failure: failure.step)


def _model_failures(trace: Trace, converted: ConvertedTrace) -> Iterator[DependencyFailure]:
    history = converted.history
    replies = [index for index, message in trace.messages if message.role == "assistant"]
    steps = [call.step for call in history.model_calls]
    for earlier, failed in enumerate(trace.model_errors):
        done = set(replies[: failed.replies_before])
        answered = sum(converted.places[step] in done for step in steps)
        step = steps[answered] if answered < len(steps) else len(history.calls) + 1
        status = failed.status or status_in(failed.error)
        fault = _nearest_model_fault(status, failed.error)
        yield DependencyFailure("model", "", answered + earlier + 1, step, status, failed.error, False, *fault)
    if trace.cut and steps:
        number = len(steps) + len(trace.model_errors)
        yield DependencyFailure("model", "", number, steps[-1], None, "cut at the token limit", False, "max-tokens")


def _tool_failures(call: Call, number: int, run: ToolRun) -> Iterator[DependencyFailure]:
    """Yields a failure for each of a call's requests that failed, or else one for the call itself if it did."""
    shown = (call.result or "") if call.failed else ""
    errors: list[tuple[str, TracedRequest | None]] = [
        (request.error or run.error or shown, request) for request in run.requests if request.error is not None
    ]
    if not errors and (call.failed or run.error is not None):
        errors = [(run.error or shown, None)]
    for error, request in errors:
        status = request.status if request and request.status else status_in(error)
        writes = call.write and (request is None or request.writes)
        unknown = writes and leaves_fate_unknown(status, error)
        fault, options = _nearest_tool_fault(status, error, unknown)
        tool = call.target.removeprefix("tool:")
        yield DependencyFailure("tool", tool, number, call.step, status, error, unknown, fault, options, request)


def _nearest_model_fault(status: int | None, error: str) -> NearestFault:
    breakdown = None if status else breakdown_in(error)
    if breakdown:
        return "timeout" if breakdown is Breakdown.TIMEOUT else "reset", {}
    problem = classify(status or 0, error)
    if problem in _MODEL_FAULTS:
        return _MODEL_FAULTS[problem], {}
    return _server_fault(status)


def _nearest_tool_fault(status: int | None, error: str, fate_unknown: bool) -> NearestFault:
    if status and fate_unknown:
        return "error-after-commit", {"status": 504 if status in (504, 524) else 502}
    if status and status >= 500:
        return _server_fault(status)
    breakdown = None if status else breakdown_in(error)
    if breakdown is Breakdown.TIMEOUT or status == 408:
        return "timeout", {}
    if breakdown:
        return "lost-reply" if fate_unknown else "reset", {}
    problem = classify(status or 0, error)
    if problem is Problem.RATE_LIMIT or status == 429:
        return "rate-limit", {}
    if problem is Problem.AUTH:
        return "auth", {}
    return "tool-error", {"message": error.removeprefix("Error: ")[:_MOST_QUOTED] or "The operation failed."}


def _server_fault(status: int | None) -> NearestFault:
    if status in _GATEWAY_STATUSES:
        return "gateway-error", {"status": status}
    if status and status > 500:
        return "server-error", {"status": status}
    return "server-error", {}
