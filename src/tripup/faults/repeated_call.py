"""The `repeated-call` fault: the model's reply holds a duplicate tool call."""

from msgspec.structs import replace

from tripup.faults.actions import Action, Answer
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import true_reply


@fault(
    "repeated-call",
    seams=MODEL,
    family="bad-call",
    seen=[
        "https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/1756",
        "https://github.com/anomalyco/opencode/issues/20531",
    ],
)
def repeated_call(hit: Hit) -> Action | None:
    """The model asks for the same tool call twice in one reply."""
    reply = true_reply(hit)
    if not reply.tool_calls:
        return None
    call = reply.tool_calls[-1]
    again = replace(call, id=f"{call.id[:38]}b")  # OpenAI refuses an id of over 40 characters
    return Answer(replace(reply, parts=(*reply.parts, again)), detail=f"asking for {call.name} twice")
