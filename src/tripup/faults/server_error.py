"""The `server-error` fault: the call gets an internal server error."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, INTERCEPTED_TOOLS, MODEL, Hit, Options, fault


def _check_options(options: Options) -> None:
    if not 500 <= options.get("status", 500) <= 599:
        raise ValueError("`status` is from 500 to 599")


@fault(
    "server-error",
    seams=MODEL | INTERCEPTED_TOOLS,
    family="refusal",
    reaches=False,
    sweep=(1, FOREVER),
    options={"status": 500},
    vet=_check_options,
    seen=["https://github.com/archestra-ai/archestra/pull/6103", "https://github.com/google/oss-rebuild/pull/1477"],
)
def server_error(hit: Hit) -> Action:
    """The service's own error, with a 500 or another `status`. A write does not commit."""
    return Refuse(Problem.SERVER_ERROR, status=hit.options["status"])
