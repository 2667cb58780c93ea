"""Converts a trial to an OpenTelemetry trace, by the GenAI conventions, in OTLP's JSON form.

The trace holds no message text.
"""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from tripup.core import words
from tripup.core.calls import Call, History, Seam
from tripup.core.targets import without_ids
from tripup.core.text import printable
from tripup.core.verdicts import Trial
from tripup.store.catalog.store import Run

Span = dict[str, Any]
_KIND_INTERNAL = 1
_KIND_CLIENT = 3
_STATUS_ERROR = 2
_TRACE_ID_BYTES = 16
_SPAN_ID_BYTES = 8
_ROOT_STEP = 0  # stands for the span of the whole trial, since calls are numbered from 1
_PROVIDERS = {"gemini": "gcp.gemini", "bedrock": "aws.bedrock", "azure": "azure.ai.openai"}  # the rest match


def trace(run: Run, agent: str, trial: Trial, history: History | None) -> Iterator[Span]:
    """Yields a span for the trial, and one for each of its model and tool calls.

    Times are the agent's own, counted from the start of the run. The same trial always gets the same ids.
    """
    trace_id = _id(_TRACE_ID_BYTES, run.id, trial.id, trial.model, trial.repeat)
    origin = datetime.fromisoformat(run.started).timestamp()
    history = history or History()
    calls = [call for call in history.calls if call.seam not in (Seam.PROCESS, Seam.HANDOFF)]

    def span(step: int, parent: int | None, name: str, kind: int, times: tuple[float, float], values: Span) -> Span:
        return {
            "traceId": trace_id,
            "spanId": _id(_SPAN_ID_BYTES, trace_id, step),
            "parentSpanId": "" if parent is None else _id(_SPAN_ID_BYTES, trace_id, parent),
            "name": printable(name.strip()),
            "kind": kind,
            "startTimeUnixNano": str(round((origin + times[0]) * 1e9)),
            "endTimeUnixNano": str(round((origin + max(times)) * 1e9)),
            "attributes": attributes(values),
            "status": {"code": _STATUS_ERROR} if values.get("error.type") else {},
        }

    ended = max([trial.cost.duration, history.duration, *(call.ended for call in calls)])
    values = _trial_values(run, agent, trial, calls)
    yield span(_ROOT_STEP, None, f"invoke_agent {agent}", _KIND_INTERNAL, (0.0, ended), values)
    parents = {step: call.step for call in calls for step in call.carried_by}
    for call in calls:
        if call.seam is Seam.MODEL:
            name, values = _describe_model_call(call)
            kind = _KIND_CLIENT
        else:
            name, values = _describe_tool_call(call)
            kind = _KIND_INTERNAL
        values |= {
            "error.type": _error_type(call),
            "server.address": urlsplit(call.origin).hostname,
            "tripup.step": call.step,
            "tripup.fault": call.fault,
            "tripup.source": call.source.value,
        }
        yield span(call.step, parents.get(call.step, _ROOT_STEP), name, kind, (call.started, call.ended), values)


def _trial_values(run: Run, agent: str, trial: Trial, calls: list[Call]) -> Span:
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": agent,
        "gen_ai.provider.name": next((_provider(call) for call in calls if call.request), None),
        "error.type": trial.outcome.value if trial.passed is False else None,
        "tripup.run": run.id,
        "tripup.trial.id": trial.id,
        "tripup.outcome": trial.outcome.value,
        "tripup.read_by": trial.read_by,
        "tripup.judge": trial.review.by if trial.review and trial.review.by_model else None,
        "tripup.failure_mode": trial.diagnosis.mode if trial.diagnosis else None,
        "tripup.faults": [fault.name for fault in trial.faults],
        "tripup.findings": [finding.check for finding in trial.findings],
    }


def _error_type(call: Call) -> str | None:
    if not call.failed:
        return None
    if call.status and call.status >= 400:
        return str(call.status)
    return call.fault or "_OTHER"


def attributes(values: Span) -> list[Span]:
    """Returns the values as OTLP's list of attributes, leaving out the empty ones."""
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value not in (None, "", [])]


def _describe_model_call(call: Call) -> tuple[str, Span]:
    """Returns the span's name and the attribute values for a model call."""
    model = call.request.model if call.request else ""
    values: Span = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _provider(call),
        "gen_ai.request.model": model,
    }
    reply = call.reply
    if reply:
        values |= {
            "gen_ai.response.id": reply.id,
            "gen_ai.response.model": reply.model,
            "gen_ai.response.finish_reasons": [reply.stop.value] if reply.stop else None,
            "gen_ai.usage.input_tokens": reply.usage.input,
            "gen_ai.usage.output_tokens": reply.usage.output,
        }
    return f"chat {model}", values


def _describe_tool_call(call: Call) -> tuple[str, Span]:
    """Returns the span's name and the attribute values for a tool call."""
    tool = words.target_name(without_ids(call.target))
    return f"execute_tool {tool}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.id": call.call_id,
        "tripup.write.committed": call.committed if call.write else None,
    }


def _provider(call: Call) -> str:
    name = call.dialect.replace("_", "-").partition("-")[0]
    return _PROVIDERS.get(name, name)


def _value(value: Any) -> Span:
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": printable(value)}


def _id(size: int, *parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=size).hexdigest()
