"""Decides when the agent's clock may jump: when nothing but the passing of time can wake it."""

import asyncio
import contextlib
import math

from tripup.sandbox.process import threads
from tripup.sandbox.process.clock import AgentClock
from tripup.sandbox.process.clock_channel import ClockChannels
from tripup.sandbox.process.interfaces import Launch
from tripup.sandbox.process.peers import Peers
from tripup.sandbox.process.threads import Thread

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05
_TURNS = 16  # of the event loop; twice what the proxy needs to get from a new connection to `busy`
# Bytes may be on their way inside the kernel. The further the jump, the more a mistake costs, and the longer we watch.
_QUIET_PER_SECOND, _LONGEST_QUIET = 0.0004, 0.05


class Timekeeper:
    def __init__(self, pid: int, launch: Launch, clock: AgentClock, lines: ClockChannels) -> None:
        self._pid = pid
        self._clock = clock
        self._lines = lines
        self._peers = Peers(pid, launch)
        self._nudged = asyncio.Event()
        self._fresh = False  # something has just come to rest, so it is worth looking again soon

    async def run(self) -> None:
        self._clock.on_rest = self._lines.on_wait = self._nudge
        pause = _LONGEST_PAUSE
        while True:
            timer = asyncio.get_running_loop().call_later(pause, self._nudged.set)
            self._fresh = False
            try:
                await self._nudged.wait()
            finally:
                timer.cancel()
            self._nudged.clear()
            with contextlib.suppress(OSError):  # a thread has ended, or may not be looked at
                await self._try_to_jump()
            pause = _FIRST_PAUSE if self._fresh else min(2 * pause, _LONGEST_PAUSE)

    def _nudge(self) -> None:
        if not self._clock.proxy_at_work:
            self._fresh = True
            self._nudged.set()

    def _distance(self) -> float:
        if self._clock.proxy_at_work:
            return 0.0
        return min(self._clock.next_event() - self._clock.now(), self._lines.soonest())

    async def _try_to_jump(self) -> None:
        changes = self._clock.changes
        if not 0 < self._distance() < math.inf or not (before := threads.asleep(self._pid)):
            return
        for _ in range(_TURNS):
            await asyncio.sleep(0)
            if self._clock.changes != changes:
                return
        planned = self._distance()
        if planned <= 0 or not self._only_waits(list(before)):
            return
        times_out = self._clock.next_release() - self._clock.now() > planned  # or else it only ends a hold
        if times_out and (quiet := min(planned * _QUIET_PER_SECOND, _LONGEST_QUIET)) >= _FIRST_PAUSE:
            await asyncio.sleep(quiet)
        distance = self._distance()
        if self._clock.changes == changes and 0 < distance <= planned and threads.asleep(self._pid) == before:
            self._lines.jump(distance)  # first, so that the agent knows the time before a held reply arrives
            self._clock.jump(distance)
            self._fresh = True

    def _only_waits(self, sleepers: list[Thread]) -> bool:
        while self._lines.inside:
            self._peers.add_inside(self._lines.inside.pop())
        known = self._lines.waiting()
        for thread in sleepers:
            wait = threads.wait_of(thread)
            if not wait or any(self._peers.leads_outside(thread.pid, fd) for fd in wait.fds):
                return False
            if thread.id in known:
                if wait.kind != ("epoll" if known[thread.id] else "poll"):
                    return False
            elif wait.timed and not self._keeps_house(thread, known):
                return False
        return not any(threads.has_kernel_timer(pid) for pid in {thread.pid for thread in sleepers})

    def _keeps_house(self, thread: Thread, known: dict[int, bool]) -> bool:
        """Node's helper threads, and those of a stdio server's runtime, wake on timers that the agent never feels."""
        if thread.id == thread.pid:
            return False
        if thread.pid in known:
            return known[thread.pid]
        return thread.pid != self._pid and threads.is_fed_by_pipe(thread.pid)
