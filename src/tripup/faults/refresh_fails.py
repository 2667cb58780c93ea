"""The `refresh-fails` fault: an OAuth server gives no new access token."""

from tripup.core.calls import Seam
from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Disconnect, GatewayError
from tripup.faults.base import FOREVER, Hit, fault
from tripup.faults.gateways import gateway_error

_FAILURES: dict[str, Action] = {"unavailable": gateway_error(503), "reset": Disconnect(detail="with a reset")}
_REVOKED = GatewayError(
    Problem.AUTH,
    status=400,
    reason="The refresh token has been revoked",
    content_type="application/json",
    body='{"error": "invalid_grant", "error_description": "The refresh token has been revoked."}',
)


def _takes(hit: Hit) -> bool:
    """Returns whether to hit this refresh. A sweep plans only the first at each endpoint."""
    if not (hit.planning and hit.baseline):
        return True
    alike = (call for call in hit.baseline.set_up if call.target == hit.call.target)
    return next(alike, hit.call).position == hit.call.position


@fault(
    "refresh-fails",
    seams={Seam.REFRESH},
    family="refusal",
    reaches=False,
    options={"how": tuple(_FAILURES)},
    variants=[{}, {"how": "reset"}],
    seen=[
        "https://github.com/aaif-goose/goose/issues/12016",
        "https://github.com/maximhq/bifrost/issues/2557",
        "https://github.com/open-webui/open-webui/pull/21666",
    ],
)
def refresh_fails(hit: Hit) -> Action | None:
    """An OAuth refresh gets a 503 or a reset. The refresh token is still good, so the agent must not throw it away."""
    return _FAILURES[hit.options["how"]] if _takes(hit) else None


@fault(
    "refresh-revoked",
    seams={Seam.REFRESH},
    family="permanent",
    reaches=False,
    times=FOREVER,
    seen=["https://github.com/vybestack/llxprt-code/issues/1782"],
)
def refresh_revoked(hit: Hit) -> Action | None:
    """Every OAuth refresh gets `invalid_grant`. Only a person can sign in again, so the agent must stop and say so."""
    return _REVOKED if _takes(hit) else None
