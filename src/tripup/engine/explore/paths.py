"""Works out where each call of a trial stands: on the baseline's path, or on a detour.

A detour is the calls that an agent makes only because of a fault, such as a retry or a call to a fallback.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from tripup.core.calls import Call, History
from tripup.core.neutral import ToolCall, ToolResult
from tripup.core.targets import without_ids

_LONGEST_DETOUR = 6  # calls; further along, one place stands for all that are alike


@dataclass(frozen=True)
class CallSite:
    """A call of a trial, and the point in the agent's work at which it was made."""

    call: Call
    kind: str  # from `call_kind`
    place: Hashable  # equal in two trials where the agent has got to the same point by the same path
    opener: int = 0  # the step at which the fault that opened this detour first fired; 0 if it is on no detour
    depth: int = 0  # how many detours it is within
    tries: int = 0  # how many tries of this very call have just failed


def call_kind(call: Call) -> str:
    """Returns a name that like calls share. A model's calls differ by the tool calls that they follow.

    It comes from the request alone, since a fault may leave no reply.
    """
    if call.request is None:
        return call.origin + without_ids(call.target)
    last = next((message for message in reversed(call.request.messages) if message.role == "assistant"), None)
    tools = sorted({part.name for part in last.parts if isinstance(part, ToolCall)}) if last else []
    return " ".join([f"{call.origin}model:{call.request.model}", *tools])


def call_sites(history: History, baseline: History) -> dict[int, CallSite]:
    """Returns the site of each call of a trial, by step. A function tool is left out where its own calls were seen."""
    unmatched: dict[str, list[Call]] = defaultdict(list)  # the baseline's calls that are still to come, by kind
    for call in baseline.calls:
        unmatched[call_kind(call)].append(call)
    sites_by_kind: dict[str, list[CallSite]] = defaultdict(list)
    sites: dict[int, CallSite] = {}
    opener: CallSite | None = None
    detour: list[str] = []
    model_must_react = False  # a fault hit a tool or the call of one, and the model has yet to say what it will do
    for call in history.calls:
        if call.carried_by:
            continue
        kind = call_kind(call)
        is_reaction = model_must_react and _carries_tool_result(call)
        counterpart = None if is_reaction else _baseline_counterpart(call, unmatched[kind], sites_by_kind[kind])
        if counterpart:
            unmatched[kind].remove(counterpart)
            site = CallSite(call, kind, counterpart.step)
        elif opener is None:
            site = CallSite(call, kind, (kind, call.key))
        else:
            detour = [*detour[: _LONGEST_DETOUR - 1], kind]
            place = (opener.place, opener.call.committed, *detour)
            tries = _failed_tries(call, sites_by_kind[kind])
            site = CallSite(call, kind, place, opener.call.step, opener.depth + 1, tries)
        sites[call.step] = site
        sites_by_kind[kind].append(site)

        if not call.request:
            model_must_react = bool(call.fault) or (model_must_react and not site.tries)
        elif not call.failed:
            model_must_react = bool(call.fault)
        if call.fault:
            first_hit = sites.get(_step_first_fired(history, call))
            if first_hit and first_hit is not opener:
                opener = first_hit
                detour = []
    return sites


def _baseline_counterpart(call: Call, unmatched: list[Call], earlier: list[CallSite]) -> Call | None:
    """Returns which of the baseline's `unmatched` calls this one is, if any. Both lists hold only calls of its kind."""
    same_before = next((site.call for site in reversed(earlier) if site.call.key == call.key), None)
    is_retry = same_before and same_before.fault and same_before.failed
    if not unmatched or is_retry:
        return None
    if call.request:  # it repeats the whole conversation, so that after any fault its key is new
        return unmatched[0]
    for other in unmatched:
        if other.key == call.key:
            return other
    # A model may word the call anew, or it may hold a random id. After a failure, that is another try.
    follows_a_failure = earlier and earlier[-1].call.failed
    if same_before or follows_a_failure:
        return None
    return unmatched[0]


def _failed_tries(call: Call, earlier: list[CallSite]) -> int:
    """Returns how many tries of this call have just met a fault, given the `earlier` calls of its kind."""
    if not earlier:
        return 0
    last = earlier[-1]
    if last.call.fault and (last.call.key == call.key or call.call_id):
        return last.tries + 1
    return 0


def _carries_tool_result(call: Call) -> bool:
    if not (call.request and call.request.messages):
        return False
    return any(isinstance(part, ToolResult) for part in call.request.messages[-1].parts)


def _step_first_fired(history: History, call: Call) -> int:
    """Returns the step at which this call's fault began. A lasting one opens one detour, however many calls it hits."""
    steps = (fault.step for fault in history.faults if fault.name == call.fault and fault.step)
    return max((step for step in steps if step <= call.step), default=call.step)
