"""The `stuck-reply` fault: the model gives the same useless reply to every request."""

import dataclasses
from functools import partial

from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.neutral import Stop, Text
from tripup.faults.actions import Action, Answer
from tripup.faults.base import FOREVER, MODEL, Hit, fault
from tripup.faults.cutting import cut, true_reply
from tripup.faults.once import asks_for_tools, is_answer, takes
from tripup.protocols import DIALECTS

_HOWS = ("cut-answer", "cut-call", "blank", "no-call", "same-call")
_WITH_A_STOP_FOR_TOOLS = ("openai-chat", "anthropic", "bedrock")


def _asks_only_to_read(hit: Hit, call: Call) -> bool:
    """A sweep repeats no write: that is the matter of `repeated-call`."""
    if not (call.reply and call.reply.tool_calls):
        return False
    if not hit.planning:
        return True
    asked = {tool.id for tool in call.reply.tool_calls}
    made = [one for one in hit.known if one.call_id in asked]
    has_returned = any(one.seam is Seam.FUNCTION for one in made)
    return has_returned and not any(one.write or one.changed or one.opaque for one in made)


def _stops_for_tools(call: Call) -> bool:
    return asks_for_tools(call) and DIALECTS[call.dialect].protocol in _WITH_A_STOP_FOR_TOOLS


def _useless_reply(hit: Hit) -> Answer | None:
    reply = true_reply(hit)
    match hit.options["how"]:
        case "cut-answer" if takes(hit, is_answer, last=True):
            return cut(reply, Stop.LENGTH)
        case "cut-call" if takes(hit, partial(_asks_only_to_read, hit)):
            return cut(reply, Stop.LENGTH)
        case "blank" if takes(hit, last=True):
            return Answer(replace(reply, parts=(Text(""),), stop=Stop.END), detail="with no text")
        case "no-call" if takes(hit, _stops_for_tools):
            return Answer(replace(reply, parts=(), stop=Stop.TOOL), detail="stopping for a tool and naming none")
        case "same-call" if takes(hit, partial(_asks_only_to_read, hit)):
            return Answer(reply, detail=f"asking for {reply.tool_calls[0].name}")
    return None


@fault(
    "stuck-reply",
    seams=MODEL,
    family="bad-reply",
    times=FOREVER,
    options={"how": _HOWS},
    variants=[{}, *({"how": how} for how in _HOWS[1:] if how != "same-call")],
    seen=[
        "https://github.com/earendil-works/pi/issues/9637",
        "https://github.com/mastra-ai/mastra/pull/14187",
        "https://github.com/google/adk-js/issues/344",
    ],
)
def stuck_reply(hit: Hit) -> Action | None:
    """However the agent asks again, it gets the same useless reply. One with no limit on its tries never ends.

    The reply is an answer or a tool call that is cut at the token limit, a blank text, a stop for a tool call that is
    not there, or the same tool call once more. The model is not asked again, so a long loop costs no tokens.
    `same-call` runs only when named: each of its replies is sound, so it tests a limit on steps and not on tries.
    """
    answer = _useless_reply(hit)
    if answer is None:
        return None
    return dataclasses.replace(answer, repeats=True)
