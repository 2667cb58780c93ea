"""Notices when tripup gets no CPU for so long that an agent's own timeouts may have run out."""

import asyncio
import time
from typing import Self

_LOOK_EVERY = 0.5  # seconds
_TOO_LONG = 3.0  # seconds


class Stalls:
    """Measures the longest pause of the event loop during a `with` block, such as one run."""

    def __enter__(self) -> Self:
        self._longest = 0.0
        self._last = time.monotonic()
        self._look()
        return self

    def __exit__(self, *_: object) -> None:
        self._measure()
        self._timer.cancel()

    @property
    def harness_error(self) -> str:
        """Why the run cannot be trusted, or an empty text if no pause was too long."""
        if self._longest < _TOO_LONG:
            return ""
        return f"tripup got no CPU for {self._longest:.0f} s, and so did not answer the agent. Lower --jobs"

    def _look(self) -> None:
        self._measure()
        self._timer = asyncio.get_running_loop().call_later(_LOOK_EVERY, self._look)

    def _measure(self) -> None:
        now = time.monotonic()
        self._longest = max(self._longest, now - self._last)
        self._last = now
