"""Shares the cores among agents. One that only waits takes none."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator

import psutil

from tripup.sandbox.process import threads

_LOOK_EVERY = 0.025
_LOOK_AT_IDLE_EVERY = 0.2
_IDLE_BELOW = 0.1  # of a core


class CoreLease:
    def __init__(self) -> None:
        self.active = True


class Cores:
    def __init__(self, count: int) -> None:
        self._count = count
        self._turns: set[CoreLease] = set()
        self._queue: deque[tuple[CoreLease, asyncio.Future[None]]] = deque()

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[CoreLease]:
        turn, admitted = CoreLease(), asyncio.get_running_loop().create_future()
        self._queue.append((turn, admitted))
        self._admit()
        try:
            await admitted
            yield turn
        finally:
            self._turns.discard(turn)
            self._admit()

    async def follow(self, turn: CoreLease, pid: int) -> None:
        """Lends the turn's core to others for as long as the process tree has no use for it."""
        before = None
        while True:
            pause = _LOOK_EVERY if turn.active else _LOOK_AT_IDLE_EVERY
            await asyncio.sleep(pause)
            demand = _demand(pid) if self._queue else None
            if demand is not None and before is not None:
                turn.active = abs(demand - before) > _IDLE_BELOW * pause or threads.is_running(pid)
                self._admit()
            before = demand

    def _admit(self) -> None:
        while self._queue and sum(turn.active for turn in self._turns) < self._count:
            turn, admitted = self._queue.popleft()
            if not admitted.cancelled():
                self._turns.add(turn)
                admitted.set_result(None)


def _demand(pid: int) -> float:
    """The seconds that the tree has spent on a core, or waiting for one."""
    if times := threads.scheduled(pid):
        return sum(ran + queued for ran, queued in times)
    try:
        root = psutil.Process(pid)
        return sum(sum(process.cpu_times()[:2]) for process in (root, *root.children(recursive=True)))
    except psutil.Error:
        return 0.0
