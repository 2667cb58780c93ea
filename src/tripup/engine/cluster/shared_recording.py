"""One actor through which workers share what they record, so that each live call is made once in the whole cluster."""

import asyncio
from collections import defaultdict


class SharedRecording:
    def __init__(self) -> None:
        self._added: dict[str, list[bytes]] = defaultdict(list)  # lines of a recording, by scenario
        self._claims: dict[str, tuple[str, asyncio.Event]] = {}  # by a call's key: the worker that is asking

    async def claim(self, worker: str, key: str) -> None:
        while key in self._claims:
            await self._claims[key][1].wait()
        self._claims[key] = worker, asyncio.Event()

    async def release(self, scenario: str, key: str, added: bytes) -> None:
        self._added[scenario] += [added] if added else []
        if claim := self._claims.pop(key, None):
            claim[1].set()

    async def forget(self, worker: str) -> None:
        """It was lost, and will release nothing."""
        for key in [key for key, (holder, _) in self._claims.items() if holder == worker]:
            self._claims.pop(key)[1].set()

    async def added(self, scenario: str, since: int) -> list[bytes]:
        return self._added[scenario][since:]
