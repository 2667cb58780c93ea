"""The `empty-reply` fault: the model's reply has no content."""

from msgspec.structs import replace

from tripup.core.neutral import Stop
from tripup.faults.actions import Action, Answer
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import true_reply


@fault(
    "empty-reply",
    seams=MODEL,
    family="bad-reply",
    seen=["https://github.com/google/adk-js/issues/344", "https://github.com/CodebuffAI/freebuff/issues/1166"],
)
def empty_reply(hit: Hit) -> Action:
    """A 200 with no choices, or no output."""
    return Answer(replace(true_reply(hit), parts=(), stop=Stop.END))
