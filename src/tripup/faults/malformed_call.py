"""The `malformed-call` fault: the model's tool call has arguments that do not parse."""

from msgspec.structs import replace

from tripup.faults.actions import Action, Answer
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import scalars, true_reply, with_call_replaced
from tripup.protocols import DIALECTS


def _broken(arguments: str) -> str:
    """Puts a "$" before the last number in the arguments, or else before their last string."""
    values = scalars(arguments)
    if not values:
        return "{$}"
    numbers = [found for found in values if found["number"]]
    start = (numbers or values)[-1].start()
    return f"{arguments[:start]}${arguments[start:]}"


@fault(
    "malformed-call",
    seams=MODEL,
    family="bad-call",
    options={"strict": False},
    seen=[
        "https://github.com/inngest/agent-kit/pull/178",
        "https://github.com/crewAIInc/crewAI/issues/3771",
        "https://github.com/openai/openai-agents-python/issues/2061",
        "https://github.com/can1357/oh-my-pi/issues/11104",
    ],
)
def malformed_call(hit: Hit) -> Action | None:
    """A tool call's arguments are not JSON, and no lenient parser can repair them.

    With `strict=true`, the provider then refuses every conversation that holds such a call. That runs only when named,
    since OpenAI accepts one.
    """
    reply = true_reply(hit)
    request = hit.call.request
    if not reply.tool_calls or not request:
        return None
    if not DIALECTS[hit.call.dialect].can_carry_broken_arguments(request):
        return None
    call = reply.tool_calls[-1]
    broken = replace(call, arguments=_broken(call.arguments))
    detail = f"in the arguments of {call.name}"
    return Answer(with_call_replaced(reply, call, broken), strict=hit.options["strict"], detail=detail)
