"""Sends trials to workers. A lost worker's trials run again elsewhere, and each is reported once."""

import asyncio
import itertools
from collections import Counter, deque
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
_CLOSE_WAIT = 10  # seconds


@dataclass(eq=False)
class _WorkerHandle:
    """What the driver knows of one worker."""

    name: str
    node: str
    cores: int
    actor: Any
    free_slots: int = 0  # how many more trials it may be given


class Cluster:
    """Runs a sweep's trials on a Ray cluster, with one worker on each node."""

    def __init__(self, ray: Any, context: RunContext) -> None:
        self._ray = ray
        self._context = context
        self._names = map(str, itertools.count())
        self._workers: list[_WorkerHandle] = []
        self._losses = 0
        self._additions_absorbed: Counter[str] = Counter()  # by scenario
        heads = [node["NodeID"] for node in ray.nodes() if node["Alive"] and _HEAD in node["Resources"]]
        home = next(iter(heads), ray.get_runtime_context().get_node_id())  # a cluster does not outlive its head
        self._shared_recording = self._actor_class(SharedRecording, home).remote()

    async def run_trials(
        self, prepared: PreparedScenario, samples: Iterable[Sample]
    ) -> AsyncGenerator[TrialFinished | Notice, None]:
        """Yields each trial as it finishes, and a notice for each worker that is lost."""
        waiting = deque(samples)
        # A future with no sample is that of a worker which is preparing the scenario.
        running: dict[asyncio.Future[Any], tuple[_WorkerHandle, Sample | None]] = {}

        def prepare(workers: list[_WorkerHandle]) -> None:
            for worker in workers:
                worker.free_slots = 0
                running[asyncio.ensure_future(worker.actor.prepare.remote(self._work_order(prepared)))] = worker, None

        if waiting:
            self._start_workers()
            prepare(self._workers)
        try:
            while running:
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for future in done:
                    worker, sample = running.pop(future)
                    try:
                        result = future.result()
                    except self._ray.exceptions.RayTaskError as error:
                        raise TripupError(f"on the Ray node {worker.node[:8]}: {error.cause}") from None
                    except self._ray.exceptions.RayError:
                        if sample:
                            waiting.appendleft(sample)
                        if worker in self._workers:
                            yield await self._drop_worker(worker)
                            prepare(self._start_workers())
                        continue
                    if sample:
                        worker.free_slots += 1
                        yield self._finished(*result)
                    else:
                        worker.free_slots += min(result, worker.cores * _TRIALS_PER_CORE)
                for worker in self._workers:
                    while worker.free_slots and waiting:
                        worker.free_slots -= 1
                        sample = waiting.popleft()
                        prepared.note_refreshed(sample.entry.case)
                        running[asyncio.ensure_future(worker.actor.run.remote(sample))] = worker, sample
            if waiting:
                raise TripupError("every Ray worker was lost. Mend the cluster, and finish with `tripup run --resume`.")
        finally:
            for future in running:
                future.cancel()
            await self._collect_recorded(prepared)

    async def close(self) -> None:
        """Asks every worker to clean up, and waits a short while for them."""
        closing = asyncio.gather(*(worker.actor.close.remote() for worker in self._workers), return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(closing, _CLOSE_WAIT)

    def _actor_class(self, kind: type, node: str) -> Any:
        """Returns a class as a Ray actor that can only be started on this node."""
        placement = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        return self._ray.remote(kind).options(num_cpus=0, scheduling_strategy=placement, max_concurrency=10_000)

    def _start_workers(self) -> list[_WorkerHandle]:
        """Starts a worker on each living node that has none, and returns the new ones."""
        nodes = [node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        if not nodes and not self._losses:
            raise TripupError("the Ray cluster has no node with a CPU. Add one, or leave out --executor.")
        if self._losses > _MOST_LOSSES * len(nodes):
            return []
        started = []
        for node in nodes:
            if all(worker.node != node["NodeID"] for worker in self._workers):
                name = next(self._names)
                actor = self._actor_class(Worker, node["NodeID"]).remote(name, self._shared_recording)
                started.append(_WorkerHandle(name, node["NodeID"], int(node["Resources"]["CPU"]), actor))
        self._workers += started
        return started

    async def _drop_worker(self, worker: _WorkerHandle) -> Notice:
        self._workers.remove(worker)
        self._losses += 1
        self._ray.kill(worker.actor)
        await self._shared_recording.release_all.remote(worker.name)
        left = count(len(self._workers), "worker")
        return Notice(f"A worker on the Ray node {worker.node[:8]} was lost, leaving {left}. Its trials run again.")

    def _work_order(self, prepared: PreparedScenario) -> WorkOrder:
        """Returns what a worker needs for this scenario, with an equal share of the tokens that are left."""
        context = self._context
        share = max(0, context.budget.limit - context.budget.tokens) // max(1, len(self._workers))
        settings = replace(context.settings, token_budget=share)
        environment = {**dotenv(context.root), **context.environment}
        recording = prepared.recording.path.read_bytes()
        return WorkOrder(
            context.root,
            environment,
            settings,
            prepared.job,
            prepared.runner.policy.model,
            prepared.recording.take,
            recording,
            self._additions_absorbed[prepared.id],
            context.judges.store.files(),
        )

    def _finished(self, trial: Any, history: Any, calls: int, tokens: int, replies: dict[str, bytes]) -> TrialFinished:
        """Returns the event for a worker's trial, counts what it spent, and keeps its judge's new replies."""
        self._context.judges.store.add_files(replies)
        self._context.upstream.add_calls(calls)
        self._context.budget.tokens += tokens
        return TrialFinished(trial, history)

    async def _collect_recorded(self, prepared: PreparedScenario) -> None:
        """Adds what the workers recorded to the recording here, so that the next run need not ask for it."""
        added = await self._shared_recording.additions.remote(prepared.id, self._additions_absorbed[prepared.id])
        self._additions_absorbed[prepared.id] += len(added)
        for lines in added:
            prepared.recording.absorb(lines)


@asynccontextmanager
async def open_cluster(context: RunContext) -> AsyncIterator[Cluster]:
    """Connects to the cluster, and closes its workers afterwards. Ray's errors are raised as TripupError."""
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
