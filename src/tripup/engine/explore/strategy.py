"""The strategy of `tripup explore`: combinations of faults, a reliability grid, or generated inputs."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass

from tripup.core.events import Event, Explored, Notice, Planned, RunStarted, TrialFinished
from tripup.core.exploration import Exploration, Minimal, Wording
from tripup.core.text import count
from tripup.core.verdicts import Outcome
from tripup.engine.caveats import limits_of
from tripup.engine.context import RunContext
from tripup.engine.explore.candidates import moves
from tripup.engine.explore.combinations import combinations
from tripup.engine.explore.paraphrase import paraphrases
from tripup.engine.explore.reliability import Grid, reliability
from tripup.engine.explore.runs import Runs
from tripup.engine.explore.search import Search
from tripup.engine.explore.shrinking import Shrunk
from tripup.engine.explore.variants import variants
from tripup.engine.loop import Strategy, run_strategy
from tripup.engine.scenario import PreparedScenario
from tripup.engine.settings import Job
from tripup.errors import TripupError
from tripup.faults.plan.spec import format_case


@dataclass(frozen=True, kw_only=True)
class ExploreOptions:
    """What to explore: a grid if there is one, generated inputs if asked, and otherwise combinations of faults."""

    budget: int  # for each scenario
    most_faults: int
    only: tuple[str, ...]
    grid: Grid | None
    profile: str
    paraphrase: str
    generate: bool
    command: Callable[[Job, str], str]  # gives the line that runs a job under a --fault value


def explore(context: RunContext, brief: ExploreOptions) -> AsyncGenerator[Event, None]:
    """Yields the events of an exploration."""
    return run_strategy(context, Explore(brief))


class Explore(Strategy):
    """Chooses each next trial from what the earlier ones showed, until the budget is spent."""

    def __init__(self, brief: ExploreOptions) -> None:
        self._brief = brief
        self._indexes = itertools.count()
        self._has_tried = False

    async def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        async with aclosing(_scenario(prepared, self._brief, self._indexes)) as events:
            async for event in events:
                self._has_tried |= isinstance(event, TrialFinished)
                yield event

    def conclude(self, started: RunStarted) -> None:
        if not self._has_tried:
            only = self._brief.only
            faults = f"--only {','.join(only)}: no such fault" if only else "no fault or input"
            raise TripupError(
                f"{faults} could be tried on this agent. `tripup run --plan` lists the faults that apply."
            )


async def _scenario(
    prepared: PreparedScenario, brief: ExploreOptions, indexes: Iterator[int]
) -> AsyncGenerator[Event, None]:
    scenario = prepared.scenario()
    scenario.limits, scenario.left_out = limits_of(prepared), list(prepared.context.held_out.notes)
    yield Planned(scenario, [], brief.budget)
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    runs = Runs(prepared, brief.budget, indexes, events.put_nowait)
    work = asyncio.create_task(_exploration(runs, brief, scenario.left_out))
    work.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
    finally:
        work.cancel()
        await asyncio.wait([work])
    scenario.exploration = work.result()
    scenario.planned = runs.spent
    yield Explored(scenario)


async def _exploration(runs: Runs, brief: ExploreOptions, left_out: list[str]) -> Exploration:
    found = Exploration(budget=brief.budget, profile=brief.profile, k=brief.grid.k if brief.grid else 1)
    if brief.grid:
        failures = reliability(runs, brief.grid, await _wordings(runs, brief, brief.grid.variants), found.cells)
    elif brief.generate:
        from tripup.engine.explore.generating import generate  # Hypothesis is an extra

        failures = generate(runs)
    else:
        failures = _combinations(runs, brief, found, left_out)
    found.minimal = [await _confirmed(runs, shrunk, brief) async for shrunk in failures]
    severity = [outcome.value for outcome in Outcome]
    # The sweep finds what one fault can do, so of two that are as bad, the combination is the news.
    found.minimal.sort(key=lambda minimal: (severity.index(minimal.outcome), not minimal.complete, minimal.faults < 2))
    found.spent = runs.spent
    return found


async def _combinations(
    runs: Runs, brief: ExploreOptions, found: Exploration, left_out: list[str]
) -> AsyncIterator[Shrunk]:
    prepared, context = runs.prepared, runs.prepared.context
    usable = [
        move for move in moves(brief.only, bool(prepared.job.agent.resume)) if not context.held_out.hides((move.spec,))
    ]
    search = Search(prepared.baseline, usable, context.settings.seed, brief.most_faults)
    async for shrunk in combinations(runs, search):
        yield shrunk
    found.paths, found.equivalent = len(search.detours), search.equivalent
    if search.take(1):
        left_out.append("the schedules that the budget did not reach; raise --budget, or change --seed")
    left_out.append(f"schedules of more than {count(brief.most_faults, 'fault')}")


async def _wordings(runs: Runs, brief: ExploreOptions, number: int) -> list[Wording]:
    """With a model set, a quarter of them are its."""
    prepared, written = runs.prepared, list[Wording]()
    if brief.paraphrase and number:
        written = await paraphrases(prepared, brief.paraphrase, wanted := max(1, number // 4))
        if len(written) < wanted:
            why = "the rest were repeats, or changed an id or a figure"
            runs.emit(Notice(f"{len(written)} of {count(wanted, 'paraphrase')} could be used: {why}."))
    seeded = variants(prepared.job.opening, number, prepared.context.settings.seed) if number else []
    others = [one for one in seeded if all(one.text != other.text for other in written)]
    return others[: number - len(written)] + written


async def _confirmed(runs: Runs, shrunk: Shrunk, brief: ExploreOptions) -> Minimal:
    tried, reruns = shrunk.tried, await runs.confirm(shrunk.tried)
    assert tried.way
    spec, by_faults_alone = format_case(tried.case), tried.case and not tried.wording
    command = brief.command(runs.prepared.job, spec) if by_faults_alone else f"tripup replay {tried.trial.id}"
    return Minimal(
        trial=tried.trial.id,
        outcome=tried.way.outcome,
        check=tried.way.check,
        spec=spec,
        faults=len(tried.case),
        wording=tried.trial.wording,
        shrunk_from=shrunk.size_before,
        complete=shrunk.complete,
        reruns=len(reruns),
        confirmed=sum(reruns),
        command=runs.prepared.context.secrets.hide(command),
    )
