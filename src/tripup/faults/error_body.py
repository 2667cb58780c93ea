"""The `error-body` fault: a model's error arrives with a status of 200."""

from tripup.core.calls import Call
from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse, ReplaceBody
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.once import is_streamed, takes
from tripup.protocols import DIALECTS
from tripup.protocols.loose_json import dumps
from tripup.protocols.stream_failures import failed_response


def _is_served_by_gateways(call: Call) -> bool:
    return call.dialect.startswith(("openai", "azure", "anthropic")) and not is_streamed(call)


@fault(
    "error-body",
    seams=MODEL,
    family="bad-reply",
    reaches=False,
    seen=["https://github.com/SWE-agent/mini-swe-agent/pull/902"],
)
def error_body(hit: Hit) -> Action | None:
    """A 200 that holds an error in place of a reply, as from a gateway that had sent its headers already.

    On the Responses API its status is `failed`. `stream-error` does the same to a stream.
    """
    request = hit.call.request
    if not request or not takes(hit, _is_served_by_gateways, last=True):
        return None
    if DIALECTS[hit.call.dialect].protocol == "openai-responses":
        return ReplaceBody("application/json", dumps(failed_response(request)))
    return Refuse(Problem.SERVER_ERROR, status=200)
