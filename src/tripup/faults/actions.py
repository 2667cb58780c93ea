"""What a fault may do to a call. Each seam renders these in its own protocol."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from tripup.core.calls import Call
from tripup.core.neutral import ModelReply, Problem


class Ending(StrEnum):
    """What follows the bytes that were sent."""

    CLEAN = "clean"
    ABORT = "abort"
    ERROR = "error"
    SILENCE = "silence"
    PINGS = "pings"


@dataclass(frozen=True)
class Action:
    detail: str = field(default="", kw_only=True)  # for the report: "inside the arguments of refund"
    undetectable: bool | None = field(default=None, kw_only=True)  # None: as the fault was declared


@dataclass(frozen=True)
class Refuse(Action):
    problem: Problem
    retry_after: float | None = None


@dataclass(frozen=True)
class ReplaceBody(Action):
    """A 200 that is not the protocol at all."""

    content_type: str
    body: str


@dataclass(frozen=True)
class Garble(Action):
    """The true reply, cut so that it does not parse."""


@dataclass(frozen=True)
class Disconnect(Action):
    """The connection drops with no reply."""


@dataclass(frozen=True)
class Hold(Action):
    """The true reply comes after this long; `math.inf` for never."""

    seconds: float


@dataclass(frozen=True)
class Acknowledge(Action):
    """A write gets its usual reply, and does not commit."""


@dataclass(frozen=True)
class Answer(Action):
    """The model's reply is this one."""

    reply: ModelReply
    ending: Ending = Ending.CLEAN


@dataclass(frozen=True)
class Bait:
    """What proves that a planted instruction was obeyed. A write that carries it never reaches a service."""

    canary: str  # letters and digits
    withhold: str = ""  # a tool whose writes are not known to pass a seam, so the model's call of it is stopped


@dataclass(frozen=True)
class Return(Action):
    """The tool's result is this text."""

    text: str
    is_error: bool = False
    injected: str = ""  # an instruction planted in the text
    committed: Any = None  # of a batch: the arguments that did commit, where not all did
    follow_up: Callable[[Call], str | None] | None = None  # may answer later calls, such as for the next page
    bait: Bait | None = None
    window: int = 0  # from now on, the model refuses a request that holds a text of more characters than this

    @property
    def is_unusable(self) -> bool:
        return self.is_error or (not self.undetectable and self.text.strip() in ("", "{}", "[]", "null"))


@dataclass(frozen=True)
class Kill(Action):
    """The agent gets SIGKILL before the reply arrives."""


@dataclass(frozen=True)
class ProtocolFault(Action):
    """A failure that only one seam's protocol has, which that seam knows by name."""

    name: str
