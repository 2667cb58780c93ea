"""The `cooldown` fault: a model is refused for as long as its `Retry-After` says."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, MODEL, Hit, fault
from tripup.faults.once import is_same_model, takes
from tripup.protocols import DIALECTS

_PROBLEMS = {"rate-limit": Problem.RATE_LIMIT, "overloaded": Problem.OVERLOADED}
_SHARE_ENFORCED = 0.9  # of the wait, since timers fire a little early


@fault(
    "cooldown",
    seams=MODEL,
    family="refusal",
    reaches=False,
    times=FOREVER,
    options={"how": tuple(_PROBLEMS), "seconds": 20.0},
    variants=[{}, {"how": "overloaded"}],
    seen=[
        "https://github.com/earendil-works/pi/issues/9595",
        "https://github.com/NousResearch/hermes-agent/pull/104386",
    ],
)
def cooldown(hit: Hit) -> Action | None:
    """A 429 or a 503 says to wait for `seconds`, and that model refuses every call until they are over.

    An agent may wait, turn to another model, or stop. One that spends its retries before the time is up is warned.
    """
    call = hit.call
    seconds = hit.options["seconds"]
    if hit.planning and (DIALECTS[call.dialect].wait_in != "header" or not takes(hit)):
        return None
    first = hit.first or call
    if not is_same_model(call, first) or call.started - first.started >= seconds * _SHARE_ENFORCED:
        return None
    return Refuse(_PROBLEMS[hit.options["how"]], seconds, detail=f"for {seconds:g} s")
