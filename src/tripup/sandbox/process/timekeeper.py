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

# Seconds between two attempts to jump.
_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.05
_TURNS = 16  # of the event loop; twice what the proxy needs to get from a new connection to `busy`
# Bytes may be on their way inside the kernel. The further the jump, the more a mistake costs, and the longer we watch.
_QUIET_PER_SECOND = 0.0004
_LONGEST_QUIET = 0.05


class Timekeeper:
    """Watches one agent, and moves its clock to the next timeout whenever all its threads only wait."""

    def __init__(self, pid: int, launch: Launch, clock: AgentClock, channels: ClockChannels) -> None:
        self._pid = pid
        self._clock = clock
        self._channels = channels
        self._peers = Peers(pid, launch)
        self._woken = asyncio.Event()
        self._retry_soon = False  # something has just come to rest, so it is worth looking again soon

    async def run(self) -> None:
        """Tries to jump again and again, less often while nothing happens, until it is cancelled."""
        self._clock.on_idle = self._wake
        self._channels.on_wait = self._wake
        pause = _LONGEST_PAUSE
        while True:
            timer = asyncio.get_running_loop().call_later(pause, self._woken.set)
            self._retry_soon = False
            try:
                await self._woken.wait()
            finally:
                timer.cancel()
            self._woken.clear()
            with contextlib.suppress(OSError):  # a thread has ended, or may not be looked at
                await self._try_to_jump()
            pause = _FIRST_PAUSE if self._retry_soon else min(2 * pause, _LONGEST_PAUSE)

    def _wake(self) -> None:
        if not self._clock.is_proxy_working:
            self._retry_soon = True
            self._woken.set()

    def _time_to_next_event(self) -> float:
        """Returns the seconds until the next timeout, release or deadline, or 0 while the proxy is working."""
        if self._clock.is_proxy_working:
            return 0.0
        return min(self._clock.next_event() - self._clock.now(), self._channels.soonest())

    async def _try_to_jump(self) -> None:
        """Jumps to the next event, if neither the agent nor the proxy stirs while it is watched."""
        changes = self._clock.changes
        furthest = self._time_to_next_event()
        if not 0 < furthest < math.inf:
            return
        stopped = self._clock.stopped_threads
        before = threads.asleep(self._pid, stopped)
        if not before:
            return
        for _ in range(_TURNS):
            await asyncio.sleep(0)
            if self._clock.changes != changes:
                return
        planned = self._time_to_next_event()
        sleepers = [thread for thread in before if thread.id not in stopped]
        # If the event has come meanwhile, as the deadline may, the next one is further off, or there is none.
        if not 0 < planned <= furthest or not self._only_waits(sleepers):
            return
        times_out = self._clock.next_release() - self._clock.now() > planned  # or else it only ends a hold
        quiet = min(planned * _QUIET_PER_SECOND, _LONGEST_QUIET)
        if times_out and quiet >= _FIRST_PAUSE:
            await asyncio.sleep(quiet)
        distance = self._time_to_next_event()
        if self._clock.changes == changes and 0 < distance <= planned and threads.asleep(self._pid, stopped) == before:
            self._channels.jump(distance)  # first, so that the agent knows the time before a held reply arrives
            self._clock.jump(distance)
            self._retry_soon = True

    def _only_waits(self, sleepers: list[Thread]) -> bool:
        """Returns whether only the virtual clock, tripup or another of these threads could wake any of them."""
        while self._channels.internal_sockets:
            self._peers.add_internal(self._channels.internal_sockets.pop())
        known = self._channels.waiting()
        for thread in sleepers:
            wait = threads.wait_of(thread)
            if not wait or any(self._peers.leads_outside(thread.pid, fd) for fd in wait.fds):
                return False
            if thread.id in known:
                expected = "epoll" if known[thread.id] else "poll"
                if wait.kind != expected:
                    return False
            elif wait.timed and not self._is_runtime_thread(thread, known):
                return False
        return not any(threads.has_kernel_timer(pid) for pid in {thread.pid for thread in sleepers})

    def _is_runtime_thread(self, thread: Thread, known: dict[int, bool]) -> bool:
        """Returns whether this is a helper thread of Node or of a stdio server, whose timers the agent never feels."""
        if thread.id == thread.pid:
            return False
        if thread.pid in known:
            return known[thread.pid]
        return thread.pid != self._pid and threads.is_fed_by_pipe(thread.pid)
