"""The `gateway-error` fault: a gateway's error arrives in place of the service's own."""

from tripup.core.calls import Call, Seam
from tripup.faults import gateways
from tripup.faults.actions import Action
from tripup.faults.base import Hit, fault
from tripup.faults.once import takes

_STATUSES = (502, 500, 520, 503, 504)


def _is_a_read_over_http(call: Call) -> bool:
    return not call.write and (call.seam is Seam.HTTP or call.origin.startswith("http"))


@fault(
    "gateway-error",
    seams={Seam.MODEL, Seam.HTTP, Seam.MCP},
    family="refusal",
    reaches=False,
    options={"status": _STATUSES},
    turns=[{}, *({"status": status} for status in _STATUSES[1:])],
    seen=["https://github.com/letta-ai/letta-code/pull/1179", "https://github.com/opensoar-hq/opensoar-core/pull/114"],
)
def gateway_error(hit: Hit) -> Action | None:
    """A gateway refuses the call, with a body that is not the service's own error. A write does not commit.

    A 502 or a 504 is a web page, a 500 is JSON of another shape, a 503 is plain text, and a 520 has no body. In a
    sweep, the model's calls and the first read take turns at each `status`.
    """
    if hit.planning and hit.call.is_tool and not takes(hit, _is_a_read_over_http):
        return None
    return gateways.gateway_error(int(hit.options["status"]))
