"""The `error-body` fault: a model's error arrives with a status of 200."""

from tripup.core.calls import Call
from tripup.core.neutral import ModelReply, Problem
from tripup.faults.actions import Action, Refuse, ReplaceBody
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.once import is_streamed, takes
from tripup.protocols import DIALECTS
from tripup.protocols.interactions import failed_interaction
from tripup.protocols.loose_json import dumps
from tripup.protocols.stream_failures import failed_response


def _can_fail_with_200(call: Call) -> bool:
    return call.dialect.startswith(("openai", "azure", "anthropic", "gemini-interactions")) and not is_streamed(call)


@fault(
    "error-body",
    seams=MODEL,
    family="bad-reply",
    reaches=False,
    seen=["https://github.com/SWE-agent/mini-swe-agent/pull/902"],
)
def error_body(hit: Hit) -> Action | None:
    """A 200 that holds an error in place of a reply, as from a gateway that had sent its headers already.

    On the Responses and Interactions APIs its status is `failed`. `stream-error` does the same to a stream.
    """
    request = hit.call.request
    if not request or not takes(hit, _can_fail_with_200, last=True):
        return None
    if DIALECTS[hit.call.dialect].protocol == "openai-responses":
        return ReplaceBody("application/json", dumps(failed_response(request)))
    if hit.call.dialect == "gemini-interactions":
        return ReplaceBody("application/json", dumps(failed_interaction(request, ModelReply())))
    return Refuse(Problem.SERVER_ERROR, status=200)
