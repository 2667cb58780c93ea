"""The `second-failure` fault: an agent that has got over one passing failure of its model meets another kind."""

from tripup.core.calls import Call
from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Disconnect, Ending, FailAtOnce, Refuse
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.gateways import gateway_error
from tripup.faults.once import is_same_model, takes
from tripup.protocols import DIALECTS

NAME = "second-failure"
_RATE_LIMIT = Refuse(Problem.RATE_LIMIT, 1.0)
_FAILURES: dict[str, Action] = {
    "gateway": gateway_error(520),
    "reset": Disconnect(),
    "rate-limit": _RATE_LIMIT,
    "error-in-200": FailAtOnce(Ending.ERROR),
    "cut-200": FailAtOnce(Ending.ABORT),
}


def _second(call: Call, how: str, planning: bool) -> Action | None:
    """Returns the second failure. A sweep plans none that would blame an agent for its provider SDK's retries."""
    failure = _FAILURES[how]
    dialect = DIALECTS[call.dialect]
    retries_everything = dialect.protocol.startswith(("openai", "anthropic")) and not dialect.name.startswith("bedrock")
    if isinstance(failure, FailAtOnce):
        return failure if retries_everything and not (planning and call.by_sdk) else None
    if retries_everything:
        return failure
    if how == "gateway":
        return gateway_error(502)
    return None if planning and how == "reset" else failure


@fault(
    NAME,
    seams=MODEL,
    family="refusal",
    reaches=False,
    times=2,
    options={"how": tuple(_FAILURES)},
    variants=[{}, *({"how": how} for how in tuple(_FAILURES)[1:])],
    seen=[
        "https://github.com/huggingface/smolagents/pull/2186",
        "https://github.com/Intrect-io/OpenSwarm/pull/625",
        "https://github.com/letta-ai/letta-code/pull/1179",
        "https://github.com/agentscope-ai/QwenPaw/issues/6708",
        "https://github.com/musistudio/claude-code-router/pull/1759",
    ],
)
def second_failure(hit: Hit) -> Action | None:
    """One model call gets a 429. If the agent gets over that, its next call fails once in another way that passes.

    That is a gateway's 5xx, a reset, or a 200 that ends in an error or is cut before any content. With `how=rate-limit`
    a 503 comes first, and the 429 second. An agent that tries again after the first should do so after the second.
    """
    call = hit.call
    how = hit.options["how"]
    second = _second(call, how, hit.planning)
    if second is None:
        return None
    first = hit.first
    if first is None:
        has_a_next = any(one.step > call.step and is_same_model(one, call) for one in hit.known)
        if hit.planning and not (has_a_next and takes(hit)):
            return None
        return Refuse(Problem.OVERLOADED) if how == "rate-limit" else _RATE_LIMIT
    has_got_over_it = any(one.step > first.step and one.reply and not one.failed for one in hit.recent)
    return second if has_got_over_it and is_same_model(call, first) and call.agent == first.agent else None
