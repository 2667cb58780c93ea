"""Where each call of a trial stands: on the baseline's path, or on a detour that a fault opened."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from tripup.core.calls import Call, History
from tripup.core.neutral import ToolCall, ToolResult
from tripup.core.targets import without_ids

_LONGEST_DETOUR = 6  # calls; further along, one place stands for all that are alike


@dataclass(frozen=True)
class CallSite:
    call: Call
    kind: str
    place: Hashable  # equal in two trials where the agent has got to the same point in the same way
    opener: int = 0  # the step at which the fault that opened this detour first fired
    depth: int = 0  # detours within detours
    tries: int = 0  # of this very call, that have just failed


def kind(call: Call) -> str:
    """From the request alone, since a fault may leave no reply. A model's calls differ by what they follow."""
    if call.request is None:
        return call.origin + without_ids(call.target)
    last = next((message for message in reversed(call.request.messages) if message.role == "assistant"), None)
    asked = sorted({part.name for part in last.parts if isinstance(part, ToolCall)}) if last else []
    return " ".join([f"{call.origin}model:{call.request.model}", *asked])


def _usual(call: Call, ahead: list[Call], alike: list[CallSite]) -> Call | None:
    """Which of the baseline's calls of its kind this is, given those `ahead`, and the `alike` that came before."""
    earlier = next((site.call for site in reversed(alike) if site.call.key == call.key), None)
    if not ahead or (earlier and earlier.fault and earlier.failed):
        return None
    if call.request:  # it repeats the whole conversation, so that after any fault its key is new
        return ahead[0]
    same = next((one for one in ahead if one.key == call.key), None)
    # A model may word the call anew, or it may hold a random id. After a failure, that is another try.
    return same or (None if earlier or (alike and alike[-1].call.failed) else ahead[0])


def _tries(call: Call, alike: list[CallSite]) -> int:
    last = alike[-1] if alike and alike[-1].call.fault else None
    return last.tries + 1 if last and (last.call.key == call.key or call.call_id) else 0


def _shows_a_result(call: Call) -> bool:
    latest = call.request.messages[-1:] if call.request else ()
    return any(isinstance(part, ToolResult) for message in latest for part in message.parts)


def sites(history: History, baseline: History) -> dict[int, CallSite]:
    """By step. A function tool is left out where its own calls were seen."""
    ahead: dict[str, list[Call]] = defaultdict(list)
    met: dict[str, list[CallSite]] = defaultdict(list)
    for call in baseline.calls:
        ahead[kind(call)].append(call)
    found: dict[int, CallSite] = {}
    opener: CallSite | None = None
    detour: list[str] = []
    has_news = False  # a fault hit a tool or the call of one, and the model has yet to say what it will do
    for call in history.calls:
        if call.carried_by:
            continue
        name = kind(call)
        if not (has_news and _shows_a_result(call)) and (usual := _usual(call, ahead[name], met[name])):
            ahead[name].remove(usual)
            site = CallSite(call, name, usual.step)
        elif opener is None:
            site = CallSite(call, name, (name, call.key))
        else:
            detour = [*detour[: _LONGEST_DETOUR - 1], name]
            place = opener.place, opener.call.committed, *detour
            site = CallSite(call, name, place, opener.call.step, opener.depth + 1, _tries(call, met[name]))
        found[call.step] = site
        met[name].append(site)
        if not call.request:
            has_news = bool(call.fault) or (has_news and not site.tries)
        elif not call.failed:
            has_news = bool(call.fault)
        if call.fault and (began := _first_fired(history, call)) in found and found[began] is not opener:
            opener, detour = found[began], []
    return found


def _first_fired(history: History, call: Call) -> int:
    """A lasting fault opens one detour, however many calls it hits."""
    steps = (fault.step for fault in history.faults if fault.name == call.fault and fault.step)
    return max((step for step in steps if step <= call.step), default=call.step)
