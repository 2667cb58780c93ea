"""The faults in which the model's message is there, and its content is null."""

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import Stop
from tripup.faults.actions import Action, Answer
from tripup.faults.base import FOREVER, MODEL, Hit, fault
from tripup.faults.cutting import true_reply
from tripup.faults.once import takes
from tripup.protocols import DIALECTS
from tripup.protocols.parts import opaque

_CHAT = "openai-chat"
_WORDS = "I'm sorry, but I can't help with that."
_REFUSALS = {_CHAT: {"refusal": _WORDS}, "openai-responses": {"type": "refusal", "refusal": _WORDS}}


def _is_chat(call: Call) -> bool:
    return DIALECTS[call.dialect].protocol == _CHAT


@fault(
    "null-content",
    seams=MODEL,
    family="bad-reply",
    seen=["https://github.com/HKUDS/nanobot/pull/1314", "https://github.com/charmbracelet/crush/issues/3734"],
)
def null_content(hit: Hit) -> Action | None:
    """A Chat message has null content and no tool call, and its finish reason is `stop`. Sent back, it is refused."""
    if not takes(hit, _is_chat, last=True):
        return None
    return Answer(replace(true_reply(hit), parts=(opaque("refusal", _CHAT, {"refusal": None}),), stop=Stop.END))


@fault(
    "refusal",
    seams=MODEL,
    family="bad-reply",
    times=FOREVER,
    seen=[
        "https://github.com/pydantic/pydantic-ai/pull/4315",
        "https://github.com/openai/openai-agents-python/pull/4234",
    ],
)
def refusal(hit: Hit) -> Action | None:
    """The model declines the request, however often it is asked.

    At OpenAI the reply has a `refusal` in place of its content, and ends as usual. Elsewhere its stop reason says so.
    """
    protocol = DIALECTS[hit.call.dialect].protocol
    if not takes(hit) or protocol == "ollama":  # which has no way to say so
        return None
    reply = replace(true_reply(hit), parts=(), stop=Stop.FILTER)
    if protocol in _REFUSALS:
        reply = replace(reply, parts=(opaque("refusal", protocol, _REFUSALS[protocol]),), stop=Stop.END)
    return Answer(reply, repeats=True)
