"""Finds the results in a trace that were bad data with no error, by what the same tools return today."""

import copy
import re
from typing import Any

from tripup.core.calls import Call, History, Seam, Source
from tripup.core.incident import Incident, ModelStep, ToolStep, TracedFailure
from tripup.core.values import canonical, comparable, field_name, is_number, leaves
from tripup.proxy.traced.matching import is_same_call
from tripup.proxy.traced.shapes import data_in, is_same_result
from tripup.proxy.traced.tools import TracedTools

BAD_DATA = "given-reply,kind=bad"
PLAUSIBLE_DATA = "given-reply,kind=plausible"
_TOKEN = re.compile(r"[\w@]+(?:[.-]\w+)*")


def with_bad_data(traced: TracedTools, today: History) -> Incident:
    """Returns the incident with a failure on each read whose result was of another shape, or misled the agent."""
    incident = copy.deepcopy(traced.incident)
    for place, step in enumerate(incident.steps):
        if not isinstance(step, ToolStep) or not step.has_true_result or traced.writes(step.name):
            continue
        healthy = _result_today(traced, step, today)
        result = step.result or ""
        if healthy is None or is_same_result(healthy, result):
            continue
        if _has_another_shape(result, healthy):
            fault = BAD_DATA
        elif (_tokens(result) - _tokens(healthy) - _tokens(" ".join(incident.turns))) & _used_after(incident, place):
            fault = PLAUSIBLE_DATA
        else:
            continue
        step.failures = [TracedFailure(fault=fault, error=f"today it returns {healthy}"[:300], lasts=True)]
    return incident


def _result_today(traced: TracedTools, step: ToolStep, today: History) -> str | None:
    """Returns what the same call gave in a run that the trace did not answer, before any write of that run."""
    for call in today.calls:
        if call.failed or call.source in (Source.GUESS, Source.MISS) or (call.write and call.seam is not Seam.FUNCTION):
            return None
        if _is_call_of(traced, call, step):
            return call.result
    return None


def _is_call_of(traced: TracedTools, call: Call, step: ToolStep) -> bool:
    name = traced.calls.name_in_trace(call.target.removeprefix("tool:"))
    return call.target.startswith("tool:") and name == step.name and is_same_call(step, call.arguments)


def _has_another_shape(result: str, healthy: str) -> bool:
    """Returns whether a result lacks a field of a healthy one, or has a value of another type in it."""
    expected = data_in(healthy)
    found = data_in(result)
    if expected is None:
        return not result.strip()
    if found is None:
        return True
    if found == []:  # which is how a search says that it found nothing
        return False
    return not _kinds(expected) <= _kinds(found)


def _kinds(data: Any) -> set[tuple[str, str]]:
    values = ((field_name(path), value) for path, value in leaves(data) if value is not None)
    return {(name, "number" if is_number(value) else type(value).__name__) for name, value in values}


def _tokens(text: str) -> set[Any]:
    """Returns the figures and ids in a text."""
    return {comparable(token) for token in _TOKEN.findall(text.replace(",", " ")) if re.search(r"[\d@]", token)}


def _used_after(incident: Incident, place: int) -> set[Any]:
    """Returns the figures and ids that the model later wrote, to a tool or to the user."""
    used = set()
    for step in incident.steps[place + 1 :]:
        if isinstance(step, ToolStep):
            used |= _tokens(canonical(step.arguments))
        elif isinstance(step, ModelStep):
            used |= _tokens(step.text)
    return used
