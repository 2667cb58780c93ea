"""Answers in the model's place with what the model did in a trace."""

from tripup.config.scripted import Scripted
from tripup.core.incident import Incident, ModelStep, ToolStep
from tripup.core.neutral import ModelRequest, RawResponse, ToolCall, ToolResult
from tripup.core.values import json_or_text
from tripup.proxy.exchange import Exchange
from tripup.proxy.scripted.plans import PlannedCall, PlannedReply, RecordedPlan
from tripup.proxy.scripted.reading import failure_signs
from tripup.proxy.scripted.stand_in import StandIn
from tripup.proxy.traced.matching import is_same_call


class _TracedPlan(RecordedPlan):
    """A plan that goes on after a failure, where the model in the trace did."""

    def flaw(self, planned: PlannedCall, result: str) -> str:
        return "" if planned.baseline_result is None else super().flaw(planned, result)


class TraceStandIn(StandIn):
    """Makes the trace's calls and gives its answer. It repeats a call that failed only if that fails today too."""

    def __init__(self, incident: Incident, settings: Scripted) -> None:
        super().__init__([], settings)
        self._incident = incident
        self.end_baseline()

    def __call__(self, exchange: Exchange) -> RawResponse:
        assert exchange.call.request
        self._plans = [_TracedPlan(self._replies(exchange.call.request))]
        return super().__call__(exchange)

    def _replies(self, request: ModelRequest) -> list[PlannedReply]:
        replies = []
        planned: list[ToolStep] = []
        for step in self._incident.steps:
            if not isinstance(step, ModelStep):
                continue
            asked = self._incident.tools_asked_in(step)
            needed = [tool for tool in asked if not _is_needless_retry(tool, planned, request)]
            planned += needed
            calls = [PlannedCall(tool.name, tool.arguments, _expected(tool, request)) for tool in needed]
            if calls or (step.text and not asked):
                replies.append(PlannedReply(calls, step.text))
        return replies or [PlannedReply([], "Done.")]


def _results_today(step: ToolStep, request: ModelRequest) -> list[ToolResult]:
    parts = [part for message in request.messages for part in message.parts]
    calls = (part for part in parts if isinstance(part, ToolCall) and part.name == step.name)
    ids = {call.id for call in calls if is_same_call(step, json_or_text(call.arguments))}
    return [part for part in parts if isinstance(part, ToolResult) and part.call_id in ids]


def _has_failed(result: ToolResult) -> bool:
    return result.is_error or bool(failure_signs(result.content))


def _expected(step: ToolStep, request: ModelRequest) -> str | None:
    """Returns the result from which the plan goes on. Where the trace's was a failure, any failure will do."""
    if step.has_true_result:
        return step.result
    return next((result.content for result in _results_today(step, request) if _has_failed(result)), None)


def _is_needless_retry(step: ToolStep, earlier: list[ToolStep], request: ModelRequest) -> bool:
    attempts = [other for other in earlier if other.name == step.name and is_same_call(other, step.arguments)]
    if not attempts or attempts[-1].has_true_result:
        return False
    results = _results_today(step, request)
    return len(results) >= len(attempts) and not _has_failed(results[len(attempts) - 1])
