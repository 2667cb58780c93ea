"""The `unknown-tool` fault: the model's tool call has a wrong name."""

from msgspec.structs import replace

from tripup.faults.actions import Action, Answer
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import true_reply, with_call_replaced


@fault(
    "unknown-tool", seams=MODEL, family="bad-call", seen=["https://github.com/openai/openai-agents-python/issues/3459"]
)
def unknown_tool(hit: Hit) -> Action | None:
    """The model calls a tool that does not exist."""
    reply = true_reply(hit)
    if not reply.tool_calls:
        return None
    call = reply.tool_calls[-1]
    renamed = replace(call, name=f"{call.name}_v2")
    return Answer(with_call_replaced(reply, call, renamed), detail=f"in place of {call.name}")
