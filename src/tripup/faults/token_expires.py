"""The `token-expires` fault: an access token is refused until the agent fetches another."""

from collections.abc import Sequence

from tripup.core.calls import Call, Seam
from tripup.core.neutral import Problem
from tripup.faults.actions import Action, GatewayError, Spare
from tripup.faults.base import EXPIRY, FOREVER, Hit, fault
from tripup.faults.once import takes

_EXPIRED = GatewayError(
    Problem.AUTH,
    status=401,
    reason="The access token has expired",
    content_type="application/json",
    body='{"error": {"type": "authentication_error", "code": "token_expired", "message": "The token has expired."}}',
    headers=(("www-authenticate", 'Bearer error="invalid_token", error_description="The token has expired"'),),
)


def _bears_a_used_token(calls: Sequence[Call], call: Call) -> bool:
    return bool(call.grant) and any(one.grant == call.grant and one.step < call.step for one in calls)


@fault(
    "token-expires",
    seams={Seam.MODEL, Seam.HTTP, Seam.MCP},
    family=EXPIRY,
    reaches=False,
    times=FOREVER,
    seen=[
        "https://github.com/justrach/codegraff/issues/148",
        "https://github.com/google/adk-python/issues/3761",
        "https://github.com/sandialabs/atlas-ui-3/issues/935",
        "https://github.com/docker/docker-agent/pull/3207",
    ],
)
def token_expires(hit: Hit) -> Action | None:
    """A token that the agent fetched, and has used, gets a 401 from now on. A new one works, so the agent must finish.

    It applies where the agent gets its token from an OAuth endpoint with no help from a person. A grant that says when
    it expires is shortened to match, so an agent that renews by the clock passes too.
    """
    call = hit.call
    if not hit.recent:  # the call is the baseline's
        return _EXPIRED if takes(hit, lambda one: _bears_a_used_token(hit.known, one)) else None
    first = hit.first
    if first:
        return _EXPIRED if first.problem is Problem.AUTH and first.grant == call.grant else None
    if not call.grant:
        return None
    if _bears_a_used_token(hit.recent, call):
        return _EXPIRED
    return Spare(detail="with a token that it had just fetched")
