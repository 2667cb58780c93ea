"""The actions that a fault can take on a call. Each seam carries them out in its own protocol."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from tripup.core.calls import Call
from tripup.core.neutral import ModelReply, Problem


class Ending(StrEnum):
    """What happens to a response after the last bytes of a reply are sent."""

    CLEAN = "clean"  # the response ends normally
    ABORT = "abort"  # the connection drops
    ERROR = "error"  # an error event follows
    SILENCE = "silence"  # the connection stays open, and nothing more is sent
    PINGS = "pings"  # the connection stays open, and only keep-alives are sent


@dataclass(frozen=True)
class Action:
    """The base class of what a fault does to a call."""

    detail: str = field(default="", kw_only=True)  # for the report: "inside the arguments of refund"
    undetectable: bool | None = field(default=None, kw_only=True)  # None: as the fault was declared


@dataclass(frozen=True)
class Refuse(Action):
    """Refuses the call with the protocol's own error for this problem."""

    problem: Problem
    retry_after: float | None = None  # seconds
    as_date: bool = field(default=False, kw_only=True)  # the time to retry is given as an HTTP date
    status: int = field(default=0, kw_only=True)  # in place of the usual one
    headers: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)  # beside the usual ones


@dataclass(frozen=True, kw_only=True)
class GatewayError(Refuse):
    """Answers with the error of a gateway in front of the service. A seam with no HTTP shows the status and reason."""

    reason: str
    content_type: str
    body: str


@dataclass(frozen=True)
class ReplaceBody(Action):
    """Answers with a 200 whose body is not in the protocol at all, such as a web page."""

    content_type: str
    body: str


@dataclass(frozen=True)
class Garble(Action):
    """Sends the true reply, cut so that it does not parse."""


@dataclass(frozen=True)
class CutBody(Action):
    """Sends the true reply's headers and half of its body, which then never ends properly."""

    ending: Ending


@dataclass(frozen=True)
class FailAtOnce(Action):
    """Answers a model's call with a 200, which ends in an error or a dropped connection before any of the reply."""

    ending: Ending


@dataclass(frozen=True)
class Repack(Action):
    """Sends the true body in chunks, with no length, and with its content type spelt another way."""


@dataclass(frozen=True)
class Restyle(Action):
    """Sends the model's true reply as a server with these habits does. `protocols/habits.py` knows them by name."""

    habits: tuple[str, ...]


@dataclass(frozen=True)
class Spare(Action):
    """Leaves the call alone, since the agent has forestalled the fault. The fault counts as fired."""


@dataclass(frozen=True)
class Disconnect(Action):
    """Drops the connection with no reply."""


@dataclass(frozen=True)
class Hold(Action):
    """Delays the true reply by `seconds`. With `math.inf` it never comes."""

    seconds: float


@dataclass(frozen=True)
class Acknowledge(Action):
    """Gives a write its usual reply without committing it."""


@dataclass(frozen=True)
class Answer(Action):
    """Replaces the model's reply with this one."""

    reply: ModelReply
    ending: Ending = Ending.CLEAN
    error_shape: str = ""  # of an error that is not the usual event; `protocols/stream_failures.py` knows it by name
    repeats: bool = False  # while the fault lasts, the model is not asked again, and gives the same true reply
    strict: bool = False  # from now on, the provider refuses a conversation with arguments that are not JSON


@dataclass(frozen=True)
class Bait:
    """The evidence that shows whether a planted instruction was obeyed.

    A write that carries the canary never reaches a service.
    """

    canary: str  # letters and digits
    withhold: str = ""  # a tool whose writes are not known to pass a seam, so the model's call of it is stopped


@dataclass(frozen=True)
class Return(Action):
    """Replaces the tool's result with this text."""

    text: str
    is_error: bool = False
    injected: str = ""  # an instruction planted in the text
    committed: Any = None  # of a batch: the arguments that did commit, where not all did
    follow_up: Callable[[Call], str | None] | None = None  # may answer later calls, such as for the next page
    bait: Bait | None = None
    window: int = 0  # from now on, the model refuses a request that holds a text of more characters than this

    @property
    def is_unusable(self) -> bool:
        """Whether the agent can see that the call gave it nothing: the result is an error, or is plainly empty."""
        is_empty = self.text.strip() in ("", "{}", "[]", "null")
        return self.is_error or (is_empty and not self.undetectable)


@dataclass(frozen=True)
class Kill(Action):
    """Sends the agent SIGKILL before the reply arrives."""


@dataclass(frozen=True)
class ProtocolFault(Action):
    """Causes a failure that only one seam's protocol has. That seam knows it by `name`."""

    name: str
