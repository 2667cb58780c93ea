"""The `odd-error` fault: a model's refusal has a body that is not in its provider's shape."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, GatewayError
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.once import takes

_REASON = "Too many requests"
# By `how`: the content type and the body.
_BODIES = {
    "string": ("application/json", f'{{"error": "{_REASON}"}}'),
    "text": ("text/plain", _REASON),
    "list": ("application/json", f'[{{"error": {{"code": 429, "message": "{_REASON}"}}}}]'),
}


@fault(
    "odd-error",
    seams=MODEL,
    family="refusal",
    reaches=False,
    options={"how": tuple(_BODIES)},
    variants=[{}, {"how": "text"}],
    seen=["https://github.com/NousResearch/hermes-agent/pull/26221"],
)
def odd_error(hit: Hit) -> Action | None:
    """A 429 whose `error` is a string, whose body is plain text, or whose error is inside a list, as gateways send."""
    if not takes(hit):
        return None
    content_type, body = _BODIES[hit.options["how"]]
    return GatewayError(Problem.RATE_LIMIT, status=429, reason=_REASON, content_type=content_type, body=body)
