"""The types that the trace readers return and raise."""

from dataclasses import dataclass, field

from tripup.core.neutral import Message, ToolSpec

SHAPE = 'A trace is {"id": ..., "messages": [...]}.'


@dataclass(frozen=True)
class TracedRequest:
    """An HTTP request that a tool made, as its span shows it."""

    method: str
    url: str
    status: int | None = None
    error: str | None = None  # None unless it failed
    keyed: bool = False  # it carried an idempotency key


@dataclass(frozen=True)
class ToolRun:
    """What the spans of a tool call show, beyond its result."""

    error: str | None = None  # None unless the tool's span failed
    requests: tuple[TracedRequest, ...] = ()


@dataclass(frozen=True)
class ModelError:
    """A call to the model that failed, and so left no message."""

    replies_before: int  # the assistant's messages that precede it in the trace
    error: str
    status: int | None = None


@dataclass(frozen=True)
class Trace:
    """One conversation, whichever form it was saved in."""

    id: str
    messages: list[tuple[int, Message]]  # each with its index in the file's own list
    injected: tuple[str, ...] = ()  # the texts that were planted as prompt injections
    cut: bool = False  # the last reply hit the token limit
    model: str = ""
    tools: tuple[ToolSpec, ...] = ()  # as they were declared to the model
    tool_runs: dict[int, ToolRun] = field(default_factory=dict)  # by the call's place among all tool calls, from 0
    model_errors: tuple[ModelError, ...] = ()

    @property
    def system(self) -> str:
        """The system prompt."""
        return "\n".join(message.text for _, message in self.messages if message.role == "system")


@dataclass(frozen=True)
class UnreadablePart:
    """A part of a file that holds no trace."""

    file: str
    line: int
    problem: str


class NotATrace(ValueError):
    """A value cannot be read as a trace. The message says what is wrong, and what would be right."""
