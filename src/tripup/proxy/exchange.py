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


@dataclass
class Delivery:
    """What to send to the agent."""

    wire: RawResponse
    ending: Ending = Ending.CLEAN
    upset: str = ""  # a failure that the seam acts out itself


class Codec(ABC):
    """How one seam's replies are read and made."""

    @abstractmethod
    def observe(self, call: Call, wire: RawResponse) -> None:
        """Fill in what the reply says: `status`, `failed`, `problem`, `retry_after`, and `reply` or `result`."""

    @abstractmethod
    def render(self, action: Action, truth: RawResponse) -> Delivery:
        """The action in this protocol. `truth` is NO_REPLY if the call did not reach the service."""

    @abstractmethod
    def made_up(self, text: str, status: int = 200) -> RawResponse:
        """A reply that no service sent."""

    def text(self, wire: RawResponse) -> str:
        return wire.body.decode(errors="replace")

    def with_text(self, wire: RawResponse, text: str) -> RawResponse:
        return RawResponse(wire.status, wire.headers, (text.encode(errors="replace"),), wire.streamed)

    def edited(self, wire: RawResponse, edit: Callable[[str], str]) -> RawResponse:
        """The very same wire if the edit changes nothing, so that binary replies stay whole."""
        before = self.text(wire)
        after = edit(before)
        return wire if after == before else self.with_text(wire, after)

    def swapped(self, wire: RawResponse, swaps: dict[str, str]) -> RawResponse:
        return self.edited(wire, lambda text: swap(text, swaps)) if swaps else wire


@dataclass
class Exchange:
    """One call, on its way."""

    call: Call
    scope: str  # the calls among which it is matched: "model", or the general form of its target
    lines: Lines  # its identity in a recording, with no secret
    codec: Codec
    # Sends it to the real service. Given True, the seam may pass a stream on to the agent as it arrives.
    forward: Callable[[bool], Awaitable[RawResponse]]
    idempotency_key: str = ""
    idempotent: bool = False  # making it twice leaves the same state as making it once
    stateful: str = ""  # a service whose state lives in its process, and so misses any contained write
    new_process: bool = False  # the service starts anew with the agent, and so may lack the baseline's writes too
    settled: bool = False  # no write bears on its reply, as with a handshake
    spared: bool = False  # it is not bound for the dependency that the faults break
    # Edits the arguments that `forward` will send. False if the seam cannot, or the edit gave None.
    amend: Callable[[Callable[[Any], Any]], bool] = field(default=lambda edit: False, kw_only=True)
    masked: Masked = field(default=Masked((), ()), init=False)  # set by a resolver that matches
    seconds: float | None = field(default=None, init=False)  # that the real service took
    changed_nothing: bool = field(default=False, init=False)  # known only of a world

    async def timed(self, pass_on: bool) -> RawResponse:
        began = time.monotonic()
        wire = await self.forward(pass_on)
        self.seconds = round(time.monotonic() - began, 3)
        return wire


class Resolver(Protocol):
    """Finds the true reply to a call: from the service, a recording or a journal. It sets `call.source`."""

    is_live: bool  # every call is real, as if the user ran the agent by hand
    is_offline: bool  # nothing may go upstream
    live_tools: bool  # a write really goes to its service

    def identify(self, exchange: Exchange) -> None:
        """Set `call.key`, before any fault is chosen."""

    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        """`untouched` is False when a fault will change or withhold the reply."""

    def acknowledge(self, exchange: Exchange) -> RawResponse:
        """The usual reply to a write, which goes nowhere."""
