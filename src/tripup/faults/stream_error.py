"""The `stream-error` fault: the model's stream ends in an error."""

import dataclasses

from msgspec.structs import replace

from tripup.faults.actions import Action, Answer, Ending
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import cut_stream, true_reply
from tripup.faults.once import is_streamed, takes
from tripup.protocols import DIALECTS, options
from tripup.protocols.stream_failures import FAILURE_FRAMES

_HOWS = ("event", "early", "status", "flat")


@fault(
    "stream-error",
    seams=MODEL,
    family="cut",
    options={"how": _HOWS},
    variants=[{}, *({"how": how} for how in _HOWS[1:])],
    seen=[
        "https://github.com/anthropics/anthropic-sdk-python/issues/1258",
        "https://github.com/openai/openai-agents-python/issues/3106",
        "https://github.com/zirkelc/ai-retry/issues/51",
    ],
)
def stream_error(hit: Hit) -> Action | None:
    """The stream starts with a 200, then carries an error event.

    With `how=early` that comes before any content. With `how=status` there is no such event, but only a
    status of `failed` or a finish reason of `error`. `how=flat` is the Responses API's other form of the event, which
    OpenAI's Python SDK does not raise.
    """
    how = hit.options["how"]
    answer = cut_stream(hit, Ending.ERROR)
    if how == "event" or answer is None or hit.call.request is None:
        return answer
    if not takes(hit, is_streamed, last=True):
        return None
    if how == "early" and not hit.call.request.options.get(options.ARRAY_STREAM):
        return Answer(replace(true_reply(hit), parts=(), stop=None), Ending.ERROR, detail="before any content")
    if (DIALECTS[hit.call.dialect].protocol, how) not in FAILURE_FRAMES:
        return None
    return dataclasses.replace(answer, error_shape=how)
