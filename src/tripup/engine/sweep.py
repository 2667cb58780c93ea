"""The default strategy: every fault at every kind of call, or the cases that the user named."""

import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager

from tripup.core.calls import History, Source
from tripup.core.events import Event, Notice, Planned, PlannedTrial, TrialFinished
from tripup.core.text import count
from tripup.core.verdicts import Scenario
from tripup.engine.boundary_cases import sweep_with_surprises
from tripup.engine.caveats import limits_of
from tripup.engine.context import RunContext
from tripup.engine.estimating import estimate_of, note_recorded
from tripup.engine.incident.trial import entry_of
from tripup.engine.known_problems import with_known_problems
from tripup.engine.loop import Strategy, run_strategy
from tripup.engine.parallel import run_trials
from tripup.engine.scenario import PreparedScenario
from tripup.engine.trial import Sample
from tripup.faults.plan.planner import Plan, PlanEntry
from tripup.faults.plan.spec import format_case

Execute = Callable[[PreparedScenario, list[Sample]], AsyncGenerator[Event, None]]
Finished = Collection[tuple[str, str, int]]  # the id, model and repeat of each trial


async def sweep(context: RunContext, run: str = "", finished: Finished = ()) -> AsyncGenerator[Event, None]:
    """Yields the events of a sweep. To complete an earlier run, give its id and the trials that it finished."""
    async with _executor(context) as execute, aclosing(run_strategy(context, Sweep(execute, finished), run)) as events:
        async for event in events:
            yield event


class Sweep(Strategy):
    """Plans all of a scenario's trials beforehand, and runs those of this shard that are not yet finished."""

    def __init__(self, execute: Execute, finished: Finished = ()) -> None:
        self._execute = execute
        self._finished = finished
        self._indexes = itertools.count()

    async def trials(self, prepared: PreparedScenario) -> AsyncGenerator[Event, None]:
        settings = prepared.context.settings
        model = prepared.runner.policy.model
        scenario, samples = plan_of(prepared, self._indexes)
        shard, shards = settings.shard or (1, 1)
        ours = [sample for sample in samples if sample.index % shards == shard - 1]
        ours = [sample for sample in ours if (sample.entry.id, model, sample.repeat) not in self._finished]
        execute = run_trials if prepared.traced else self._execute  # a worker has no trace to answer from
        async with aclosing(announce_and_run(prepared, scenario, ours, execute)) as events:
            async for event in events:
                yield event


async def announce_and_run(
    prepared: PreparedScenario,
    scenario: Scenario,
    samples: list[Sample],
    execute: Execute = run_trials,
    title: str = "",
) -> AsyncGenerator[Event, None]:
    """Yields the plan with its estimate, and then runs the trials, the most telling first."""
    context = prepared.context
    estimate = estimate_of(prepared, samples)
    yield Planned(scenario, planned(samples), title=title, estimate=estimate)
    left = context.budget.limit - context.budget.tokens
    if estimate.tokens > left:
        yield Notice(_over_budget(left, context.settings.quick))
    if context.settings.plan_only:
        return

    recorded_before = len(prepared.recording.entries)
    entries = {sample.entry.id: sample.entry for sample in samples}
    answered = []
    in_order = sorted(samples, key=lambda sample: (sample.repeat, sample.entry.rank))
    async with aclosing(execute(prepared, in_order)) as events:
        async for event in events:
            if isinstance(event, TrialFinished) and _got_every_reply(event.history):
                answered.append(entries[event.trial.id])
            yield event
    if len(prepared.recording.entries) > recorded_before:  # a run that learns nothing leaves the recording alone
        note_recorded(prepared, answered)


def _got_every_reply(history: History) -> bool:
    return not history.trouble and all(call.source is not Source.MISS for call in history.model_calls)


def _over_budget(tokens_left: int, is_quick: bool) -> str:
    remedy = "Raise --token-budget" if is_quick else "Raise --token-budget, or pass --quick"
    return (
        f"The estimate is above the {count(max(tokens_left, 0), 'token')} left in the budget. The most telling trials "
        f"run first, and those that the budget does not reach are inconclusive. {remedy}."
    )


@asynccontextmanager
async def _executor(context: RunContext) -> AsyncIterator[Execute]:
    """Gives the function that runs trials: on this machine, or on a cluster."""
    if context.settings.executor == "local" or context.settings.plan_only:
        yield run_trials
        return
    from tripup.engine.cluster.driver import open_cluster

    async with open_cluster(context) as cluster:
        yield cluster.run_trials


def plan_of(prepared: PreparedScenario, indexes: Iterator[int]) -> tuple[Scenario, list[Sample]]:
    """Plans a scenario's trials. Returns the scenario's record, and the trials numbered from `indexes`."""
    settings = prepared.context.settings
    scenario = prepared.scenario()
    planner = prepared.planner()
    if prepared.traced:
        plan = Plan([entry_of(prepared)])
    elif settings.cases:
        plan = planner.named(settings.cases)
    else:
        plan = sweep_with_surprises(planner, prepared.baseline, settings.config.intent)
        plan = with_known_problems(plan, planner, settings.known_problems)
    plan = prepared.context.held_out.withhold(plan)
    samples = samples_of(plan.entries, settings.repeat, indexes)
    scenario.planned = len(samples) * max(1, len(settings.models))
    scenario.left_out = plan.left_out
    if settings.cases_of_others:
        scenario.left_out += [f"saved cases whose `agent` is another: {', '.join(settings.cases_of_others)}"]
    scenario.limits = limits_of(prepared)
    return scenario, samples


def samples_of(entries: Iterable[PlanEntry], repeats: int, indexes: Iterator[int]) -> list[Sample]:
    """Returns a sample for each repeat of each entry, numbered from `indexes`."""
    return [Sample(entry, next(indexes), repeat) for entry, repeat in itertools.product(entries, range(repeats))]


def planned(samples: Iterable[Sample]) -> list[PlannedTrial]:
    """Returns the record of each sample for a `Planned` event. The repeats of a case share one."""
    trials: list[PlannedTrial] = []
    for entry, repeats in itertools.groupby(samples, key=lambda sample: sample.entry):
        trials += [PlannedTrial(entry.id, format_case(entry.case), entry.where)] * sum(1 for _ in repeats)
    return trials
