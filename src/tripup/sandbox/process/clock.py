"""The agent's time, as the proxy and the launcher see it."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# The bounds of one real timer, in seconds.
_SHORTEST_TIMER = 0.001
_LONGEST_TIMER = 3600
_JUMPS_KEPT = 16


class AgentClock:
    """A clock that follows real time while the agent lives, plus whatever `jump` has skipped."""

    def __init__(self, fast: bool) -> None:
        self.fast = fast
        self.skipped = 0.0  # seconds
        self.jumps: deque[tuple[float, float]] = deque(maxlen=_JUMPS_KEPT)  # when each began, and its seconds
        self.changes = 0  # grows whenever the proxy starts or stops working on a call
        self.on_idle: Callable[[], None] = lambda: None  # the proxy has finished a call, or begun to hold it
        self.stopped_threads: set[int] = set()  # for which tripup does the sleeping
        self._extension = 0.0  # the most skipped seconds that do not count towards the deadline
        self._elapsed = 0.0  # real seconds, in the processes that have ended
        self._since: float | None = None  # when the running process started
        self._calls = 0  # that the proxy is handling or holding
        self._holds: dict[asyncio.Event, float] = {}  # when each held call is released
        self._alarms: dict[asyncio.Event, float] = {}  # when each `until` returns

    def now(self) -> float:
        """Returns the seconds since the agent started."""
        running = 0.0 if self._since is None else time.monotonic() - self._since
        return self._elapsed + running + self.skipped

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Wraps the handling of a call. No jump happens meanwhile, unless the call is being held."""
        self._calls += 1
        self.changes += 1
        try:
            yield
        finally:
            self._calls -= 1
            self.changes += 1
            self.on_idle()

    async def hold(self, seconds: float) -> None:
        """Keeps a call waiting on purpose, inside `busy`. The clock may jump meanwhile."""
        self.changes += 1
        asyncio.get_running_loop().call_soon(self.on_idle)
        try:
            await self._wait(self.now() + seconds, self._holds)
        finally:
            self.changes += 1

    async def until(self, moment: float) -> None:
        """Waits until the clock reads this moment, and then for any extension of the deadline."""
        while self.now() < moment + min(self.skipped, self._extension):
            await self._wait(moment + min(self.skipped, self._extension), self._alarms)

    async def sleep_for(self, thread: int, seconds: float) -> None:
        """Waits in place of one of the agent's threads, which tripup has stopped at a sleep."""
        self.stopped_threads.add(thread)
        try:
            with self.busy():
                await self.hold(seconds)
        finally:
            self.stopped_threads.discard(thread)

    def extend_deadline(self, seconds: float) -> None:
        """Puts the deadline back by the time that is skipped, up to these seconds. That costs no real time."""
        self._extension = seconds

    async def _wait(self, moment: float, waits: dict[asyncio.Event, float]) -> None:
        moved = asyncio.Event()
        waits[moved] = moment
        loop = asyncio.get_running_loop()
        try:
            left = moment - self.now()
            while left > 0:
                timer = loop.call_later(min(max(left, _SHORTEST_TIMER), _LONGEST_TIMER), moved.set)
                try:
                    await moved.wait()
                finally:
                    timer.cancel()
                moved.clear()
                left = moment - self.now()
        finally:
            del waits[moved]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wraps the life of an agent's process. Outside it, the clock stands still."""
        since = time.monotonic()
        self._since = since
        try:
            yield
        finally:
            self._elapsed += time.monotonic() - since
            self._since = None

    @property
    def is_proxy_working(self) -> bool:
        """Whether the proxy is handling a call that it is not merely holding."""
        return self._calls > len(self._holds)

    def next_release(self) -> float:
        """Returns when the first hold ends."""
        return min(self._holds.values(), default=math.inf)

    def next_event(self) -> float:
        """Returns when the first hold ends, or the deadline falls."""
        return min([self.next_release(), *self._alarms.values()])

    def jump(self, seconds: float) -> None:
        """Moves the clock forward, and makes each wait check the time again."""
        self.jumps.append((self.now(), seconds))
        self.skipped += seconds
        for moved in (*self._holds, *self._alarms):
            moved.set()
