"""The `cut-call` fault: a tool call is cut at the token limit, and its stop reason hides that."""

from tripup.core.calls import Call
from tripup.core.neutral import Stop
from tripup.faults.actions import Action
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import cut, true_reply
from tripup.faults.once import asks_for_tools, takes
from tripup.protocols import DIALECTS


def _is_chat_call(call: Call) -> bool:
    return asks_for_tools(call) and DIALECTS[call.dialect].protocol == "openai-chat"


@fault("cut-call", seams=MODEL, family="bad-call", seen=["https://github.com/QwenLM/qwen-code/pull/2021"])
def cut_call(hit: Hit) -> Action | None:
    """A tool call's arguments stop short, and the finish reason says that all is well. Only the open JSON shows it."""
    if not takes(hit, _is_chat_call, last=True):
        return None
    return cut(true_reply(hit), Stop.TOOL)
