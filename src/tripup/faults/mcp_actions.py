"""The actions that only the MCP seam can carry out."""

from dataclasses import dataclass
from typing import Any

from tripup.faults.actions import Action, Return


@dataclass(frozen=True)
class SendAhead(Action):
    """Sends other output first, and then the true reply."""

    channel: str  # "stdout" or "stderr" of a local server, or "notification" for a message in the protocol
    text: str


@dataclass(frozen=True)
class LayOut(Action):
    """Sends the true result with its data in another place."""

    layout: str  # "structured", "blocks" or "resource"


@dataclass(frozen=True)
class ErrorWithData(Return):
    """Fails the call with `isError`, in a result that has structured content as well."""

    structured: Any = None
