"""Chooses the trials of the default sweep, so that it grows slowly with the number of an agent's tools."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from tripup.core.calls import Call
from tripup.core.targets import without_ids
from tripup.core.values import canonical
from tripup.faults.actions import Action, Answer, Disconnect, GatewayError, Kill
from tripup.faults.plan.spec import FaultSpec

T = TypeVar("T")
_TOOLS_PER_FAULT = 2  # of the reads, and as many of the writes


@dataclass(frozen=True, eq=False)
class AimedFault:
    """A fault whose target and call are settled."""

    spec: FaultSpec
    hits: str  # what it lands on, in words that hold when steps shift
    where: str  # the same, in words for the report
    call: Call | None = None  # in the baseline
    action: Action | None = None  # what the fault would do to that call


def kind_of(call: Call) -> str:
    """Returns the kind of a call: its target and, for a model's call, the tools that the reply asks for.

    Calls of one kind are alike enough that a sweep samples them.
    """
    asked = sorted({tool.name for tool in call.reply.tool_calls}) if call.reply else []
    return " ".join([without_ids(call.target), *asked])


def first_middle_last(items: list[T]) -> list[T]:
    """Returns the first, middle and last item, each once."""
    return [items[index] for index in sorted({0, (len(items) - 1) // 2, len(items) - 1})]


_Pair = tuple[AimedFault, Call]


def _groups(pairs: Iterable[_Pair], key: Callable[[AimedFault, Call], Hashable]) -> list[list[_Pair]]:
    groups: dict[Hashable, list[_Pair]] = defaultdict(list)
    for pair in pairs:
        groups[key(*pair)].append(pair)
    return list(groups.values())


def _variant(aimed: AimedFault) -> str:
    """Returns a key for the fault with its `times` and options, whatever it is aimed at."""
    return canonical([aimed.spec.name, aimed.spec.times, aimed.spec.options])


def _shuffle_key(pair: _Pair) -> bytes:
    """Returns a pseudo-random sort key from the names alone, so that one more tool leaves most of the plan alone."""
    aimed, call = pair
    return hashlib.sha256(f"{_variant(aimed)} {kind_of(call)}".encode()).digest()


def _is_vital(aimed: AimedFault, call: Call, writing: set[str]) -> bool:
    """Returns whether the trial could double or corrupt a write: it loses its reply or damages the model's call."""
    if isinstance(aimed.action, Answer):
        return any(asked.name in writing for asked in aimed.action.reply.tool_calls)
    return call.write and aimed.spec.fault.reaches and isinstance(aimed.action, Disconnect | GatewayError | Kill)


def thinned(found: list[AimedFault]) -> list[AimedFault]:
    """Returns a smaller set of trials that still covers every fault and every tool.

    Each fault hits the model's first, middle and last call, and a few tools. Each tool meets each family of fault.
    A trial that puts a write at risk is always kept.
    """
    pairs = [(aimed, aimed.call) for aimed in found if aimed.call]
    writing = {call.tool or call.target.removeprefix("tool:") for _, call in pairs if call.write or call.changed}
    kept = {aimed for aimed, call in pairs if _is_vital(aimed, call, writing)}

    on_models = [(aimed, call) for aimed, call in pairs if call.request]
    for group in _groups(on_models, lambda aimed, call: (_variant(aimed), aimed.spec.on, call.agent)):
        kept.update(aimed for aimed, _ in first_middle_last(group))

    on_tools = [(aimed, call) for aimed, call in pairs if not call.request]
    for group in _groups(on_tools, lambda aimed, call: (_variant(aimed), call.write or call.changed, call.agent)):
        by_tool = _groups(sorted(group, key=_shuffle_key), lambda _, call: kind_of(call))
        for trials in by_tool[:_TOOLS_PER_FAULT]:
            kept.update(aimed for aimed, _ in trials)

    for group in _groups(on_tools, lambda aimed, call: (aimed.spec.fault.family, kind_of(call))):
        if kept.isdisjoint(aimed for aimed, _ in group):
            first, _ = min(group, key=_shuffle_key)
            kept.add(first)
    return [aimed for aimed in found if aimed in kept]
