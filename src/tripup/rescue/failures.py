"""Names what went wrong with a model call, from the reply alone."""

from typing import NamedTuple

from tripup.core.calls import Call
from tripup.core.neutral import Problem, RawResponse
from tripup.core.text import clip
from tripup.faults.actions import Ending
from tripup.protocols.loose_json import loads
from tripup.protocols.problems import advised_wait
from tripup.protocols.translate import error_message
from tripup.proxy.exchange import Delivery

_PERMANENT = {
    Problem.QUOTA: "the quota is spent",
    Problem.AUTH: "the key is refused",
    Problem.MODEL_GONE: "the model is gone",
}
_TRANSIENT = {Problem.RATE_LIMIT: "a rate limit", Problem.OVERLOADED: "an overload", Problem.SERVER_ERROR: "an outage"}
_DESCRIPTIONS = _PERMANENT | _TRANSIENT
_LONGEST_REFUSAL = 240  # characters; a person needs its reason


class Failure(NamedTuple):
    """A provider's failure to answer a model call."""

    what: str
    evidence: str
    is_transient: bool = True
    retry_after: float | None = None


def no_reply(seconds: float) -> Failure:
    """Returns the failure of a provider that did not finish its reply in this time."""
    return Failure("an outage", f"no whole reply in {seconds:.0f} s")


def identify(call: Call, delivery: Delivery) -> Failure | None:
    """Returns how the provider failed, or None if it answered. An error that the request caused is an answer."""
    response = delivery.response
    problem = call.problem
    if not response.status:
        return Failure("an outage", "no connection" if response.unsent else "the connection broke")
    if problem in _DESCRIPTIONS:
        evidence = _describe_error(call, response)
        return Failure(_DESCRIPTIONS[problem], evidence, problem in _TRANSIENT, advised_wait(response))
    if problem or response.status != 200:
        return None
    # Some gateways give no stop reason, and a background response has none yet.
    is_whole = b"[DONE]" in response.body[-32:] if response.streamed else loads(response.body) is not None
    if delivery.ending is Ending.CLEAN and (is_whole or (call.reply and call.reply.stop)):
        return None
    return Failure("an outage", "a reply that was cut short or could not be read")


def refusal(call: Call, delivery: Delivery, *, counts_overflow: bool) -> Failure | None:
    """Returns the failure of an alternate that refuses the request itself, or None for any other reply."""
    if call.problem is Problem.BAD_REQUEST:
        what = "the request is refused"
    elif call.problem is Problem.CONTEXT_OVERFLOW and counts_overflow:
        what = "the conversation is too long for it"
    else:
        return None
    return Failure(what, _describe_error(call, delivery.response, _LONGEST_REFUSAL), is_transient=False)


def _describe_error(call: Call, response: RawResponse, longest: int = 70) -> str:
    message = error_message(RawResponse(response.status, (), ((call.result or "").encode(errors="replace"),)))
    description = f"HTTP {response.status}" if response.status >= 400 else "an error inside the reply"
    if message:
        description += f' "{clip(message, longest)}"'
    return description
