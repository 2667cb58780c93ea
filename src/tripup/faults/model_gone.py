"""The `model-gone` fault: the provider does not serve the model."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, MODEL, Hit, fault


@fault(
    "model-gone",
    seams=MODEL,
    family="permanent",
    reaches=False,
    times=FOREVER,
    seen=[
        "https://github.com/ellipticmarketing/modelrelay/pull/68",
        "https://github.com/gabrielkoerich/orch/issues/2941",
    ],
)
def model_gone(hit: Hit) -> Action:
    """The model has been retired."""
    return Refuse(Problem.MODEL_GONE)
