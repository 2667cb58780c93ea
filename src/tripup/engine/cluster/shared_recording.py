"""Lets workers share what they record, so that each live call is made once in the whole cluster."""

import asyncio
from collections import defaultdict
from typing import NamedTuple


class _Claim(NamedTuple):
    worker: str  # the one that is making the call
    released: asyncio.Event


class SharedRecording:
    """The one Ray actor that holds what workers have added to each recording, and who is making which call."""

    def __init__(self) -> None:
        self._additions: dict[str, list[bytes]] = defaultdict(list)  # lines of a recording, by scenario
        self._claims: dict[str, _Claim] = {}  # by a call's key

    async def claim(self, worker: str, key: str) -> None:
        """Waits until no worker is making the call with this key, and then reserves it for this one."""
        while key in self._claims:
            await self._claims[key].released.wait()
        self._claims[key] = _Claim(worker, asyncio.Event())

    async def release(self, scenario: str, key: str, added: bytes) -> None:
        """Ends a claim, and keeps the lines that the call added to the recording."""
        if added:
            self._additions[scenario].append(added)
        if key in self._claims:
            self._claims.pop(key).released.set()

    async def release_all(self, worker: str) -> None:
        """Ends the claims of a worker that was lost."""
        keys = [key for key, claim in self._claims.items() if claim.worker == worker]
        for key in keys:
            self._claims.pop(key).released.set()

    async def additions(self, scenario: str, since: int) -> list[bytes]:
        """Returns the additions to a scenario's recording, but for the first `since` of them."""
        return self._additions[scenario][since:]
