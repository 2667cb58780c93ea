"""A service that exists for one run alone, such as a copy of a world. Its calls are neither recorded nor contained."""

from typing import Protocol

from tripup.core.neutral import RawResponse
from tripup.proxy.exchange import Exchange
from tripup.proxy.upstream import Upstream


class Double(Protocol):
    upstream: Upstream  # leads to it, whatever the address
    delay: float  # seconds that each reply takes, on the agent's clock

    async def answer(self, exchange: Exchange, commit: bool) -> RawResponse:
        """Without `commit`, a write gets its true reply and is then rolled back."""

    def rest(self) -> None:
        """Let its rate limit forget the calls so far."""
