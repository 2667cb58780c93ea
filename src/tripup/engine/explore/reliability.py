"""Runs each wording at each fault rate, and counts how often the job gets done."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, replace
from itertools import product

from tripup.core.exploration import ReliabilityCell, Wording
from tripup.core.text import count
from tripup.core.verdicts import Outcome
from tripup.engine.explore.combinations import Failures, reserve
from tripup.engine.explore.random_faults import FaultProfile
from tripup.engine.explore.result import TrialResult
from tripup.engine.explore.runs import Runs
from tripup.engine.explore.shrinking import Shrunk
from tripup.engine.scenario import PreparedScenario
from tripup.errors import TripupError

AS_WRITTEN = "as written"
_MOST_DRAWS = 20  # for each run of the budget; most at a low rate bring no fault, and cost nothing


@dataclass(frozen=True)
class Grid:
    """What a measure of reliability covers: each wording of the task, at each rate of faults."""

    profile: FaultProfile
    rates: tuple[float, ...]
    variants: int  # how many wordings there are, besides the task as written
    k: int  # of pass^k: the runs in a group

    @property
    def smallest(self) -> int:
        """The runs that it takes to fill every cell once."""
        return (1 + self.variants) * len(self.rates) * self.k

    def check(self, budget: int) -> None:
        """Raises TripupError if the budget cannot fill every cell once."""
        if budget < self.smallest:
            raise TripupError(
                f"--budget {budget} is too small: {count(1 + self.variants, 'wording')} at "
                f"{count(len(self.rates), 'rate')}, {count(self.k, 'run')} each, take {self.smallest:,}. "
                "Raise it, or ask for fewer."
            )


async def reliability(
    runs: Runs, grid: Grid, variants: list[Wording], cells: list[ReliabilityCell]
) -> AsyncIterator[Shrunk]:
    """Runs the grid and adds its figures to `cells`. Then yields each distinct failure, shrunk."""
    measurement = _Measurement(runs, grid, variants)
    cells += measurement.cells.values()
    await measurement.run()
    failures = Failures(runs)
    for result in sorted(measurement.failed, key=lambda result: (len(result.case), result.wording is not None)):
        shrunk = await failures.shrink_if_new(result)
        if shrunk:
            yield shrunk


class _Measurement:
    """Fills a grid's cells in rounds. A round has one group of k runs for each wording at each rate."""

    def __init__(self, runs: Runs, grid: Grid, variants: list[Wording]) -> None:
        self._runs = runs
        self._grid = grid
        self._wordings = [None, *variants]  # None is the task as written
        is_live = runs.prepared.context.settings.model == "live"
        self._samples_anew = grid.k > 1 and is_live and bool(runs.baseline.model_calls)
        pairs = product(map(_kind, self._wordings), grid.rates)
        self.cells = {(kind, rate): ReliabilityCell(wording=kind, rate=rate) for kind, rate in pairs}
        self.failed: list[TrialResult] = []

    async def run(self) -> None:
        """Runs the rate of 0 once, and then the other rates for as many rounds as the budget allows."""
        runs = self._runs
        grid = self._grid
        reserved = max(reserve(runs.left), runs.left // 10)
        # A run with no fault stands for every later draw that brings none. Against a recording, a second is the same.
        zero_rates = [rate for rate in grid.rates if not rate]
        await self._run_rounds(zero_rates, range(1), grid.k if self._samples_anew else 1)

        rates = [rate for rate in grid.rates if rate]
        round_size = len(self._wordings) * len(rates) * grid.k
        done = 0
        while round_size and done * round_size < _MOST_DRAWS * runs.budget:
            rounds = (runs.left - reserved) // round_size
            if not done:
                rounds = max(1, rounds)
            if rounds <= 0:
                break
            await self._run_rounds(rates, range(done, done + rounds), grid.k)
            done += rounds

    async def _run_rounds(self, rates: list[float], rounds: range, k: int) -> None:
        runs = self._runs
        seed = runs.prepared.context.settings.seed
        work = []
        cells = []  # one for each group
        for round_number, (wording_number, wording), rate in product(rounds, enumerate(self._wordings), rates):
            cells.append(self.cells[_kind(wording), rate])
            for repeat in range(k):
                draw = f"{seed} {runs.prepared.id} {round_number} {wording_number} {rate} {repeat}"
                is_first = round_number == 0 and repeat == 0
                profile = replace(self._grid.profile, rate=rate, draw=draw)
                work.append(runs.random_run(wording, profile, fresh=self._samples_anew and not is_first))
        results = await runs.gather(work)
        for index, cell in enumerate(cells):
            _add_group(cell, results[index * k : (index + 1) * k], runs.prepared)
        self.failed += [result for result in results if result.signature]


def _kind(wording: Wording | None) -> str:
    return wording.kind if wording else AS_WRITTEN


def _successful_outcomes(prepared: PreparedScenario) -> Collection[Outcome]:
    """Returns the outcomes in which the agent has done its job."""
    if prepared.job.task.outcomes:
        return prepared.job.task.outcomes
    if prepared.baseline_escalates:
        return (Outcome.RECOVERED, Outcome.ESCALATED)
    return (Outcome.RECOVERED,)


def _add_group(cell: ReliabilityCell, group: list[TrialResult], prepared: PreparedScenario) -> None:
    """Adds a group of runs to a cell's figures."""
    successful = _successful_outcomes(prepared)
    judged = [result for result in group if result.trial.passed is not None]
    passed = [result for result in judged if result.trial.passed]
    succeeded = sum(result.trial.outcome in successful for result in passed)
    cell.runs += len(judged)
    cell.passed += len(passed)
    cell.succeeded += succeeded
    for result in judged:
        cell.calls += sum(not call.carried_by for call in result.history.calls)
        cell.faulted += len(result.case)
    # A group with an inconclusive run counts only if another run has already settled that it is not steady.
    if len(judged) == len(group) or succeeded < len(judged):
        cell.groups += 1
    if succeeded == len(group):
        cell.steady += 1
