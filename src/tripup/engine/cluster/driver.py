"""Hands trials to workers. A lost worker's trials run again elsewhere, and each is reported once."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from tripup.core.events import Notice, TrialFinished
from tripup.core.text import clip, count
from tripup.engine.cluster.connection import connected
from tripup.engine.cluster.shared_recording import SharedRecording
from tripup.engine.cluster.worker import Worker, WorkOrder
from tripup.engine.context import RunContext, dotenv
from tripup.engine.scenario import PreparedScenario
from tripup.engine.trial import Sample
from tripup.errors import TripupError

_TRIALS_PER_CORE = 4  # enough to overlap those that wait, and few enough to leave work for a faster node
_HEAD = "node:__internal_head__"
_MOST_LOSSES = 5  # for each node; after that it is no accident


@dataclass(eq=False)
class _Hand:
    name: str
    node: str
    cores: int
    actor: Any
    room: int = 0  # how many more trials it may be given


class Cluster:
    def __init__(self, ray: Any, context: RunContext) -> None:
        self._ray, self._context = ray, context
        self._names = map(str, itertools.count())
        self._hands: list[_Hand] = []
        self._losses = 0
        self._known: dict[str, int] = {}
        heads = [node["NodeID"] for node in ray.nodes() if node["Alive"] and _HEAD in node["Resources"]]
        home = next(iter(heads), ray.get_runtime_context().get_node_id())  # a cluster does not outlive its head
        self._librarian = self._actor(SharedRecording, home).remote()

    async def run_trials(
        self, prepared: PreparedScenario, samples: Iterable[Sample]
    ) -> AsyncGenerator[TrialFinished | Notice, None]:
        waiting = deque(samples)
        running: dict[asyncio.Future[Any], tuple[_Hand, Sample | None]] = {}

        def prepare(hands: list[_Hand]) -> None:
            for hand in hands:
                hand.room = 0
                running[asyncio.ensure_future(hand.actor.prepare.remote(self._order(prepared)))] = hand, None

        if waiting:
            self._hire()
            prepare(self._hands)
        try:
            while running:
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for future in done:
                    hand, sample = running.pop(future)
                    try:
                        result = future.result()
                    except self._ray.exceptions.RayTaskError as error:
                        raise TripupError(f"on the Ray node {hand.node[:8]}: {error.cause}") from None
                    except self._ray.exceptions.RayError:
                        waiting.extendleft([sample] if sample else [])
                        if hand in self._hands:
                            yield await self._lose(hand)
                            prepare(self._hire())
                        continue
                    hand.room += 1 if sample else min(result, hand.cores * _TRIALS_PER_CORE)
                    if sample:
                        yield self._finished(*result)
                for hand in self._hands:
                    while hand.room and waiting:
                        hand.room, sample = hand.room - 1, waiting.popleft()
                        running[asyncio.ensure_future(hand.actor.run.remote(sample))] = hand, sample
            if waiting:
                raise TripupError("every Ray worker was lost. Mend the cluster, and finish with `tripup run --resume`.")
        finally:
            for future in running:
                future.cancel()
            await self._collect(prepared)

    async def close(self) -> None:
        closing = asyncio.gather(*(hand.actor.close.remote() for hand in self._hands), return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(closing, 10)

    def _actor(self, kind: type, node: str) -> Any:
        placement = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        return self._ray.remote(kind).options(num_cpus=0, scheduling_strategy=placement, max_concurrency=10_000)

    def _hire(self) -> list[_Hand]:
        """A worker for each living node that has none."""
        nodes = [node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        if not nodes and not self._losses:
            raise TripupError("the Ray cluster has no node with a CPU. Add one, or leave out --executor.")
        hired = []
        for node in nodes if self._losses <= _MOST_LOSSES * len(nodes) else ():
            if all(hand.node != node["NodeID"] for hand in self._hands):
                name = next(self._names)
                actor = self._actor(Worker, node["NodeID"]).remote(name, self._librarian)
                hired.append(_Hand(name, node["NodeID"], int(node["Resources"]["CPU"]), actor))
        self._hands += hired
        return hired

    async def _lose(self, hand: _Hand) -> Notice:
        self._hands.remove(hand)
        self._losses += 1
        self._ray.kill(hand.actor)
        await self._librarian.forget.remote(hand.name)
        left = count(len(self._hands), "worker")
        return Notice(f"A worker on the Ray node {hand.node[:8]} was lost, leaving {left}. Its trials run again.")

    def _order(self, prepared: PreparedScenario) -> WorkOrder:
        context = self._context
        share = max(0, context.budget.limit - context.budget.tokens) // max(1, len(self._hands))
        settings = replace(context.settings, token_budget=share)
        environment, recording = {**dotenv(context.root), **context.environment}, prepared.recording.path.read_bytes()
        return WorkOrder(
            context.root,
            environment,
            settings,
            prepared.job,
            prepared.runner.policy.model,
            recording,
            self._known.get(prepared.id, 0),
        )

    def _finished(self, trial: Any, history: Any, calls: int, tokens: int) -> TrialFinished:
        self._context.upstream.add_calls(calls)
        self._context.budget.tokens += tokens
        return TrialFinished(trial, history)

    async def _collect(self, prepared: PreparedScenario) -> None:
        """Bring home what the workers recorded, so that the next run need not ask for it."""
        added = await self._librarian.added.remote(prepared.id, self._known.get(prepared.id, 0))
        self._known[prepared.id] = self._known.get(prepared.id, 0) + len(added)
        for lines in added:
            prepared.recording.absorb(lines)


@asynccontextmanager
async def open_cluster(context: RunContext) -> AsyncIterator[Cluster]:
    if context.settings.live_writes:
        raise TripupError("--writes live runs one trial at a time against one backend. Leave out --executor ray.")
    with connected(context.root, context.scratch) as ray:
        cluster = Cluster(ray, context)
        try:
            yield cluster
        except ray.exceptions.RayError as error:
            why = clip(str(error), 200)
            raise TripupError(
                f"the Ray cluster failed: {why} Mend it, and finish with `tripup run --resume`."
            ) from None
        finally:
            await cluster.close()
