"""The types that the trace readers return and raise."""

import re
from dataclasses import dataclass, field

from tripup.core.neutral import Message, ToolSpec
from tripup.grading.checks.grounding.words import squeeze, vocabulary

SHAPE = 'A trace is {"id": ..., "messages": [...]}.'
_ORIGIN = re.compile(r"^\w+://[^/]*")
_ANSWER_TOOLS = vocabulary("finalanswer finaloutput finish submitanswer respond attemptcompletion setmodelresponse")


def is_answer_tool(name: str) -> bool:
    """Returns whether a tool is one through which an agent gives its answer, such as `final_answer`."""
    return squeeze(name) in _ANSWER_TOOLS or squeeze(name).startswith("finalresult")


@dataclass(frozen=True)
class TracedRequest:
    """An HTTP request that a tool made, as its span shows it."""

    method: str
    url: str
    status: int | None = None
    error: str | None = None  # None unless it failed
    keyed: bool = False  # it carried an idempotency key

    @property
    def path(self) -> str:
        """The path of its URL."""
        return _ORIGIN.sub("", self.url).partition("?")[0]

    @property
    def writes(self) -> bool:
        """Whether its method is one that may change something."""
        return self.method not in ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class ToolRun:
    """What the spans of a tool call show, beyond its result."""

    error: str | None = None  # None unless the tool's span failed
    requests: tuple[TracedRequest, ...] = ()
    delegates: bool = False  # it ran a sub-agent, whose own tool calls are in the trace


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
    file: str = ""  # where it begins
    line: int = 0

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


@dataclass(frozen=True)
class OtherTrace:
    """A trace that is plainly not an agent's, such as a health check's in the same export."""

    file: str
    line: int


class NotATrace(ValueError):
    """A value cannot be read as a trace. The message says what is wrong, and what would be right."""

    def __init__(self, problem: str, place: tuple[str, int] | None = None) -> None:
        """`place` is the file and the line, where they are not those at which the trace begins."""
        super().__init__(problem)
        self.place = place
