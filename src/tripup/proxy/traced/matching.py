"""Ties the calls of today's run to the tool calls of a trace.

A trace names what the model asked for, such as `cancel_order`. tripup sees what the tool's code sends, such as
`POST /orders/7/cancel`. The session notes which tool was at work when each request was sent, and that is the link.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tripup.core.calls import Call, Seam
from tripup.core.incident import Incident, ToolStep
from tripup.core.naming import name_words
from tripup.core.targets import target_name
from tripup.core.values import comparable, is_free_text, json_or_text, leaves, significant_values

_LEAST_SHARED_WORDS = 1 / 3  # of two queries that ask for the same thing


class ToolUse(NamedTuple):
    """A call of a tool as the model asked for it in today's run, under the name that the trace gives the tool."""

    name: str
    arguments: Any


def _words(value: Any) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", str(value).lower())}


def _is_near(ours: Any, theirs: Any) -> bool:
    """Returns whether two values name the same thing, as 7 and "#7" do, or "laptop" and "new laptops"."""
    if ours == theirs:
        return True
    if isinstance(ours, float) and isinstance(theirs, float):
        return False
    first, second = (_words(f"{value:.15g}" if isinstance(value, float) else value) for value in (ours, theirs))
    has_other_number = any(any(map(str.isdigit, word)) for word in first ^ second)
    return bool(first and second) and (first <= second or second <= first) and not has_other_number


def _prose(arguments: Any) -> set[str]:
    return _words(" ".join(value for path, value in leaves(arguments) if is_free_text(path, value)))


def distance(step: ToolStep, arguments: Any) -> tuple[int, float]:
    """Returns how many values of a call contradict a step's, and then how much else differs."""
    ours = significant_values(arguments)
    theirs = significant_values(step.arguments)
    shared = ours.keys() & theirs.keys()
    conflicts = sum(not _is_near(ours[path], theirs[path]) for path in shared)
    if ours and theirs and not shared:  # a parameter may have been renamed
        conflicts = int(not any(_is_near(one, other) for one in ours.values() for other in theirs.values()))

    our_prose = _prose(arguments)
    their_prose = _prose(step.arguments)
    likeness = 1.0
    if our_prose or their_prose:
        our_prose |= _words(" ".join(str(ours[path]) for path in ours.keys() - shared))
        their_prose |= _words(" ".join(str(theirs[path]) for path in theirs.keys() - shared))
        likeness = len(our_prose & their_prose) / len(our_prose | their_prose)
    if not step.write and our_prose and their_prose and likeness < _LEAST_SHARED_WORDS:
        conflicts += 1  # a write's prose is a note, but a read's is its query
    return conflicts, len(ours.keys() ^ theirs.keys()) + sum(ours[path] != theirs[path] for path in shared) - likeness


def is_same_call(step: ToolStep, arguments: Any) -> bool:
    """Returns whether a call with these arguments asks for what the step did, if in other words."""
    return distance(step, arguments)[0] == 0


class TracedCalls:
    """The tool calls of an incident, in groups that each hold the attempts at one thing."""

    def __init__(self, incident: Incident) -> None:
        self.steps = incident.tool_steps
        self.groups: list[list[ToolStep]] = []
        for step in self.steps:
            alike = (group for group in self.groups_of(step.name) if is_same_call(group[0], step.arguments))
            group = next(alike, None)
            if group is None:
                self.groups.append([step])
            else:
                group.append(step)

    def groups_of(self, name: str) -> list[list[ToolStep]]:
        """Returns the groups of one tool."""
        return [group for group in self.groups if group[0].name == name]

    def group_of(self, use: ToolUse) -> list[ToolStep]:
        """Returns the attempts at what a call asks for. It is empty if the trace has none."""
        groups = self.groups_of(use.name)
        nearest = min(groups, key=lambda group: min(distance(step, use.arguments) for step in group), default=[])
        return nearest if any(is_same_call(step, use.arguments) for step in nearest) else []

    def group_to_fail(self, use: ToolUse) -> list[ToolStep]:
        """Returns the attempts whose failures a call is to meet. If the tool did one thing, any call is."""
        groups = self.groups_of(use.name)
        return groups[0] if len(groups) == 1 else self.group_of(use)

    def before(self, step: ToolStep) -> list[ToolStep]:
        """Returns the tool calls that came before a step."""
        return self.steps[: next(place for place, other in enumerate(self.steps) if other is step)]

    def use_behind(self, call: Call, earlier: Sequence[Call]) -> ToolUse | None:
        """Returns the tool call that a call is, or is a part of. `earlier` holds the run's calls to the model."""
        own = self.name_in_trace(target_name(call.target)) if call.target.startswith("tool:") else ""
        if own and (call.seam is Seam.FUNCTION or not self.name_in_trace(call.tool) or own == call.tool):
            return ToolUse(own, call.arguments)
        if call.seam is Seam.FUNCTION:
            return ToolUse(target_name(call.target), call.arguments)
        for model_call in reversed(earlier) if call.tool else ():
            for asked in model_call.reply.tool_calls if model_call.reply else ():
                if asked.name == call.tool and call.call_id in ("", asked.id):
                    return ToolUse(self.name_in_trace(asked.name) or asked.name, json_or_text(asked.arguments or "{}"))
        return self._use_by_values(call)

    def name_in_trace(self, name: str) -> str:
        """Returns what the trace calls a tool, or "". A client may put its MCP server's name in front."""
        names = [group[0].name for group in self.groups]
        if name in names or not name:
            return name
        return next((other for other in names if re.search(rf"[_.:/-]{re.escape(name)}$", other)), "")

    def _use_by_values(self, call: Call) -> ToolUse | None:
        """Finds the tool of a request that no reply of the model asked for, as in a fixed workflow."""
        if call.seam is not Seam.HTTP or call.aside:
            return None
        sent = {comparable(value) for _, value in leaves([call.arguments, call.target.split("/")[1:]])}
        path_words = _words(call.target.partition(" ")[2])
        fitting = []
        for step in self.steps:
            values = set(significant_values(step.arguments).values())
            shared_words = len(path_words & _words(" ".join(name_words(step.name))))
            if step.write == call.write and values <= sent and (values or shared_words):
                fitting.append((shared_words, len(values), step))
        if not fitting:
            return None
        *_, step = max(fitting, key=lambda found: found[:2])
        return ToolUse(step.name, step.arguments)
