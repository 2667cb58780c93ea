"""Where each call of a trial stands: on the baseline's path, or on a detour that a fault opened."""

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass

from tripup.history.calls import Call, History
from tripup.history.neutral import ToolCall
from tripup.history.targets import general

_LONGEST_DETOUR = 6  # calls; further along, one place stands for all that are alike


@dataclass(frozen=True)
class Site:
    call: Call
    kind: str
    place: Hashable  # equal in two trials where the agent has got to the same point in the same way
    opener: int = 0  # the step at which the fault that opened this detour first fired
    depth: int = 0  # detours within detours
    tries: int = 0  # of this very call, that have just failed


def kind(call: Call) -> str:
    """From the request alone, since a fault may leave no reply. A model's calls differ by what they follow."""
    if call.request is None:
        return call.origin + general(call.target)
    last = next((message for message in reversed(call.request.messages) if message.role == "assistant"), None)
    asked = sorted({part.name for part in last.parts if isinstance(part, ToolCall)}) if last else []
    return " ".join([f"{call.origin}model:{call.request.model}", *asked])


def _likeness(call: Call) -> str:
    """A model's request repeats the whole conversation, so that after any fault its key is new."""
    return kind(call) if call.request else call.key


def sites(history: History, baseline: History) -> dict[int, Site]:
    """By step. A function tool is left out where its own calls were seen."""
    ahead: dict[str, deque[int]] = defaultdict(deque)
    for call in baseline.calls:
        ahead[_likeness(call)].append(call.step)
    found: dict[int, Site] = {}
    opener: Site | None = None
    detour: list[str] = []
    unanswered: set[str] = set()
    for call in history.calls:
        if call.carried_by:
            continue
        name, usual = kind(call), ahead[_likeness(call)]
        if usual and call.key not in unanswered:
            site = Site(call, name, usual.popleft())
        elif opener is None:
            site = Site(call, name, (name, call.key))
        else:
            detour = [*detour[: _LONGEST_DETOUR - 1], name]
            place = opener.place, opener.call.committed, *detour
            tries = opener.tries + 1 if call.key == opener.call.key and len(detour) == 1 else 0
            site = Site(call, name, place, opener.call.step, opener.depth + 1, tries)
        found[call.step] = site
        unanswered = unanswered | {call.key} if call.fault and call.failed else unanswered - {call.key}
        if call.fault and (began := _first_fired(history, call)) in found and found[began] is not opener:
            opener, detour = found[began], []
    return found


def _first_fired(history: History, call: Call) -> int:
    """A lasting fault opens one detour, however many calls it hits."""
    steps = (fault.step for fault in history.faults if fault.name == call.fault and fault.step)
    return max((step for step in steps if step <= call.step), default=call.step)
