"""A fault aimed at one call of the baseline, and the sampling of calls that are alike."""

from dataclasses import dataclass
from typing import TypeVar

from tripup.core.calls import Call, Seam
from tripup.core.targets import without_ids
from tripup.faults.actions import Action
from tripup.faults.plan.spec import FaultSpec

T = TypeVar("T")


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

    Calls of one kind are alike enough that a sweep samples them. So are the commands of one tool, which may be many.
    """
    if call.seam is Seam.COMMAND and not call.aside:
        return f"command {call.tool}".strip()
    if call.session:
        return f"{call.target} session"
    asked = sorted({tool.name for tool in call.reply.tool_calls}) if call.reply else []
    return " ".join([without_ids(call.target), *asked])


def first_middle_last(items: list[T]) -> list[T]:
    """Returns the first, middle and last item, each once."""
    return [items[index] for index in sorted({0, (len(items) - 1) // 2, len(items) - 1})]
