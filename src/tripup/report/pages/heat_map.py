"""Faults down, the baseline's steps across, and the worst outcome in each cell."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from tripup.core import words
from tripup.core.targets import general, plain
from tripup.core.verdicts import Outcome, Scenario, Trial
from tripup.report.statistics import family_of

# So that no meaning is in colour alone.
SIGNS = dict(zip(Outcome, "✕≠∅∞!~½↑✓?", strict=True))
_MOST_COLUMNS = 20  # past this, neighbouring steps share one
_MOST_WORDS = 7  # columns that have room for an outcome's name


class Column(Struct):
    title: str
    detail: str


class HeatMapCell(Struct):
    worst: Trial
    trials: int = 0
    failed: int = 0


class HeatMapRow(Struct):
    family: str
    fault: str
    cells: dict[int, HeatMapCell]  # by column


class HeatMap(Struct):
    title: str
    columns: list[Column]
    rows: list[HeatMapRow]

    @property
    def compact(self) -> bool:
        return len(self.columns) > _MOST_WORDS


def maps(worst_first: Iterable[Trial], scenarios: Mapping[str, Scenario]) -> list[HeatMap]:
    """One for each agent and model."""
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in worst_first:
        if trial.faults:
            agent = scenarios[trial.scenario].agent if trial.scenario in scenarios else ""
            groups[", with ".join(filter(None, (agent, trial.model)))].append(trial)
    return [_map(title, trials) for title, trials in groups.items()]


def _map(title: str, trials: list[Trial]) -> HeatMap:
    steps: dict[tuple[str, int], float] = {}
    for trial in trials:
        steps[_place(trial)] = min(steps.get(_place(trial), math.inf), trial.faults[0].step or math.inf)
    places = sorted(steps, key=lambda place: (steps[place], place))
    width = math.ceil(len(places) / _MOST_COLUMNS)
    column_of = {place: number // width for number, place in enumerate(places)}
    rows: dict[tuple[str, str], HeatMapRow] = {}
    for trial in trials:
        name = (
            (family_of(trial), words.fault_label(trial)) if len(trial.faults) == 1 else ("combined", "several faults")
        )
        cell = rows.setdefault(name, HeatMapRow(*name, {})).cells.setdefault(
            column_of[_place(trial)], HeatMapCell(trial)
        )
        cell.trials += 1
        cell.failed += trial.passed is False
    families = list(dict.fromkeys(family for family, _ in rows))  # the one with the worst trial first
    columns = [_column(places[start : start + width], steps) for start in range(0, len(places), width)]
    return HeatMap(title, columns, sorted(rows.values(), key=lambda row: (families.index(row.family), row.fault)))


def _place(trial: Trial) -> tuple[str, int]:
    return general(trial.faults[0].on), trial.faults[0].at


def _column(places: list[tuple[str, int]], steps: Mapping[tuple[str, int], float]) -> Column:
    known = [int(steps[place]) for place in places if steps[place] < math.inf]
    if len(places) > 1:
        return Column(f"steps {known[0]:,}–{known[-1]:,}" if known else "never reached", "")
    ((target, at),) = places
    return Column(plain(target), f"call {at:,}")
