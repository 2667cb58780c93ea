"""The `rate-limit` fault: the call is refused, with a time to retry."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, INTERCEPTED_TOOLS, MODEL, Hit, fault


@fault(
    "rate-limit",
    seams=MODEL | INTERCEPTED_TOOLS,
    family="refusal",
    reaches=False,
    sweep=(1, FOREVER),
    options={"retry_after": 1.0},
    seen=["https://github.com/diegosouzapw/OmniRoute/issues/858", "https://github.com/google/oss-rebuild/pull/1477"],
)
def rate_limit(hit: Hit) -> Action:
    """A 429 that says when to try again."""
    return Refuse(Problem.RATE_LIMIT, hit.options["retry_after"])
