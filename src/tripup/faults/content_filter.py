"""The `content-filter` fault: the provider withholds the model's reply."""

from msgspec.structs import replace

from tripup.core.neutral import Stop
from tripup.faults.actions import Action, Answer
from tripup.faults.base import MODEL, Hit, fault
from tripup.faults.cutting import true_reply


@fault(
    "content-filter", seams=MODEL, family="bad-reply", seen=["https://github.com/openai/openai-agents-python/pull/4234"]
)
def content_filter(hit: Hit) -> Action:
    """A 200 whose content was withheld by the provider's filter."""
    return Answer(replace(true_reply(hit), parts=(), stop=Stop.FILTER))
