"""Sends each call to the run's resolver, or to a double: a service that exists for this run alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from tripup.core.calls import Call
from tripup.core.neutral import RawResponse
from tripup.proxy.exchange import Exchange, Resolver
from tripup.proxy.upstream import Upstream


class Double(Protocol):
    """A service that one run has to itself, such as a copy of a world. Its calls are not recorded or contained."""

    upstream: Upstream  # leads to it, whatever the address
    delay: float  # seconds that each reply takes, on the agent's clock

    async def answer(self, exchange: Exchange, commit: bool) -> RawResponse:
        """Returns its reply to a call. Without `commit`, a write gets its true reply and is then rolled back."""

    def reset_rate_limit(self) -> None:
        """Makes its rate limit forget the calls so far."""


@dataclass(frozen=True)
class ReplySource:
    """Finds a call's true reply: from the double at its origin if there is one, and else from the resolver."""

    resolver: Resolver
    doubles: Mapping[str, Double]  # by the origin that each stands in for

    async def resolve(self, exchange: Exchange, fault_free: bool) -> RawResponse:
        """Returns the true reply. `fault_free` is False when a fault will change or withhold it."""
        double = self.doubles.get(exchange.call.origin)
        if double:
            return await double.answer(exchange, commit=True)
        return await self.resolver.resolve(exchange, fault_free)

    async def acknowledge(self, exchange: Exchange) -> RawResponse:
        """Returns the usual reply to a write, without making the write."""
        double = self.doubles.get(exchange.call.origin)
        if double:
            return await double.answer(exchange, commit=False)
        return self.resolver.acknowledge(exchange)

    def really_writes(self, call: Call) -> bool:
        """Returns whether this call, if it is a write, changes a service and not only the ledger."""
        return self.resolver.live_tools or call.origin in self.doubles

    def delay_of(self, call: Call) -> float:
        """Returns the seconds for which a double holds its reply to the call."""
        double = self.doubles.get(call.origin)
        return double.delay if double else 0
