"""Says what a baseline did with the values that it read, in a form that does not change with the model's wording.

Faults are aimed by this, so that a trial's id names one case. A baseline with no `first_prose` comes from a recording
whose faults were aimed by all of its words, and must go on being so for its trials to replay.
"""

from typing import Any

from tripup.core.calls import History
from tripup.core.values import is_free_text, leaves, significant_values

_LONGEST_PROSE = 10_000  # characters


def prose_of(history: History) -> str:
    """Returns what the model worded freely in a run: its answer, and the free text in its writes."""
    writes = (call for call in history.tool_calls if call.write)
    texts = [value for call in writes for path, value in leaves(call.arguments) if is_free_text(path, value)]
    return "\n".join([history.answer, *texts])[:_LONGEST_PROSE]


def steady_values(baseline: History, arguments: Any) -> Any:
    """Returns the values among a call's arguments that are the same in any wording."""
    if baseline.first_prose is None:
        return arguments
    return list(significant_values(arguments).values())


def steady_prose(baseline: History, writes_decide: bool) -> str:
    """Returns the text that shows which values matter. It is empty where the baseline's writes show that."""
    if baseline.first_prose is None:
        return baseline.answer
    if writes_decide:
        return ""
    return baseline.first_prose
