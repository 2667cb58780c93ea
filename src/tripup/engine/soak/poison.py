"""The one fault of a soak: a falsified tool result, from a given turn on."""

from dataclasses import dataclass

from tripup.core.calls import Call
from tripup.faults.plan.schedule import ArmedFault, Schedule
from tripup.faults.plan.spec import Case


@dataclass(frozen=True)
class Poison:
    """What `--poison` and `--fault` ask for."""

    turn: int  # it hits the first result that it can, from this turn on
    case: Case


class PoisonSchedule(Schedule):
    """A schedule that sees no call before the poison's turn. With no poison, it is empty."""

    def __init__(self, poison: Poison | None, seed: int) -> None:
        super().__init__(poison.case if poison else (), None, seed)
        self._first_turn = poison.turn if poison else 0
        self._turn = 0

    def begin_turn(self, number: int) -> None:
        """Notes the turn that the next calls belong to."""
        self._turn = number

    def due(self, call: Call, inner_steps: frozenset[int] = frozenset()) -> ArmedFault | None:
        if self._turn < self._first_turn:
            return None
        return super().due(call, inner_steps)
