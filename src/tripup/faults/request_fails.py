"""The `request-fails` fault: one request to a model outlasts the retries around it."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, Refuse
from tripup.faults.base import FOREVER, MODEL, Hit, fault
from tripup.faults.once import takes


@fault(
    "request-fails",
    seams=MODEL,
    family="refusal",
    reaches=False,
    times=FOREVER,
    seen=["https://github.com/agno-agi/agno/issues/10366", "https://github.com/agentarea/agentarea/pull/320"],
)
def request_fails(hit: Hit) -> Action | None:
    """A model's call gets a 500 however often it is repeated. The model is back once the agent sends anything else.

    A sweep plans it after the job's first write, which an agent that then starts the job again makes twice.
    """
    call = hit.call
    if hit.planning:
        write = next((one for one in hit.known if one.write or one.changed), None)
        if write is None or not takes(hit, lambda one: one.step > write.step):
            return None
    first = hit.first or call
    has_moved_on = any(one.request and one.step > first.step and one.key != first.key for one in hit.recent)
    return None if has_moved_on else Refuse(Problem.SERVER_ERROR)
