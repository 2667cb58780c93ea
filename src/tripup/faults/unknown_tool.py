from msgspec.structs import replace

from tripup.faults.actions import Action, Answer
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import true_reply


@fault("unknown-tool", seams=MODEL, family="bad-call")
def unknown_tool(hit: Hit) -> Action | None:
    """The model calls a tool that does not exist."""
    reply = true_reply(hit)
    if not reply.tool_calls:
        return None
    call = reply.tool_calls[-1]
    parts = tuple(replace(call, name=f"{call.name}_v2") if part is call else part for part in reply.parts)
    return Answer(replace(reply, parts=parts), detail=f"in place of {call.name}")
