"""Names what went wrong with a model call, from the reply alone."""

from typing import NamedTuple

from tripup.core.calls import Call
from tripup.core.neutral import Problem
from tripup.core.text import clip
from tripup.faults.actions import Ending
from tripup.protocols.loose_json import as_dict, as_str, loads
from tripup.proxy.exchange import Delivery

_LASTING = {
    Problem.QUOTA: "the quota is spent",
    Problem.AUTH: "the key is refused",
    Problem.MODEL_GONE: "the model is gone",
}
_PASSING = {Problem.RATE_LIMIT: "a rate limit", Problem.OVERLOADED: "an overload", Problem.SERVER_ERROR: "an outage"}


class Failure(NamedTuple):
    what: str
    sign: str
    may_pass: bool = True
    retry_after: float | None = None


def silence(seconds: float) -> Failure:
    return Failure("an outage", f"no whole reply in {seconds:.0f} s")


def identify(call: Call, delivery: Delivery) -> Failure | None:
    """None if the provider answered. An error that is the request's own fault is an answer too."""
    wire, problem = delivery.wire, call.problem
    if not wire.status:
        return Failure("an outage", "no connection" if wire.unsent else "the connection broke")
    if problem in _LASTING or problem in _PASSING:
        body = as_dict(loads(call.result or ""))
        said = as_str(as_dict(body.get("error")).get("message") or body.get("error") or body.get("message"))
        sign = f"HTTP {wire.status}" if wire.status >= 400 else "an error inside the reply"
        sign += f' "{clip(said, 70)}"' if said else ""
        return Failure((_LASTING | _PASSING)[problem], sign, problem in _PASSING, call.retry_after)
    if problem or wire.status != 200:
        return None
    # Some gateways give no stop reason, and a background response has none yet.
    is_whole = b"[DONE]" in wire.body[-32:] if wire.streamed else loads(wire.body) is not None
    if delivery.ending is Ending.CLEAN and (is_whole or (call.reply and call.reply.stop)):
        return None
    return Failure("an outage", "a reply that was cut short or could not be read")
