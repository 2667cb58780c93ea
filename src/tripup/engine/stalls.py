"""Notices when tripup gets no CPU for so long that an agent's own timeouts may have run out."""

import asyncio
import time
from typing import Self

_LOOK_EVERY, _TOO_LONG = 0.5, 3.0  # seconds


class Stalls:
    """Use it with `with`, around one run."""

    def __enter__(self) -> Self:
        self._longest, self._last = 0.0, time.monotonic()
        self._look()
        return self

    def __exit__(self, *_: object) -> None:
        self._measure()
        self._timer.cancel()

    @property
    def trouble(self) -> str:
        if self._longest < _TOO_LONG:
            return ""
        return f"tripup got no CPU for {self._longest:.0f} s, and so did not answer the agent. Lower --jobs"

    def _look(self) -> None:
        self._measure()
        self._timer = asyncio.get_running_loop().call_later(_LOOK_EVERY, self._look)

    def _measure(self) -> None:
        now = time.monotonic()
        self._longest, self._last = max(self._longest, now - self._last), now
