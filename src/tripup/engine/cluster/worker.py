"""One actor a node. It has the whole engine: its own proxy, warm forks and virtual clock."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tripup.core.calls import History
from tripup.core.verdicts import Trial
from tripup.engine.baseline import prepare, with_model
from tripup.engine.context import open_context
from tripup.engine.scenario import set_up_scenario
from tripup.engine.settings import Job, Settings
from tripup.engine.trial import Sample, run_trial

_THE_NODES_OWN = ("PATH", "HOME", "TMPDIR", "VIRTUAL_ENV")


@dataclass
class WorkOrder:
    """What a worker needs to run one scenario's trials."""

    root: Path
    environment: dict[str, str]
    settings: Settings
    job: Job
    model: str
    recording: bytes
    known: int  # how many of the librarian's additions the recording holds


class Worker:
    def __init__(self, name: str, librarian: Any) -> None:
        self._name, self._librarian = name, librarian
        self._stack = AsyncExitStack()
        self._counted = (0, 0)
        self._reading = asyncio.Lock()

    async def prepare(self, order: WorkOrder) -> int:
        """Returns how many trials it can take at once. Its own baseline is replayed, so no write is real."""
        await self.close()
        root, environment = order.root, order.environment
        if not root.is_dir():  # Ray has brought a copy
            root, environment = Path.cwd(), environment | {k: os.environ[k] for k in _THE_NODES_OWN if k in os.environ}
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tripup-"))
        settings = replace(order.settings, recordings=folder, record=False, refresh_model=False, yes=True)
        context = await self._stack.enter_async_context(open_context(root, settings, environment=environment))
        self._setup = setup = await self._stack.enter_async_context(set_up_scenario(context, order.job))
        self._known, self._counted = order.known, (0, 0)
        setup.recording.path.write_bytes(order.recording)
        setup.recording.claim = self._claim
        self._prepared = await with_model(await prepare(setup), order.model)
        return context.launcher.capacity

    async def run(self, sample: Sample) -> tuple[Trial, History, int, int]:
        """Also the upstream calls and tokens that it has not yet reported."""
        trial, history = await run_trial(self._prepared, sample)
        context = self._prepared.context
        (calls, tokens), self._counted = self._counted, (context.upstream.calls, context.budget.tokens)
        return trial, history, context.upstream.calls - calls, context.budget.tokens - tokens

    async def close(self) -> None:
        await self._stack.aclose()

    @asynccontextmanager
    async def _claim(self, key: str) -> AsyncIterator[None]:
        recording, scenario = self._setup.recording, self._setup.id
        await self._librarian.claim.remote(self._name, key)
        added = b""
        try:
            async with self._reading:
                for lines in await self._librarian.added.remote(scenario, self._known):
                    recording.absorb(lines)
                    self._known += 1
            entries = len(recording.entries)
            yield
            added = recording.excerpt(
                [entry for entry in recording.entries[entries:] if recording.masked(entry).key == key]
            )
        finally:
            await self._librarian.release.remote(scenario, key, added)
