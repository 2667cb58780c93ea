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
from tripup.engine.explore.candidates import candidate_faults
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
    most_faults: int  # in one trial
    only: tuple[str, ...]  # the names and families of the faults to use; empty for all
    grid: Grid | None
    profile: str  # the name of the grid's profile
    paraphrase: str  # the model that writes paraphrases, if any
    generate: bool
    command: Callable[[Job, str], str]  # gives the line that runs a job under a --fault value


def explore(context: RunContext, options: ExploreOptions) -> AsyncGenerator[Event, None]:
    """Yields the events of an exploration."""
    return run_strategy(context, Explore(options))


class Explore(Strategy):
    """Chooses each next trial from what the earlier ones showed, until the budget is spent."""

    def __init__(self, options: ExploreOptions) -> None:
        self._options = options
        self._indexes = itertools.count()
        self._has_run_a_trial = False

    async def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        async with aclosing(_scenario_events(prepared, self._options, self._indexes)) as events:
            async for event in events:
                self._has_run_a_trial |= isinstance(event, TrialFinished)
                yield event

    def conclude(self, started: RunStarted) -> None:
        if not self._has_run_a_trial:
            only = self._options.only
            faults = f"--only {','.join(only)}: none of these faults" if only else "no fault or input"
            raise TripupError(
                f"{faults} could be tried on this agent. `tripup run --plan` lists the faults that apply."
            )


async def _scenario_events(
    prepared: PreparedScenario, options: ExploreOptions, indexes: Iterator[int]
) -> AsyncGenerator[Event, None]:
    """Explores one scenario in a task of its own, and yields the events that the task emits."""
    scenario = prepared.scenario()
    scenario.limits = limits_of(prepared)
    scenario.left_out = list(prepared.context.held_out.notes)
    yield Planned(scenario, [], options.budget)
    events: asyncio.Queue[Event | None] = asyncio.Queue()  # None marks the end
    runs = Runs(prepared, options.budget, indexes, events.put_nowait)
    work = asyncio.create_task(_exploration(runs, options, scenario.left_out))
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


async def _exploration(runs: Runs, options: ExploreOptions, left_out: list[str]) -> Exploration:
    """Runs the kind of exploration that was asked for, and confirms its failures. It adds to `left_out`."""
    grid = options.grid
    exploration = Exploration(budget=options.budget, profile=options.profile, k=grid.k if grid else 1)
    if grid:
        failures = reliability(runs, grid, await _wordings(runs, options, grid.variants), exploration.cells)
    elif options.generate:
        from tripup.engine.explore.generating import generate  # Hypothesis is an extra

        failures = generate(runs)
    else:
        failures = _combinations(runs, options, exploration, left_out)
    exploration.minimal = [await _confirmed(runs, shrunk, options) async for shrunk in failures]
    exploration.minimal.sort(key=_report_order)
    exploration.spent = runs.spent
    return exploration


def _report_order(minimal: Minimal) -> tuple[int, bool, bool]:
    """Puts the worst failure first. The sweep finds what one fault can do, so a combination goes before one as bad."""
    severity = [outcome.value for outcome in Outcome]
    return severity.index(minimal.outcome), not minimal.complete, minimal.faults < 2


async def _combinations(
    runs: Runs, options: ExploreOptions, exploration: Exploration, left_out: list[str]
) -> AsyncIterator[Shrunk]:
    """Yields the failures of a search, and then notes what it covered in `exploration` and what not in `left_out`."""
    prepared = runs.prepared
    context = prepared.context
    candidates = candidate_faults(options.only, resumable=prepared.runner.resumes)
    usable = [candidate for candidate in candidates if not context.held_out.hides((candidate.spec,))]
    search = Search(prepared.baseline, usable, context.settings.seed, options.most_faults)
    async for shrunk in combinations(runs, search):
        yield shrunk
    exploration.paths = len(search.detours)
    exploration.equivalent = search.equivalent
    if search.take(1):
        left_out.append("the schedules that the budget did not reach; raise --budget, or change --seed")
    left_out.append(f"schedules of more than {count(options.most_faults, 'fault')}")


async def _wordings(runs: Runs, options: ExploreOptions, number: int) -> list[Wording]:
    """Returns this many other wordings of the task. If a model is set to paraphrase, it writes a quarter of them."""
    if not number:
        return []
    prepared = runs.prepared
    by_model: list[Wording] = []
    if options.paraphrase:
        wanted = max(1, number // 4)
        by_model = await paraphrases(prepared, options.paraphrase, wanted)
        if len(by_model) < wanted:
            why = "the rest were repeats, or changed an id or a figure"
            runs.emit(Notice(f"{len(by_model)} of {count(wanted, 'paraphrase')} could be used: {why}."))
    taken = {wording.text for wording in by_model}
    seeded = variants(prepared.job.opening, number, prepared.context.settings.seed)
    others = [wording for wording in seeded if wording.text not in taken]
    return others[: number - len(by_model)] + by_model


async def _confirmed(runs: Runs, shrunk: Shrunk, options: ExploreOptions) -> Minimal:
    """Reruns a shrunk failure, and returns the record of it that reports show."""
    result = shrunk.result
    reruns = await runs.confirm(result)
    assert result.signature
    spec = format_case(result.case)
    if result.case and not result.wording:
        command = options.command(runs.prepared.job, spec)
    else:
        command = f"tripup replay {result.trial.id}"
    return Minimal(
        trial=result.trial.id,
        outcome=result.signature.outcome,
        check=result.signature.check,
        spec=spec,
        faults=len(result.case),
        wording=result.trial.wording,
        shrunk_from=shrunk.size_before,
        complete=shrunk.complete,
        reruns=len(reruns),
        confirmed=sum(reruns),
        command=runs.prepared.context.secrets.hide(command),
    )
