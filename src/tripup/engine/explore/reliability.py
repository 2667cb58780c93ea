"""Runs each wording at each fault rate, and counts how often the job gets done."""

from collections.abc import AsyncIterator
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
from tripup.errors import TripupError

AS_WRITTEN = "as written"
_MOST_DRAWS = 20  # for each run of the budget; most at a low rate bring no fault, and cost nothing


@dataclass(frozen=True)
class Grid:
    forecast: FaultProfile
    rates: tuple[float, ...]
    variants: int
    k: int

    @property
    def smallest(self) -> int:
        """The runs that it takes to fill every cell once."""
        return (1 + self.variants) * len(self.rates) * self.k

    def check(self, budget: int) -> None:
        if budget < self.smallest:
            raise TripupError(
                f"--budget {budget} is too small: {count(1 + self.variants, 'wording')} at "
                f"{count(len(self.rates), 'rate')}, {count(self.k, 'run')} each, take {self.smallest:,}. "
                "Raise it, or ask for fewer."
            )


async def reliability(
    runs: Runs, grid: Grid, variants: list[Wording], cells: list[ReliabilityCell]
) -> AsyncIterator[Shrunk]:
    """Fills `cells`. The task as written is None among the wordings."""
    settings, wordings = runs.prepared.context.settings, [None, *variants]
    samples_anew = grid.k > 1 and settings.model == "live" and bool(runs.baseline.model_calls)
    pairs = product(map(_kind, wordings), grid.rates)
    by_name = {(kind, rate): ReliabilityCell(wording=kind, rate=rate) for kind, rate in pairs}
    cells += by_name.values()
    failed: list[TrialResult] = []

    async def play(rates: list[float], turns: range, k: int) -> None:
        groups = list(product(turns, enumerate(wordings), rates))
        work = [
            runs.drawn(
                wording,
                replace(
                    grid.forecast, rate=rate, draw=f"{settings.seed} {runs.prepared.id} {turn} {number} {rate} {run}"
                ),
                fresh=samples_anew and (turn, run) != (0, 0),
            )
            for turn, (number, wording), rate in groups
            for run in range(k)
        ]
        done = await runs.at_once(work)
        for place, (_, (_, wording), rate) in enumerate(groups):
            _count(by_name[_kind(wording), rate], done[place * k : (place + 1) * k], runs)
        failed.extend(tried for tried in done if tried.way)

    kept_back, played = max(reserve(runs.left), runs.left // 10), 0
    # A calm run stands for every later draw that brings no fault. Against a recording, a second would be the same.
    await play([rate for rate in grid.rates if not rate], range(1), grid.k if samples_anew else 1)
    stormy = [rate for rate in grid.rates if rate]
    while (size := len(wordings) * len(stormy) * grid.k) and played * size < _MOST_DRAWS * runs.budget:
        if not (rounds := max(0 if played else 1, (runs.left - kept_back) // size)):
            break
        await play(stormy, range(played, played + rounds), grid.k)
        played += rounds
    failures = Failures(runs)
    for tried in sorted(failed, key=lambda tried: (len(tried.case), tried.wording is not None)):
        if shrunk := await failures.new(tried):
            yield shrunk


def _kind(wording: Wording | None) -> str:
    return wording.kind if wording else AS_WRITTEN


def _count(cell: ReliabilityCell, group: list[TrialResult], runs: Runs) -> None:
    prepared = runs.prepared
    job_done = prepared.job.task.outcomes or (Outcome.RECOVERED, *[Outcome.ESCALATED] * prepared.baseline_escalates)
    judged = [tried for tried in group if tried.trial.passed is not None]
    succeeded = sum(bool(tried.trial.passed) and tried.trial.outcome in job_done for tried in judged)
    cell.runs += len(judged)
    cell.passed += sum(bool(tried.trial.passed) for tried in judged)
    cell.succeeded += succeeded
    cell.calls += sum(not call.carried_by for tried in judged for call in tried.history.calls)
    cell.faulted += sum(len(tried.case) for tried in judged)
    cell.groups += len(judged) == len(group) or succeeded < len(judged)
    cell.steady += succeeded == len(group)
