"""The types that the trace readers return and raise."""

from dataclasses import dataclass

from tripup.core.neutral import Message

SHAPE = 'A trace is {"id": ..., "messages": [...]}.'


@dataclass(frozen=True)
class Trace:
    """One conversation, whichever form it was saved in."""

    id: str
    messages: list[tuple[int, Message]]  # each with its index in the file's own list
    injected: tuple[str, ...] = ()  # the texts that were planted as prompt injections
    cut: bool = False  # the last reply hit the token limit


@dataclass(frozen=True)
class UnreadablePart:
    """A part of a file that holds no trace."""

    file: str
    line: int
    problem: str


class NotATrace(ValueError):
    """A value cannot be read as a trace. The message says what is wrong, and what would be right."""
