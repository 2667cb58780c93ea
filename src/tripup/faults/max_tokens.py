"""The `max-tokens` fault: the model's reply is cut at the token limit."""

from tripup.core.neutral import Stop
from tripup.faults.actions import Action
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import cut, true_reply


@fault(
    "max-tokens",
    seams=MODEL,
    family="cut",
    seen=["https://github.com/can1357/oh-my-pi/issues/11104", "https://github.com/letta-ai/letta/issues/177"],
)
def max_tokens(hit: Hit) -> Action | None:
    """The reply stops at the token limit, and its stop reason says so."""
    return cut(true_reply(hit), Stop.LENGTH)
