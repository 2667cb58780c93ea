"""A trial as an OpenTelemetry trace, by the GenAI conventions, in OTLP's JSON form. It holds no message text."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from tripup.core import words
from tripup.core.calls import Call, History, Seam
from tripup.core.targets import general
from tripup.core.text import printable
from tripup.core.verdicts import Trial
from tripup.store.catalog.store import Run

Span = dict[str, Any]
_INTERNAL, _CLIENT = 1, 3
_ERROR = 2
_PROVIDERS = {"gemini": "gcp.gemini", "bedrock": "aws.bedrock", "azure": "azure.ai.openai"}  # the rest match


def trace(run: Run, agent: str, trial: Trial, history: History | None) -> Iterator[Span]:
    """Times are the agent's own, counted from the start of the run. The same trial always gets the same ids."""
    trace_id = _id(16, run.id, trial.id, trial.model, trial.repeat)
    origin = datetime.fromisoformat(run.started).timestamp()
    calls = [call for call in history.calls if call.seam not in (Seam.PROCESS, Seam.HANDOFF)] if history else []

    def span(step: int, parent: int | None, name: str, kind: int, times: tuple[float, float], about: Span) -> Span:
        return {
            "traceId": trace_id,
            "spanId": _id(8, trace_id, step),
            "parentSpanId": "" if parent is None else _id(8, trace_id, parent),
            "name": printable(name.strip()),
            "kind": kind,
            "startTimeUnixNano": str(round((origin + times[0]) * 1e9)),
            "endTimeUnixNano": str(round((origin + max(times)) * 1e9)),
            "attributes": attributes(about),
            "status": {"code": _ERROR} if about.get("error.type") else {},
        }

    about: Span = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": agent,
        "gen_ai.provider.name": next((_provider(call) for call in calls if call.request), None),
        "error.type": trial.outcome.value if trial.passed is False else None,
        "tripup.run": run.id,
        "tripup.trial.id": trial.id,
        "tripup.outcome": trial.outcome.value,
        "tripup.judge": trial.review.by if trial.review and trial.review.by_model else None,
        "tripup.failure_mode": trial.diagnosis.mode if trial.diagnosis else None,
        "tripup.faults": [fault.name for fault in trial.faults],
        "tripup.findings": [finding.check for finding in trial.findings],
    }
    ended = max([trial.cost.duration, history.duration if history else 0.0, *(call.ended for call in calls)])
    yield span(0, None, f"invoke_agent {agent}", _INTERNAL, (0.0, ended), about)
    parents = {step: call.step for call in calls for step in call.carried_by}
    for call in calls:
        name, about = _of_model(call) if call.seam is Seam.MODEL else _of_tool(call)
        status = str(call.status) if (call.status or 0) >= 400 else ""
        about |= {
            "error.type": (status or call.fault or "_OTHER") if call.failed else None,
            "server.address": urlsplit(call.origin).hostname,
            "tripup.step": call.step,
            "tripup.fault": call.fault,
            "tripup.source": call.source.value,
        }
        kind = _CLIENT if call.seam is Seam.MODEL else _INTERNAL
        yield span(call.step, parents.get(call.step, 0), name, kind, (call.started, call.ended), about)


def attributes(values: Span) -> list[Span]:
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value not in (None, "", [])]


def _of_model(call: Call) -> tuple[str, Span]:
    model = call.request.model if call.request else ""
    about: Span = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _provider(call),
        "gen_ai.request.model": model,
    }
    if reply := call.reply:
        about |= {
            "gen_ai.response.id": reply.id,
            "gen_ai.response.model": reply.model,
            "gen_ai.response.finish_reasons": [reply.stop.value] if reply.stop else None,
            "gen_ai.usage.input_tokens": reply.usage.input,
            "gen_ai.usage.output_tokens": reply.usage.output,
        }
    return f"chat {model}", about


def _of_tool(call: Call) -> tuple[str, Span]:
    tool = words.target_name(general(call.target))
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
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": printable(value)}


def _id(size: int, *parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=size).hexdigest()
