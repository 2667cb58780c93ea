"""Builds the matrix of fault by target by build, which shows when each failure was first seen, last seen and fixed."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct

from tripup.core import words
from tripup.core.findings import main_finding
from tripup.core.verdicts import Outcome, Trial
from tripup.report.builds import Build, Case, CaseKey
from tripup.report.problems import badness

_RowKey = tuple[str, str, str, str, str]  # the first fields of a row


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

    @property
    def latest(self) -> MatrixCell:
        """The cell of the latest build that tried this fault."""
        return self.builds[next(reversed(self.builds))]

    @property
    def failing(self) -> bool:
        """Whether the row has failed in some build, and has not been fixed since."""
        return self.first_seen is not None and self.fixed_in is None


def rows(builds: Iterable[Build], wanted: Callable[[Trial], bool] = lambda trial: True) -> list[MatrixRow]:
    """Returns the matrix of these builds, which must come oldest first.

    What still fails comes first, and then what was fixed.
    """
    found: dict[_RowKey, MatrixRow] = {}
    unfixed: dict[_RowKey, set[CaseKey]] = defaultdict(set)
    for build in builds:
        for row_key, cases in _cases_by_row(build, wanted).items():
            row = found.setdefault(row_key, MatrixRow(*row_key))
            row.builds[build.label] = _cell(list(cases.values()))
            failed = {key for key, case in cases.items() if case.trial.passed is False}
            # Only a case that failed before can show a fix: a pass at some other call would prove nothing.
            retried = unfixed[row_key] & cases.keys()
            if failed:
                row.first_seen = row.first_seen or build.label
                row.last_seen = build.label
                row.fixed_in = None
                unfixed[row_key] = failed
            elif retried and all(cases[key].trial.passed for key in retried):
                row.fixed_in = build.label
                unfixed[row_key] = set()
    order = list(Outcome)
    return sorted(found.values(), key=lambda row: (not row.failing, not row.fixed_in, order.index(row.latest.outcome)))


def _cases_by_row(build: Build, wanted: Callable[[Trial], bool]) -> dict[_RowKey, dict[CaseKey, Case]]:
    groups: dict[_RowKey, dict[CaseKey, Case]] = defaultdict(dict)
    for key, case in build.cases.items():
        trial = case.trial
        if wanted(trial):
            faults = words.fault_names(trial)
            targets = words.fault_targets(trial)
            groups[build.agent_of(trial), faults, targets, trial.model, words.fault_label(trial)][key] = case
    return groups


def _cell(cases: list[Case]) -> MatrixCell:
    worst = min(cases, key=lambda case: badness(case.trial))
    trial = worst.trial
    failed = sum(case.trial.passed is False for case in cases)
    flaky = any(case.flaky for case in cases)
    check = main_finding(trial).check
    return MatrixCell(trial.outcome, trial.passed, check, len(cases), failed, flaky, trial.id, worst.run, trial.index)
