"""What a seam hands to the session, and what it gets back. Nothing here is tied to one protocol."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from tripup.core.calls import Call
from tripup.core.neutral import RawResponse
from tripup.faults.actions import Action, Ending
from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import Masked, swap

NO_REPLY = RawResponse(0, (), ())  # the connection failed, and the request may have reached the service
UNSENT = RawResponse(0, (), (), unsent=True)  # the connection never opened, so nothing reached the service

# Sends a call to the real service. Given True, the seam may stream the reply to the agent as it arrives.
Forward = Callable[[bool], Awaitable[RawResponse]]
# Edits the arguments that `Forward` will send. It returns False if the seam cannot, or if the edit gave None.
Amend = Callable[[Callable[[Any], Any]], bool]


def cannot_amend(edit: Callable[[Any], Any]) -> bool:
    """Is the `Amend` of a call whose arguments cannot be edited."""
    return False


@dataclass
class Delivery:
    """What to send to the agent."""

    response: RawResponse
    ending: Ending = Ending.CLEAN
    protocol_fault: str = ""  # the name of a failure that the seam acts out itself, such as "session-lost"
    in_pieces: bool = False  # each chunk of the response is sent by itself
    retry_as_date: bool = False  # its Retry-After is to be sent as a date, by the agent's clock


class Codec(ABC):
    """Reads and makes the replies of one seam."""

    @abstractmethod
    def observe(self, call: Call, response: RawResponse) -> None:
        """Fills in what the reply says: `status`, `failed`, `problem`, `retry_after`, and `reply` or `result`."""

    @abstractmethod
    def render(self, action: Action, truth: RawResponse) -> Delivery:
        """Returns a fault's action in this protocol, or raises `NotImplementedError` if the protocol cannot show it.

        `truth` is `NO_REPLY` if the call did not reach the service.
        """

    @abstractmethod
    def made_up(self, text: str, status: int = 200) -> RawResponse:
        """Returns a reply that no service sent."""

    def text(self, response: RawResponse) -> str:
        """Returns the text of a reply, as faults and checks see it."""
        return response.body.decode(errors="replace")

    def with_text(self, response: RawResponse, text: str) -> RawResponse:
        """Returns the reply with another text."""
        return RawResponse(response.status, response.headers, (text.encode(errors="replace"),), response.streamed)

    def edited(self, response: RawResponse, edit: Callable[[str], str]) -> RawResponse:
        """Returns the reply with its text edited. If nothing changes it is the same object, so binary data is kept."""
        before = self.text(response)
        after = edit(before)
        if after == before:
            return response
        return self.with_text(response, after)

    def swapped(self, response: RawResponse, swaps: dict[str, str]) -> RawResponse:
        """Returns a recorded reply with this run's values, such as random ids, in place of the recorded ones."""
        if not swaps:
            return response
        return self.edited(response, lambda text: swap(text, swaps))


@dataclass
class Exchange:
    """One call on its way, with all that the session needs to answer it."""

    call: Call
    scope: str  # the calls among which it is matched: "model", or the general form of its target
    lines: Lines  # its identity in a recording, with no secret
    codec: Codec
    forward: Forward
    idempotency_key: str = ""
    idempotent: bool = False  # making it twice leaves the same state as making it once
    stateful: str = ""  # a service whose state lives in its process, and so misses any contained write
    new_process: bool = False  # the service starts anew with the agent, and so may lack the baseline's writes too
    settled: bool = False  # no write bears on its reply, as with a handshake
    spared: bool = False  # it is not bound for the dependency that the faults break
    amend: Amend = field(default=cannot_amend, kw_only=True)
    for_provider: bool = field(default=False, kw_only=True)  # it serves a model, so no write of the job bears on it
    changes_provider: bool = field(default=False, kw_only=True)  # it is no write, and yet a trial must not send it
    # Whether a real reply refuses the call only because of what tripup replayed or made up before it.
    is_tripups_doing: Callable[[RawResponse], bool] = field(default=lambda response: False, kw_only=True)

    # What becomes known while it is answered:
    masked: Masked = field(default=Masked((), ()), init=False)  # set by a resolver that matches
    seconds: float | None = field(default=None, init=False)  # that the real service took
    keeps_reply: bool = field(default=False, init=False)  # a fault changes only the form of its reply
    changed_nothing: bool = field(default=False, init=False)  # known only of a world

    async def forward_timed(self, may_stream: bool) -> RawResponse:
        """Forwards the call, and notes in `seconds` how long the service took."""
        began = time.monotonic()
        response = await self.forward(may_stream)
        self.seconds = round(time.monotonic() - began, 3)
        return response


class Resolver(Protocol):
    """Finds the true reply to a call: from the service, a recording or a journal. It sets `call.source`."""

    is_live: bool  # every call is real, as if the user ran the agent by hand
    is_offline: bool  # nothing may go upstream
    live_tools: bool  # a write really goes to its service

    def identify(self, exchange: Exchange) -> None:
        """Sets `call.key`, before any fault is chosen."""

    async def resolve(self, exchange: Exchange, fault_free: bool, /) -> RawResponse:
        """Returns the true reply. `fault_free` is False when a fault will change or withhold it."""

    def acknowledge(self, exchange: Exchange) -> RawResponse:
        """Returns the usual reply to a write, without making the write."""
