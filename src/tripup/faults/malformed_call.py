from msgspec.structs import replace

from tripup.faults.actions import Action, Answer
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import scalars, true_reply
from tripup.protocols import DIALECTS


@fault("malformed-call", seams=MODEL, family="bad-call")
def malformed_call(hit: Hit) -> Action | None:
    """A tool call's arguments are not JSON, and no lenient parser can repair them."""
    reply, request = true_reply(hit), hit.call.request
    if not reply.tool_calls or not request or not DIALECTS[hit.call.dialect].can_carry_broken_arguments(request):
        return None
    call = reply.tool_calls[-1]
    values = scalars(call.arguments)
    value = next((found for found in reversed(values) if found["number"]), values[-1] if values else None)
    broken = f"{call.arguments[: value.start()]}${call.arguments[value.start() :]}" if value else "{$}"
    parts = tuple(replace(call, arguments=broken) if part is call else part for part in reply.parts)
    return Answer(replace(reply, parts=parts), detail=f"in the arguments of {call.name}")
