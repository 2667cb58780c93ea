"""One conversation, whichever form it was saved in."""

from dataclasses import dataclass

from tripup.core.neutral import Message

SHAPE = 'A trace is {"id": ..., "messages": [...]}.'


@dataclass(frozen=True)
class Trace:
    id: str
    messages: list[tuple[int, Message]]  # each with its index in the file's own list
    injected: tuple[str, ...] = ()
    cut: bool = False  # the last reply hit the token limit


@dataclass(frozen=True)
class Unread:
    """A part of a file that holds no trace."""

    file: str
    line: int
    problem: str


class NotATrace(ValueError):
    """The message says what is wrong, and what would be right."""
