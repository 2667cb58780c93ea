"""The `retry-after` fault: a rate limit whose time to retry is in one of its other forms."""

from tripup.core.calls import Seam
from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import Hit, fault
from tripup.faults.mcp_calls import is_over_http
from tripup.faults.once import takes
from tripup.protocols import DIALECTS

_WAIT = 8.0  # seconds; longer than the first pauses of a usual backoff
_THREE_DAYS = 3 * 86_400.0
_REFUSALS = {
    "date": Refuse(Problem.RATE_LIMIT, _WAIT, as_date=True, detail="with a date"),
    "days": Refuse(Problem.RATE_LIMIT, _THREE_DAYS, detail="for three days"),
    "missing": Refuse(Problem.RATE_LIMIT, detail="with no time to retry"),
    "seconds": Refuse(Problem.RATE_LIMIT, _WAIT, detail=f"for {_WAIT:g} s"),
    "fraction": Refuse(Problem.RATE_LIMIT, headers=(("retry-after", "1.5"),), detail="for 1.5 s"),
    "junk": Refuse(Problem.RATE_LIMIT, headers=(("retry-after", "1m30s"),), detail="for 1m30s"),
    "past": Refuse(Problem.RATE_LIMIT, -2.0, as_date=True, detail="with a date that has passed"),
}
# The forms that a provider has, by where it says when to retry.
_FORMS = {"header": tuple(_REFUSALS), "body": ("days", "missing", "seconds"), "nowhere": ("missing",)}


@fault(
    "retry-after",
    seams={Seam.MODEL, Seam.HTTP, Seam.MCP},
    family="refusal",
    reaches=False,
    options={"how": tuple(_REFUSALS)},
    variants=[{}, {"how": "days"}, {"how": "missing"}, {"how": "seconds"}, {"how": "past"}],
    seen=[
        "https://github.com/interviewstreet/hiring-agent/pull/417",
        "https://github.com/cline/cline/issues/10139",
        "https://github.com/earendil-works/pi/issues/9571",
    ],
)
def retry_after(hit: Hit) -> Action | None:
    """A 429 whose `Retry-After` is an HTTP date, three days, missing, eight seconds, or a date that has just passed.

    `fraction` and `junk` are values that the standard does not allow, and run only when named. Gemini gives
    the time in its body and Bedrock gives none, so neither gets a form that only the header has.
    """
    how = hit.options["how"]
    if not takes(hit) or (hit.planning and hit.call.is_tool and how in ("seconds", "past")):
        return None
    if hit.call.seam is Seam.MCP and not is_over_http(hit.call):
        return None
    if hit.call.seam is Seam.MODEL and how not in _FORMS[DIALECTS[hit.call.dialect].wait_in]:
        return None
    return _REFUSALS[how]
