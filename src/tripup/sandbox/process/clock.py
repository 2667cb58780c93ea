"""The agent's time, as the proxy and the launcher see it."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class AgentClock:
    """Runs with the wall while the agent lives, plus whatever `jump` has skipped."""

    def __init__(self, fast: bool) -> None:
        self.fast = fast
        self.skipped = 0.0
        self.changes = 0  # grows whenever the proxy starts or stops working on a call
        self.on_rest: Callable[[], None] = lambda: None  # the proxy has finished a call, or begun to hold it
        self._elapsed = 0.0
        self._since: float | None = None
        self._calls = 0
        self._holds: dict[asyncio.Event, float] = {}
        self._alarms: dict[asyncio.Event, float] = {}

    def now(self) -> float:
        running = 0.0 if self._since is None else time.monotonic() - self._since
        return self._elapsed + running + self.skipped

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._calls += 1
        self.changes += 1
        try:
            yield
        finally:
            self._calls -= 1
            self.changes += 1
            self.on_rest()

    async def hold(self, seconds: float) -> None:
        self.changes += 1
        asyncio.get_running_loop().call_soon(self.on_rest)
        try:
            await self._wait(self.now() + seconds, self._holds)
        finally:
            self.changes += 1

    async def until(self, moment: float) -> None:
        await self._wait(moment, self._alarms)

    async def _wait(self, moment: float, waits: dict[asyncio.Event, float]) -> None:
        moved = asyncio.Event()
        waits[moved] = moment
        loop = asyncio.get_running_loop()
        try:
            while (left := moment - self.now()) > 0:
                timer = loop.call_later(min(max(left, 0.001), 3600), moved.set)
                try:
                    await moved.wait()
                finally:
                    timer.cancel()
                moved.clear()
        finally:
            del waits[moved]

    @contextmanager
    def running(self) -> Iterator[None]:
        self._since = since = time.monotonic()
        try:
            yield
        finally:
            self._elapsed += time.monotonic() - since
            self._since = None

    @property
    def proxy_at_work(self) -> bool:
        return self._calls > len(self._holds)

    def next_release(self) -> float:
        """When the first hold ends."""
        return min(self._holds.values(), default=math.inf)

    def next_event(self) -> float:
        """When the first hold ends, or the deadline falls."""
        return min([self.next_release(), *self._alarms.values()])

    def jump(self, seconds: float) -> None:
        self.skipped += seconds
        for moved in (*self._holds, *self._alarms):
            moved.set()
