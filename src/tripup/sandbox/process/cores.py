"""Shares the cores among agents. One that only waits takes none."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator

import psutil

from tripup.sandbox.process import threads

_ACTIVE_INTERVAL = 0.025  # seconds
_IDLE_INTERVAL = 0.2  # seconds
_IDLE_BELOW = 0.1  # of a core


class CoreLease:
    """One agent's right to run."""

    def __init__(self) -> None:
        self.active = True  # False while the core is lent to others


class Cores:
    """A queue that admits agents while fewer than `count` of them are using a core."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._leases: set[CoreLease] = set()
        self._queue: deque[tuple[CoreLease, asyncio.Future[None]]] = deque()

    @contextlib.asynccontextmanager
    async def lease(self) -> AsyncIterator[CoreLease]:
        """Waits for a free core, and holds it for the length of the block."""
        lease = CoreLease()
        admitted = asyncio.get_running_loop().create_future()
        self._queue.append((lease, admitted))
        self._admit()
        try:
            await admitted
            yield lease
        finally:
            self._leases.discard(lease)
            self._admit()

    async def follow(self, lease: CoreLease, pid: int) -> None:
        """Lends the lease's core to others for as long as the process tree has no use for it."""
        before = None
        while True:
            pause = _ACTIVE_INTERVAL if lease.active else _IDLE_INTERVAL
            await asyncio.sleep(pause)
            demand = _demand(pid) if self._queue else None
            if demand is not None and before is not None:
                lease.active = abs(demand - before) > _IDLE_BELOW * pause or threads.is_running(pid)
                self._admit()
            before = demand

    def _admit(self) -> None:
        while self._queue and sum(lease.active for lease in self._leases) < self._count:
            lease, admitted = self._queue.popleft()
            if not admitted.cancelled():
                self._leases.add(lease)
                admitted.set_result(None)


def _demand(pid: int) -> float:
    """Returns the seconds that the process tree has spent on a core, or waiting for one."""
    times = threads.scheduled(pid)
    if times:
        return sum(ran + queued for ran, queued in times)
    try:
        root = psutil.Process(pid)
        return sum(sum(process.cpu_times()[:2]) for process in (root, *root.children(recursive=True)))
    except psutil.Error:
        return 0.0
