"""Holds what a tool told the model against the trace's result, which shows whether its reply was the right one."""

from dataclasses import dataclass

from tripup.core.calls import Call, Source
from tripup.core.targets import target_name
from tripup.proxy.traced import shapes
from tripup.proxy.traced.shapes import Way
from tripup.proxy.traced.tools import TracedTools


@dataclass
class Served:
    """A request that was answered for a step of the trace, until its tool's result shows whether that fitted."""

    call: Call
    tool: str
    result: str  # the step's, with this call's values
    way: Way


def checked_result(traced: TracedTools, served: Served, tool: Call, may_learn: bool) -> str | None:
    """Compares a tool's result with the trace's, and returns the trace's if the model is to get that."""
    call = served.call
    ours = tool.result or ""
    shape = traced.shapes[served.tool]
    if served.way is Way.SERVICE:
        return _after_service(traced, served, ours)
    if not served.result:  # the trace has none, and so all that can be learnt is what keeps the tool from failing
        if may_learn and shapes.shows_wrong_shape(ours):
            traced.teach(served.tool, ours)
        return None
    is_same = shapes.is_same_result(ours, served.result)
    if is_same or (not tool.failed and shapes.differs_only_in_made_up(ours, served.result)):
        shape.is_confirmed = True
        call.source = Source.TRACE
        call.note = ""
        return None if is_same else served.result
    if served.way is Way.AS_IS:
        if may_learn and not shape.is_settled and shape.learn_wrapping(ours, served.result):
            traced.lessons += 1
        elif not may_learn or shape.is_settled or shape.is_confirmed or _has_understood(served, tool):
            return None
    if may_learn and not shape.wrapped_in:
        traced.teach(served.tool, ours)
    call.source = Source.GUESS
    call.note = f"no reply to {target_name(call.target)} was found from which {served.tool} gives the trace's result"
    return None


def _after_service(traced: TracedTools, served: Served, ours: str) -> str | None:
    call = served.call
    if not call.failed and shapes.holds_reply(ours, call.result or ""):
        # It passes its reply on. So the trace's result was a reply, of which today's tool makes something else.
        shape = traced.shapes[served.tool]
        shape.way = Way.AS_IS
        shape.fields = []
        shape.is_settled = True
        traced.lessons += 1
        return None
    if call.failed:  # the model gets the trace's result, and so the service was not needed
        call.source = Source.TRACE
    return served.result


def _has_understood(served: Served, tool: Call) -> bool:
    """Returns whether a tool has read the trace's data, though it now words its result otherwise or rejects it."""
    ours = tool.result or ""
    if shapes.data_in(served.result) is None or shapes.shows_wrong_shape(ours):
        return False
    if tool.failed:
        return True
    return not shapes.adds_unknowns(ours, served.result) and (
        served.call.write or shapes.keeps_values(ours, served.result)
    )
