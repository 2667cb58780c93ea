"""The `server-away` fault: an MCP server over HTTP is gone for a moment."""

from tripup.core.calls import Seam
from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Disconnect, GatewayError
from tripup.faults.base import Hit, fault
from tripup.faults.gateways import gateway_error
from tripup.faults.mcp_actions import Outage
from tripup.faults.mcp_calls import is_first_of_its_server, is_over_http

_NOT_FOUND = "404 page not found"
_FAILURES: dict[str, Action] = {
    "not-found": GatewayError(
        Problem.BAD_REQUEST, status=404, reason=_NOT_FOUND, content_type="text/plain", body=_NOT_FOUND
    ),
    "reset": Disconnect(),
    "unavailable": gateway_error(503),
}


@fault(
    "server-away",
    seams={Seam.MCP},
    family="connection",
    reaches=False,
    options={"how": tuple(_FAILURES), "seconds": 2.5},
    variants=[{}, {"how": "reset"}],
    seen=["https://github.com/anthropics/claude-code/issues/94273"],
)
def server_away(hit: Hit) -> Action | None:
    """Every request to an MCP server over HTTP fails for `seconds`, handshakes too, and then the server is back.

    Meanwhile a gateway answers with a plain 404 or a 503, or the connection is reset. A write does not commit.
    """
    if not is_over_http(hit.call) or (hit.planning and not is_first_of_its_server(hit, is_over_http)):
        return None
    seconds = hit.options["seconds"]
    return Outage(_FAILURES[hit.options["how"]], seconds, detail=f"for {seconds:g} s")
