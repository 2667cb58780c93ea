"""The `error-after-commit` fault: a gateway answers with a 5xx after a write has committed."""

from tripup.faults.actions import Action
from tripup.faults.base import INTERCEPTED_TOOLS, Hit, fault
from tripup.faults.gateways import gateway_error

_STATUSES = (502, 504, 503, 500)


@fault(
    "error-after-commit",
    seams=INTERCEPTED_TOOLS,
    family="connection",
    options={"status": _STATUSES},
    turns=[{}, *({"status": status} for status in _STATUSES[1:])],
    seen=["https://github.com/openSUSE/osc/pull/1860", "https://github.com/tuskyapp/Tusky/issues/2951"],
)
def error_after_commit(hit: Hit) -> Action | None:
    """The write commits, then a gateway answers with a 5xx. In a sweep, the writes take turns at each `status`."""
    if not hit.call.write:
        return None
    return gateway_error(int(hit.options["status"]))
