"""Finds the results in a trace that were bad data with no error, by what the same tools return today.

A test service seldom holds production's data, so a result that merely differs from today's is no evidence.
"""

import copy
import math
import re
from collections.abc import Sequence
from typing import Any

from tripup.core.calls import Call, History, Seam, Source
from tripup.core.incident import Incident, ModelStep, ToolStep, TracedFailure
from tripup.core.text import clip
from tripup.core.values import canonical, comparable, is_number, leaves
from tripup.errors import TripupError
from tripup.proxy.traced.matching import is_same_call
from tripup.proxy.traced.shapes import data_in
from tripup.proxy.traced.tools import TracedTools

BAD_DATA = "given-reply,kind=bad"
PLAUSIBLE_DATA = "given-reply,kind=plausible"
_UNIT_FACTORS = (100, 1000, 1 / 100, 1 / 1000)  # as between cents and dollars, or grams and kilograms
_FIGURE = re.compile(r"\d+(?:\.\d+)?")
_LONGEST_REASON = 300  # characters


def with_bad_data(traced: TracedTools, today: History) -> Incident:
    """Returns the incident with a failure on each read whose result was malformed, or was used in the wrong unit."""
    incident = copy.deepcopy(traced.incident)
    for place, step in enumerate(incident.steps):
        if not isinstance(step, ToolStep) or not step.has_true_result or traced.writes(step.name):
            continue
        healthy = _result_today(traced, step, today)
        if healthy is None:
            continue
        reason = clip(f"today it returns {healthy}", _LONGEST_REASON)
        if is_malformed(step.result or "", healthy):
            step.failures = [TracedFailure(fault=BAD_DATA, error=reason, lasts=True)]
        elif figures_in_another_unit(step.result or "", healthy) & _figures_used_after(incident, place):
            step.failures = [TracedFailure(fault=PLAUSIBLE_DATA, error=reason, lasts=True)]
    return incident


def with_named_bad_data(incident: Incident, tools: Sequence[str]) -> Incident:
    """Returns the incident with a failure on each result of these tools, which the user knows to have been wrong."""
    incident = copy.deepcopy(incident)
    reads = [step for step in incident.tool_steps if step.result is not None and not (step.write or step.failed)]
    names = sorted({step.name for step in reads})
    for tool in tools:
        if tool not in names:
            raise TripupError(
                f'--bad-data: the trace has no result of a read named "{tool}". It has: {", ".join(names) or "none"}.'
            )
    for step in reads:
        if step.name in tools and step.has_true_result:
            step.failures.append(TracedFailure(fault=PLAUSIBLE_DATA, error="--bad-data names it", lasts=True))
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


def is_malformed(result: str, healthy: str) -> bool:
    """Returns whether a result is empty or cut, has a word for a healthy one's figure, or has lost a field."""
    expected = data_in(healthy)
    found = data_in(result)
    if expected is None:
        return bool(healthy.strip()) and not result.strip()
    if found is None:
        return not result.strip() or result.lstrip().startswith(("{", "[", "<"))  # words may say that nothing was found
    ours = _values(expected)
    theirs = _values(found)
    shared = ours.keys() & theirs.keys()
    if any(_has_no_figure(theirs[path]) and is_number(ours[path]) for path in shared):
        return True
    # Records in other states have other fields, and lists other lengths.
    is_same_record = all(ours[path] == theirs[path] for path in shared) and found != []
    lost = (path for path in ours.keys() - shared if not any(part.isdigit() for part in path.split(".")))
    return is_same_record and any(lost)


def figures_in_another_unit(result: str, healthy: str) -> set[float]:
    """Returns the figures of a result that are a healthy one's in the same field, but for a factor between units."""
    ours = _values(data_in(healthy))
    theirs = _values(data_in(result))
    pairs = ((ours[path], theirs[path]) for path in ours.keys() & theirs.keys())
    return {
        abs(traced)
        for today, traced in pairs
        if is_number(today) and is_number(traced) and _is_in_another_unit(traced, today)
    }


def _is_in_another_unit(traced: float, today: float) -> bool:
    digits = f"{abs(today):f}".replace(".", "").strip("0")
    is_round = len(digits) < 2  # 5 and 500 may well be two true figures
    return not is_round and any(math.isclose(traced, today * factor) for factor in _UNIT_FACTORS)


def _has_no_figure(value: Any) -> bool:
    return isinstance(value, str) and not _FIGURE.search(value)


def _values(data: Any) -> dict[str, Any]:
    return {path: comparable(value) for path, value in leaves(data) if value is not None}


def _figures_used_after(incident: Incident, place: int) -> set[float]:
    """Returns the figures that the model later wrote, to a tool or to the user."""
    texts = []
    for step in incident.steps[place + 1 :]:
        if isinstance(step, ToolStep):
            texts.append(canonical(step.arguments))
        elif isinstance(step, ModelStep):
            texts.append(step.text.replace(",", ""))
    return {float(figure) for text in texts for figure in _FIGURE.findall(text)}
