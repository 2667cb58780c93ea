"""Tracks a call that is being made. It outlives its connection, so that a client may time out and ask again."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any

from tripup.proxy.exchange import Delivery, Exchange
from tripup.rescue.request_matching import MatchableRequest
from tripup.rescue.stream_buffer import StreamBuffer


@dataclass(eq=False)
class InflightCall:
    """A call that is being made for real, and whose reply the agent does not have yet."""

    exchange: Exchange
    request: MatchableRequest
    agent_is_waiting: bool = True
    held: bool = False  # tripup has delayed it, for a retry or for a person's decision
    disconnects: int = 0
    client_timed_out: asyncio.Event = field(default_factory=asyncio.Event)  # set at the second disconnect
    alternate: str = ""  # the one that answered
    buffer: StreamBuffer | None = None  # of a model's stream
    tries: int = 0
    task: asyncio.Task[Delivery | None] = field(init=False)

    def mark_disconnected(self) -> None:
        """Notes that the agent has stopped waiting for the reply."""
        self.agent_is_waiting = False
        self.disconnects += 1
        request = self.exchange.call.request
        # A client may time out on a stream that is arriving well, because tripup holds it back.
        if self.disconnects > 1 and request and not request.stream:
            self.client_timed_out.set()

    def reset_disconnects(self) -> None:
        """Forgets the disconnects so far. Those during a hold say nothing about the provider that is asked next."""
        self.disconnects = 0
        self.client_timed_out.clear()


async def first_of(*work: Awaitable[Any], timeout: float | None = None) -> None:
    """Waits until one of them ends or the time is up, and cancels the rest. An exception in one is raised."""
    tasks = [asyncio.ensure_future(piece) for piece in work]
    try:
        done, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
