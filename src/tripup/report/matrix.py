"""Lays the history out as a matrix of fault by target by build."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct

from tripup.core import words
from tripup.core.findings import main_finding
from tripup.core.verdicts import Outcome, Trial
from tripup.report.build_history import BuildHistory, Lifetime
from tripup.report.builds import Case, CaseKey
from tripup.report.problems import badness

_RowKey = tuple[str, str, str, str, str]  # the first fields of a row
_Results = dict[CaseKey, list[Case]]  # of each case, oldest first


class MatrixCell(Struct):
    """The worst that a fault did to a target in one build."""

    outcome: Outcome
    passed: bool | None
    check: str
    cases: int
    failed: int
    flaky: bool
    trial: str  # the id of the worst trial, which `run` and `index` locate
    run: str
    index: int

    def __str__(self) -> str:
        text = self.outcome.value
        if 0 < self.failed < self.cases:
            text += f" {self.failed}/{self.cases}"
        if self.flaky:
            text += " flaky"
        return text


class MatrixCase(Struct):
    """One case of a row, and when its latest failure came and went."""

    id: str
    spec: str
    first_seen: str | None
    last_seen: str | None
    fixed_in: str | None


class MatrixRow(Struct):
    """What one fault on one target did to one agent and model, build by build."""

    agent: str
    fault: str
    target: str
    model: str
    label: str  # the fault, and how long it lasts
    builds: dict[str, MatrixCell] = {}
    first_seen: str | None = None  # these three are builds, and None for a row that never failed
    last_seen: str | None = None
    fixed_in: str | None = None
    cases: list[MatrixCase] = []
    calls: str = ""  # of a row that was split: which calls its cases hit

    @property
    def latest(self) -> MatrixCell:
        """The cell of the latest build that tried this fault."""
        return self.builds[next(reversed(self.builds))]

    @property
    def failing(self) -> bool:
        """Whether the row has failed in some build, and has not been fixed since."""
        return self.first_seen is not None and self.fixed_in is None


def rows(
    history: BuildHistory, wanted: Callable[[Trial], bool] = lambda trial: True, split: bool = False
) -> list[MatrixRow]:
    """Returns the matrix of a history: first what still fails, with the newest failures on top, then what was fixed.

    With `split`, cases whose failures came or went in different builds get rows of their own, so that a row's builds
    hold for each of its cases.
    """
    groups: dict[_RowKey, _Results] = defaultdict(lambda: defaultdict(list))
    for build in history.builds.values():
        for key, case in build.cases.items():
            trial = case.trial
            if wanted(trial):
                names = (words.fault_names(trial), words.fault_targets(trial), trial.model, words.fault_label(trial))
                groups[build.agent_of(trial), *names][key].append(case)
    places = {label: place for place, label in enumerate(history.builds)}
    found = []
    for row_key, results in groups.items():
        lifetimes = {key: history.lifetime(key) for key in results}
        parts = list(_by_lifetime(results, lifetimes)) if split else [results]
        for part in parts:
            row = _row(row_key, part, lifetimes, places)
            if len(parts) > 1:
                row.calls = _calls([cases[-1].trial for cases in part.values()])
            if row.first_seen and not split:  # a whole row goes back to the first failure of any kind
                row.first_seen = next(label for label, cell in row.builds.items() if cell.failed)
            found.append(row)
    outcomes = list(Outcome)

    def order(row: MatrixRow) -> tuple[bool, bool, int, int]:
        since = places.get(row.fixed_in or row.first_seen or "", 0)
        return not row.failing, not row.fixed_in, -since, outcomes.index(row.latest.outcome)

    return sorted(found, key=order)


def _by_lifetime(results: _Results, lifetimes: dict[CaseKey, Lifetime]) -> Iterator[_Results]:
    """Yields a row's cases in groups that first failed, and were fixed, in the same builds."""
    groups: dict[tuple[str | None, str | None], _Results] = defaultdict(dict)
    for key, cases in results.items():
        groups[lifetimes[key].first_seen, lifetimes[key].fixed_in][key] = cases
    if len(groups.keys() - {(None, None)}) > 1:
        yield from groups.values()
    else:
        yield results


def _row(row_key: _RowKey, results: _Results, lifetimes: dict[CaseKey, Lifetime], places: dict[str, int]) -> MatrixRow:
    row = MatrixRow(*row_key)
    by_build = defaultdict(list)
    for key, cases in results.items():
        row.cases.append(MatrixCase(key[0], cases[-1].trial.spec, *lifetimes[key]))
        for case in cases:
            by_build[case.build].append(case)
    place = places.__getitem__
    row.builds = {label: _cell(by_build[label]) for label in sorted(by_build, key=place)}
    failed = [case for case in row.cases if case.first_seen]
    row.first_seen = min((case.first_seen for case in failed if case.first_seen), key=place, default=None)
    row.last_seen = max((case.last_seen for case in failed if case.last_seen), key=place, default=None)
    fixes = [case.fixed_in for case in failed if case.fixed_in]
    if len(fixes) == len(failed):
        row.fixed_in = max(fixes, key=place, default=None)
    return row


def _calls(trials: list[Trial]) -> str:
    """Names the calls that these trials' faults hit: "calls 1, 3"."""
    numbers = sorted({tuple(fault.at for fault in trial.faults) for trial in trials})
    noun = "call" if len(numbers) == 1 else "calls"
    return f"{noun} {words.listed(['+'.join(map(str, number)) for number in numbers], 4)}"


def _cell(cases: list[Case]) -> MatrixCell:
    worst = min(cases, key=lambda case: badness(case.trial))
    trial = worst.trial
    failed = sum(case.trial.passed is False for case in cases)
    flaky = any(case.flaky for case in cases)
    check = main_finding(trial).check
    return MatrixCell(trial.outcome, trial.passed, check, len(cases), failed, flaky, trial.id, worst.run, trial.index)
