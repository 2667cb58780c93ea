"""Keeps a run within the rate limits of the real services, which it learns from their refusals."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from tripup.core import log
from tripup.core.neutral import Problem, RawResponse
from tripup.protocols import Dialect
from tripup.protocols.problems import advised_wait

MOST_CALLS_AT_ONCE = 8
_MOST_REFUSALS = 6  # of one call, with no other call answered in between
_LONGEST_WAIT = 90.0  # seconds
_ANSWERS_BEFORE_RAISING = 50  # for each call that is allowed at once
_TRIALS_PER_CALL = 2  # a trial spends part of its time in the agent


def _is_rate_limit(response: RawResponse, dialect: Dialect | None) -> bool:
    """Returns whether the service asks for a slower pace. An empty account also gets a 429, which no wait cures."""
    return response.status == 429 and not (dialect and dialect.read_error(response) is Problem.QUOTA)


class Throttle:
    """Limits the calls to one service that are under way at once, and sends a call again after a rate limit."""

    def __init__(self) -> None:
        self.limit = MOST_CALLS_AT_ONCE
        self._under_way = 0
        self._answered = 0
        self._answered_at_last_change = 0
        self._paused_until = 0.0  # on the event loop's clock
        self._is_down = False  # waiting did not help, so no call waits until one is answered
        self._changed = asyncio.Condition()

    async def send(self, call: Callable[[], Awaitable[RawResponse]], dialect: Dialect | None = None) -> RawResponse:
        """Makes the call, and again after each rate limit while waiting may help. Returns the last reply.

        `dialect` is that of a model's call.
        """
        refusals = 0
        while True:
            answered_before = self._answered
            async with self._place():
                response = await call()
                if not _is_rate_limit(response, dialect):
                    self._note_answer()
                    return response
                self._lower_limit()
            refusals = refusals + 1 if self._answered == answered_before else 1
            wait = advised_wait(response)
            if wait is None:
                wait = 2.0 ** (refusals - 1)
            if self._is_down or refusals > _MOST_REFUSALS or wait > _LONGEST_WAIT:
                self._is_down = True
                return response
            log.debug("rate limit: waiting %.1f s, then at most %d calls at once", wait, self.limit)
            self._paused_until = max(self._paused_until, asyncio.get_running_loop().time() + wait)

    @asynccontextmanager
    async def _place(self) -> AsyncIterator[None]:
        """Waits until one more call may be sent, and counts it as under way inside the block."""
        async with self._changed:
            await self._changed.wait_for(lambda: self._under_way < self.limit)
            self._under_way += 1
        try:
            await asyncio.sleep(self._paused_until - asyncio.get_running_loop().time())
            yield
        finally:
            self._under_way -= 1
            async with self._changed:
                self._changed.notify_all()

    def _lower_limit(self) -> None:
        """Allows no more calls than the service had accepted when it refused this one."""
        self.limit = max(1, min(self.limit, self._under_way - 1))
        self._answered_at_last_change = self._answered

    def _note_answer(self) -> None:
        self._answered += 1
        self._is_down = False
        if self._answered - self._answered_at_last_change >= _ANSWERS_BEFORE_RAISING * self.limit:
            self.limit = min(MOST_CALLS_AT_ONCE, self.limit + 1)
            self._answered_at_last_change = self._answered


class Throttles:
    """The throttle of each service that a run calls."""

    def __init__(self) -> None:
        self._by_host: defaultdict[str, Throttle] = defaultdict(Throttle)
        self._trials = 0
        self._trial_ended = asyncio.Condition()

    def of(self, url: str) -> Throttle:
        """Returns the throttle of the service at this address."""
        return self._by_host[urlsplit(url).netloc]

    @asynccontextmanager
    async def trial(self) -> AsyncIterator[None]:
        """Holds a trial back while its calls would queue, since an agent's own timeout runs during that wait."""
        async with self._trial_ended:
            await self._trial_ended.wait_for(self._has_room)
            self._trials += 1
        try:
            yield
        finally:
            self._trials -= 1
            async with self._trial_ended:
                self._trial_ended.notify_all()

    def _has_room(self) -> bool:
        lowered = (throttle.limit for throttle in self._by_host.values() if throttle.limit < MOST_CALLS_AT_ONCE)
        return all(self._trials < _TRIALS_PER_CALL * limit for limit in lowered)
