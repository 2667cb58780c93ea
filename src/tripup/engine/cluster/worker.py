"""Runs trials on one node of a cluster."""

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
from tripup.engine.baseline import prepare, with_model, with_take
from tripup.engine.context import open_context
from tripup.engine.scenario import set_up_scenario
from tripup.engine.settings import Job, Settings
from tripup.engine.trial import Sample, run_trial

_NODE_VARIABLES = ("PATH", "HOME", "TMPDIR", "VIRTUAL_ENV")  # another machine keeps its own


@dataclass
class WorkOrder:
    """What a worker needs to run one scenario's trials."""

    root: Path
    environment: dict[str, str]
    settings: Settings
    job: Job
    model: str
    take: str  # that the run records, if it refreshes named trials
    recording: bytes
    additions_absorbed: int  # how many of the shared recording's additions the recording holds
    judge_replies: dict[str, bytes]  # by file name


class Worker:
    """The Ray actor of one node. It has the whole engine: its own proxy, warm forks and virtual clock."""

    def __init__(self, name: str, shared_recording: Any) -> None:
        self._name = name
        self._shared_recording = shared_recording
        self._stack = AsyncExitStack()
        self._calls_reported = 0
        self._tokens_reported = 0
        self._replies_reported: set[str] = set()
        self._reading = asyncio.Lock()

    async def prepare(self, order: WorkOrder) -> int:
        """Prepares a scenario, and returns how many trials it can run at once.

        Its own baseline is replayed, so no write is real.
        """
        await self.close()
        root = order.root
        environment = order.environment
        if not root.is_dir():  # Ray has brought a copy
            root = Path.cwd()
            environment = environment | {name: os.environ[name] for name in _NODE_VARIABLES if name in os.environ}
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tripup-"))
        settings = replace(order.settings, recordings=folder, record=False, refresh_model=False, yes=True)
        context = await self._stack.enter_async_context(open_context(root, settings, environment=environment))
        self._setup = setup = await self._stack.enter_async_context(set_up_scenario(context, order.job))
        self._additions_absorbed = order.additions_absorbed
        self._calls_reported = 0
        self._tokens_reported = 0
        self._replies_reported = set(order.judge_replies)
        context.judges.store.add_files(order.judge_replies)
        setup.recording.path.write_bytes(order.recording)
        setup.recording.claim = self._claim
        self._prepared = await with_model(await prepare(setup), order.model)
        if order.take:
            self._prepared = await with_take(self._prepared, order.take)
        return context.launcher.capacity

    async def run(self, sample: Sample) -> tuple[Trial, History, int, int, dict[str, bytes]]:
        """Runs a trial. Returns it and its history, with the calls, tokens and judge's replies not yet reported."""
        trial, history = await run_trial(self._prepared, sample)
        context = self._prepared.context
        calls = context.upstream.calls - self._calls_reported
        tokens = context.budget.tokens - self._tokens_reported
        self._calls_reported += calls
        self._tokens_reported += tokens
        replies = context.judges.store.files(self._replies_reported)
        self._replies_reported.update(replies)
        return trial, history, calls, tokens, replies

    async def close(self) -> None:
        """Lets go of the scenario that is prepared, if any."""
        await self._stack.aclose()

    @asynccontextmanager
    async def _claim(self, key: str) -> AsyncIterator[None]:
        """Wraps a live call: takes in what other workers have recorded before it, and shares its reply after it."""
        recording = self._setup.recording
        scenario = self._setup.id
        await self._shared_recording.claim.remote(self._name, key)
        added = b""
        try:
            async with self._reading:
                for lines in await self._shared_recording.additions.remote(scenario, self._additions_absorbed):
                    recording.absorb(lines)
                    self._additions_absorbed += 1
            entries_before = len(recording.entries)
            yield
            new_entries = recording.entries[entries_before:]
            added = recording.excerpt([entry for entry in new_entries if recording.masked(entry).key == key])
        finally:
            await self._shared_recording.release.remote(scenario, key, added)
