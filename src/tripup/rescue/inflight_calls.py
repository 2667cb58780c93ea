"""A call under way outlives the connection that brought it, so that a client may time out and ask again."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any

from tripup.proxy.exchange import Delivery, Exchange
from tripup.rescue.request_matching import MatchableRequest
from tripup.rescue.stream_buffer import StreamBuffer


@dataclass(eq=False)
class InflightCall:
    exchange: Exchange
    request: MatchableRequest
    listening: bool = True
    held: bool = False  # tripup has kept it waiting
    hang_ups: int = 0
    despaired: asyncio.Event = field(default_factory=asyncio.Event)  # the agent has waited for it long enough
    alternate: str = ""  # the one that answered
    valve: StreamBuffer | None = None  # of a model's stream
    tries: int = 0
    task: asyncio.Task[Delivery | None] = field(init=False)

    def hang_up(self) -> None:
        self.listening = False
        self.hang_ups += 1
        request = self.exchange.call.request
        if self.hang_ups > 1 and request and not request.stream:  # a stream may be held back, and flowing well
            self.despaired.set()

    def start_afresh(self) -> None:
        """Hang-ups during a hold say nothing about whoever is asked next."""
        self.hang_ups = 0
        self.despaired.clear()


async def first_of(*work: Awaitable[Any], timeout: float | None = None) -> None:
    """Until one of them ends; the others are cancelled."""
    tasks = [asyncio.ensure_future(piece) for piece in work]
    try:
        done, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
