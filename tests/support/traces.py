"""Traces made by hand, for the checks."""

import json

from tripup.grading.checks.base import Rules
from tripup.review.traces.grading import grade
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.messages import read_trace


def graded(request, calls, answer):
    """Grades a trace of one turn. Each call is a tool's name, its arguments and its result."""
    messages = [{"role": "user", "content": request}]
    for index, (name, arguments, result) in enumerate(calls):
        call = {"id": f"c{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    messages.append({"role": "assistant", "content": answer})
    return grade(read_trace({"messages": messages}, ""), 0, ToolKinds(), Rules())
