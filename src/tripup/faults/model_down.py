"""The `model-down` fault: one model fails for good, and any other works."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Disconnect, Refuse
from tripup.faults.base import FOREVER, MODEL, Hit, fault
from tripup.faults.once import is_same_model, takes

_FAILURES = {
    "overloaded": Refuse(Problem.OVERLOADED),
    "reset": Disconnect(detail="with a reset"),
    "context-overflow": Refuse(Problem.CONTEXT_OVERFLOW, detail="as too long"),
}


@fault(
    "model-down",
    seams=MODEL,
    family="refusal",
    reaches=False,
    times=FOREVER,
    options={"how": tuple(_FAILURES)},
    variants=[{}, {"how": "reset"}, {"how": "context-overflow"}],
    seen=["https://github.com/openclaw/openclaw/issues/20999", "https://github.com/OpenHands/OpenHands/issues/9937"],
)
def model_down(hit: Hit) -> Action | None:
    """One model fails from now on, and any other model or server works, so the agent's fallback is put to use.

    It is overloaded, resets each connection, or finds each conversation too long.
    """
    call = hit.call
    first = hit.first or call
    if not (is_same_model(call, first) and takes(hit, last=True)):
        return None
    return _FAILURES[hit.options["how"]]
