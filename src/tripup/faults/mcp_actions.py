"""The actions that only the MCP seam can carry out."""

from dataclasses import dataclass
from typing import Any

from tripup.faults.actions import Action, Return


@dataclass(frozen=True)
class SendAhead(Action):
    """Sends other output first, and then the true reply."""

    channel: str  # "stdout" or "stderr" of a local server, "notification", or "events" for those with no message
    text: str


@dataclass(frozen=True)
class Lengthen(Action):
    """Sends the true reply as one line of at least `size` bytes."""

    size: int


@dataclass(frozen=True)
class Outage(Action):
    """Fails the call, and in the same way the server's next request and all that come within `seconds`."""

    failure: Action
    seconds: float


@dataclass(frozen=True)
class LayOut(Action):
    """Sends the true result with its data in another place."""

    layout: str  # "structured", "blocks", "resource" or "bare"


@dataclass(frozen=True)
class ErrorWithData(Return):
    """Fails the call with `isError`, in a result that has structured content as well."""

    structured: Any = None
