"""Runs many trials at once on this machine."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import TypeVar

from tripup.core.events import TrialFinished
from tripup.engine.incident.trial import run_incident
from tripup.engine.scenario import PreparedScenario
from tripup.engine.trial import Sample, run_trial

T = TypeVar("T")
R = TypeVar("R")


async def run_sample(prepared: PreparedScenario, sample: Sample) -> TrialFinished:
    """Runs one trial of a plan, whether of a sweep or of a production incident."""
    if prepared.traced:
        run = await run_incident(prepared, sample)
        return TrialFinished(run.trial, run.history)
    return TrialFinished(*await run_trial(prepared, sample))


async def run_trials(prepared: PreparedScenario, samples: Iterable[Sample]) -> AsyncGenerator[TrialFinished, None]:
    """Yields each trial as it finishes."""

    async with aclosing(
        as_finished(partial(run_sample, prepared), samples, prepared.context.launcher.capacity)
    ) as results:
        async for result in results:
            yield result


async def as_finished(work: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int) -> AsyncGenerator[R, None]:
    """Yields each result as it comes. Only `at_once` items are under way at a time, so that memory stays flat."""
    waiting = iter(items)
    running: set[asyncio.Future[R]] = set()
    try:
        while True:
            running |= {asyncio.ensure_future(work(item)) for item in itertools.islice(waiting, at_once - len(running))}
            if not running:
                return
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                running.discard(task)
                yield task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
