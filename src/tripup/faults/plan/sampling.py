"""Which of the trials that could run are in the default sweep, so that it grows slowly with an agent's tools."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from tripup.core.calls import Call
from tripup.core.targets import general
from tripup.core.values import canonical
from tripup.faults.actions import Action, Answer, Disconnect, Kill
from tripup.faults.plan.spec import FaultSpec

T = TypeVar("T")
_TOOLS_A_FAULT = 2  # of the reads, and as many of the writes


@dataclass(frozen=True, eq=False)
class Aimed:
    """A fault whose target and call are settled."""

    spec: FaultSpec
    hits: str  # what it lands on, in words that hold when steps shift
    where: str
    call: Call | None = None  # in the baseline
    action: Action | None = None


def kind_of(call: Call) -> str:
    """Calls of one kind are alike enough that a sweep samples them. A model's differ by the tool that they ask for."""
    asked = sorted({tool.name for tool in call.reply.tool_calls}) if call.reply else []
    return " ".join([general(call.target), *asked])


def spread(items: list[T]) -> list[T]:
    """The first, middle and last."""
    return [items[index] for index in sorted({0, (len(items) - 1) // 2, len(items) - 1})]


_Pair = tuple[Aimed, Call]


def _groups(pairs: Iterable[_Pair], key: Callable[[Aimed, Call], Hashable]) -> list[list[_Pair]]:
    groups: dict[Hashable, list[_Pair]] = defaultdict(list)
    for pair in pairs:
        groups[key(*pair)].append(pair)
    return list(groups.values())


def _variant(aimed: Aimed) -> str:
    return canonical([aimed.spec.name, aimed.spec.times, aimed.spec.options])


def _lot(pair: _Pair) -> bytes:
    """Drawn from the names alone, so that one more tool leaves most of the plan as it was."""
    return hashlib.sha256(f"{_variant(pair[0])} {kind_of(pair[1])}".encode()).digest()


def _is_vital(aimed: Aimed, call: Call, writing: set[str]) -> bool:
    """Where a write comes to be doubled or wrong: its reply is lost, or the model's call of it is damaged."""
    if isinstance(aimed.action, Answer):
        return any(asked.name in writing for asked in aimed.action.reply.tool_calls)
    return call.write and aimed.spec.fault.reaches and isinstance(aimed.action, Disconnect | Kill)


def thinned(found: list[Aimed]) -> list[Aimed]:
    """A fault hits the model's first, middle and last call, and a few tools. Each tool meets each class of fault."""
    pairs = [(aimed, aimed.call) for aimed in found if aimed.call]
    writing = {call.tool or call.target.removeprefix("tool:") for _, call in pairs if call.write or call.changed}
    kept = {aimed for aimed, call in pairs if _is_vital(aimed, call, writing)}
    of_models = [pair for pair in pairs if pair[1].request]
    for group in _groups(of_models, lambda aimed, call: (_variant(aimed), aimed.spec.on, call.agent)):
        kept.update(aimed for aimed, _ in spread(group))
    of_tools = [pair for pair in pairs if not pair[1].request]
    for group in _groups(of_tools, lambda aimed, call: (_variant(aimed), call.write or call.changed, call.agent)):
        for tool in _groups(sorted(group, key=_lot), lambda _, call: kind_of(call))[:_TOOLS_A_FAULT]:
            kept.update(aimed for aimed, _ in tool)
    for group in _groups(of_tools, lambda aimed, call: (aimed.spec.fault.family, kind_of(call))):
        if kept.isdisjoint(aimed for aimed, _ in group):
            kept.add(min(group, key=_lot)[0])
    return [aimed for aimed in found if aimed in kept]
