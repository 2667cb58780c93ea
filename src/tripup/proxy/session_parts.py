"""The parts that a `Session` is built from, besides its resolver, clock, schedule, ledger and policy."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from tripup.core.calls import Call
from tripup.faults.actions import Action

Approver = Callable[[Call], Action | None]  # answers in a person's place; None unless the call asks for approval


def no_approver(call: Call) -> None:
    """Leaves every call to be answered as usual."""


def _never() -> bool:
    return False


@dataclass(frozen=True)
class Observation:
    """What tripup can see of the effects of a run's function tools."""

    is_complete: bool = False  # all that a tool can change, but for the agent's memory, shows in the end state
    job_in_end_state: bool = False  # the baseline's end state shows its job, so nothing need be guessed from names
    files_changed: Callable[[], bool] = _never  # since it was last asked
    tools_with_traffic: frozenset[str] = frozenset()  # those whose effects showed at a seam in the baseline


class TeamMode(Enum):
    """How a session tells the agents of one program apart."""

    DISCOVER = auto()  # from this run's own traffic
    LEARN_NAMES = auto()  # not at all: it is being recorded, and only learns their names for the next run
    EXPECT = auto()  # as in the baseline, so that each has the same name in every trial


class CallSink(Protocol):
    """All that a session's helpers may ask of it."""

    def enter(self, call: Call) -> None:
        """Gives a call its step and its time, and adds it to the history."""

    def give_up(self, why: str) -> None:
        """Notes that the run cannot be judged, for a reason that is not the agent's doing."""


class SessionListener:
    """Receives the events of a session. This base class ignores them."""

    def call_ended(self, call: Call) -> None:
        """Called once for each call, when its reply is known."""

    def result_in_place_of(self, tool: Call, inner_calls: list[Call]) -> str | None:
        """Called when a function tool has run. Returns the true result, where that is not the tool's own."""
        return None

    def harness_failed(self, why: str) -> None:
        """Called when tripup cannot carry the run through, for a reason that is not the agent's doing."""
