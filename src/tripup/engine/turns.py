"""What the user says to an agent, turn by turn. A task has a fixed list of turns, and a soak chooses as it goes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from tripup.proxy.session import Session
from tripup.sandbox.process.interfaces import Exit, Launch

CONVERSATION_PLACE = "{conversation}"


@dataclass(frozen=True)
class UserTurn:
    """One message for the agent."""

    text: str
    conversation: int | None = None  # its number, where a run holds several
    timeout: float | None = None  # seconds for this turn alone
    cold: bool = False  # it gets a new process, even in a fast run
    resumes: bool = False  # it is given to the `resume` command


@dataclass(frozen=True)
class ProcessRun:
    """One process of the agent: how it was started, and how it ended."""

    launch: Launch
    exit: Exit


@dataclass(frozen=True)
class TurnResult:
    """What the agent made of one turn."""

    output: str  # a command's standard output, or the answer in a server's reply
    exit_code: int | None  # None: it did not end in time
    process: ProcessRun | None = None  # None for a server, whose process outlives the turn


class TurnSource(Protocol):
    """Gives the turns of one run, and is told how each of them went."""

    def next_turn(self, session: Session) -> UserTurn | None:
        """Returns the turn that is about to begin, or None when there is no more to say."""

    async def turn_ended(self, session: Session, result: TurnResult) -> bool:
        """Takes note of a turn's result, and returns whether the run may go on."""


class FixedTurns:
    """The turns of a task, in order, up to the first that fails."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._turns = map(UserTurn, texts)

    def next_turn(self, session: Session) -> UserTurn | None:
        return next(self._turns, None)

    async def turn_ended(self, session: Session, result: TurnResult) -> bool:
        return result.exit_code == 0
