"""Keeps every fault but `schema-drift` within the output schema that a tool declares.

A client raises on a result that breaks the schema. The real server would never send one, so the agent would be blamed
for tripup's mistake.
"""

from dataclasses import replace

from tripup.core.calls import Call
from tripup.faults.actions import Return
from tripup.faults.structured import conforms, structured_for, structured_with_text

_MAY_BREAK_A_SCHEMA = "schema-drift"


def within_schema(fault: str, call: Call, action: Return) -> Return | None:
    """Returns the action, or None if the tool could not give its result. Its later answers are held to the same."""
    if fault == _MAY_BREAK_A_SCHEMA:
        return action
    if not (action.is_error or can_return(call, action.text)):
        return None
    follow_up = action.follow_up
    if follow_up is None:
        return action

    def checked_follow_up(later: Call) -> str | None:
        text = follow_up(later)
        if text is None or not can_return(later, text):
            return None
        return text

    return replace(action, follow_up=checked_follow_up)


def can_return(call: Call, text: str) -> bool:
    """Returns whether the result still fits the tool's output schema, if it has one, when this is its text."""
    schema = call.output_schema
    if not schema:
        return True
    if call.result is None:
        return conforms(structured_for(text, schema), schema)
    if not conforms(call.structured, schema):  # the server does not keep to it either
        return True
    return conforms(structured_with_text(call.structured, call.result, text), schema)
