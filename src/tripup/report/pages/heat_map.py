"""Builds the heat map, which has faults down, the baseline's steps across, and the worst outcome in each cell."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from tripup.core import words
from tripup.core.targets import target_name, without_ids
from tripup.core.verdicts import Outcome, Scenario, Trial
from tripup.report.statistics import family_of

# A sign for each outcome, so that no meaning is in colour alone.
SIGNS = dict(zip(Outcome, "✕≠∅∞!~½↑✓?", strict=True))
_MOST_COLUMNS = 20  # past this, neighbouring steps share one
_SIGNALS = "process"  # the class of the faults that are aimed at the agent itself
_MOST_WORDS = 7  # columns that have room for an outcome's name


class Column(Struct):
    """The heading of one column: a call, or a range of steps."""

    title: str
    detail: str


class HeatMapCell(Struct):
    """The trials of one fault in one column."""

    worst: Trial
    trials: int = 0
    failed: int = 0


class HeatMapRow(Struct):
    """The cells of one fault."""

    family: str
    fault: str
    cells: dict[int, HeatMapCell]  # by column


class HeatMap(Struct):
    """The heat map of one agent and model."""

    title: str
    columns: list[Column]
    rows: list[HeatMapRow]

    @property
    def compact(self) -> bool:
        """Whether there are too many columns for a cell to hold its outcome's name."""
        return len(self.columns) > _MOST_WORDS


def maps(worst_first: Iterable[Trial], scenarios: Mapping[str, Scenario]) -> list[HeatMap]:
    """Returns a heat map for each agent and model."""
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in worst_first:
        if trial.faults:
            agent = ""
            if trial.scenario in scenarios:
                agent = scenarios[trial.scenario].agent
            groups[", with ".join(filter(None, (agent, trial.model)))].append(trial)
    return [_map(title, trials) for title, trials in groups.items()]


def _map(title: str, trials: list[Trial]) -> HeatMap:
    steps: dict[tuple[str, int], float] = {}  # the earliest step at which a fault fired at each place
    aims = _places(trials)
    for trial, place in zip(trials, aims, strict=True):
        steps[place] = min(steps.get(place, math.inf), trial.faults[0].step or math.inf)
    places = sorted(steps, key=lambda place: (steps[place], place))
    width = math.ceil(len(places) / _MOST_COLUMNS)  # places in each column
    column_of = {place: number // width for number, place in enumerate(places)}
    rows: dict[tuple[str, str], HeatMapRow] = {}
    for trial, place in zip(trials, aims, strict=True):
        name = _row_name(trial)
        row = rows.setdefault(name, HeatMapRow(*name, {}))
        cell = row.cells.setdefault(column_of[place], HeatMapCell(trial))
        cell.trials += 1
        cell.failed += trial.passed is False
    families = list(dict.fromkeys(family for family, _ in rows))  # the one with the worst trial first
    columns = [_column(places[start : start + width], steps) for start in range(0, len(places), width)]
    return HeatMap(title, columns, sorted(rows.values(), key=lambda row: (families.index(row.family), row.fault)))


def _row_name(trial: Trial) -> tuple[str, str]:
    if len(trial.faults) == 1:
        return family_of(trial), words.fault_label(trial)
    return "combined", "several faults"


def _places(trials: list[Trial]) -> list[tuple[str, int]]:
    """Returns each trial's place. A signal to the agent takes that of the call during which it came."""
    calls = {
        (trial.scenario, trial.faults[0].step): _place(trial)
        for trial in trials
        if trial.faults[0].step and trial.faults[0].family != _SIGNALS
    }
    places = []
    for trial in trials:
        place = _place(trial)
        if trial.faults[0].family == _SIGNALS:
            place = calls.get((trial.scenario, trial.faults[0].step or 0), place)
        places.append(place)
    return places


def _place(trial: Trial) -> tuple[str, int]:
    """Returns the target of the trial's first fault, and which call to that target it was aimed at."""
    return without_ids(trial.faults[0].on), trial.faults[0].at


def _column(places: list[tuple[str, int]], steps: Mapping[tuple[str, int], float]) -> Column:
    if len(places) == 1:
        target, at = places[0]
        return Column(target_name(target), f"call {at:,}")
    reached = [int(steps[place]) for place in places if steps[place] < math.inf]
    if not reached:
        return Column("never reached", "")
    return Column(f"steps {reached[0]:,}–{reached[-1]:,}", "")
