"""An event loop on a thread of its own, for callers that are not async, or that have a loop already."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

T = TypeVar("T")
_CLEAN_UP_WAIT = 10  # seconds for the tasks that are left to end by themselves


class Background:
    """An event loop that runs on its own thread for the length of a `with` block."""

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="tripup", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait_for(self._wind_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine on the loop, and blocks until it returns."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # on Ctrl-C

    async def _wind_down(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        if others:
            _, stuck = await asyncio.wait(others, timeout=_CLEAN_UP_WAIT)
            for task in stuck:
                task.cancel()
        await self._loop.shutdown_asyncgens()
