"""Fault by target by build: when each failure was first seen, last seen and fixed."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct

from tripup.core import words
from tripup.core.findings import main_finding
from tripup.core.verdicts import Outcome, Trial
from tripup.report.builds import Build, Case, CaseKey
from tripup.report.problems import badness

_Name = tuple[str, str, str, str, str]  # the first fields of a row


class MatrixCell(Struct):
    """The worst that a fault did to a target in one build."""

    outcome: Outcome
    passed: bool | None
    check: str
    cases: int
    failed: int
    flaky: bool
    trial: str
    run: str
    index: int

    def __str__(self) -> str:
        share = f" {self.failed}/{self.cases}" if 0 < self.failed < self.cases else ""
        return f"{self.outcome}{share}{' flaky' * self.flaky}"


class MatrixRow(Struct):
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
        return self.builds[next(reversed(self.builds))]

    @property
    def failing(self) -> bool:
        return self.first_seen is not None and self.fixed_in is None


def rows(builds: Iterable[Build], wanted: Callable[[Trial], bool] = lambda trial: True) -> list[MatrixRow]:
    """What still fails comes first, and then what was fixed."""
    found: dict[_Name, MatrixRow] = {}
    unfixed: dict[_Name, set[CaseKey]] = defaultdict(set)
    for build in builds:
        groups: dict[_Name, dict[CaseKey, Case]] = defaultdict(dict)
        for key, case in build.cases.items():
            if wanted(trial := case.trial):
                faults, targets = words.fault_names(trial), words.fault_targets(trial)
                name = (build.agent_of(trial), faults, targets, trial.model, words.fault_label(trial))
                groups[name][key] = case
        for name, cases in groups.items():
            row = found.setdefault(name, MatrixRow(*name))
            row.builds[build.label] = _cell(list(cases.values()))
            if failed := {key for key, case in cases.items() if case.trial.passed is False}:
                row.first_seen, row.last_seen, row.fixed_in = row.first_seen or build.label, build.label, None
                unfixed[name] = failed
            elif (again := unfixed[name] & cases.keys()) and all(cases[key].trial.passed for key in again):
                row.fixed_in, unfixed[name] = build.label, set()  # a pass at some other call would prove nothing
    order = list(Outcome)
    return sorted(found.values(), key=lambda row: (not row.failing, not row.fixed_in, order.index(row.latest.outcome)))


def _cell(cases: list[Case]) -> MatrixCell:
    worst = min(cases, key=lambda case: badness(case.trial))
    trial = worst.trial
    failed = sum(case.trial.passed is False for case in cases)
    flaky = any(case.flaky for case in cases)
    check = main_finding(trial).check
    return MatrixCell(trial.outcome, trial.passed, check, len(cases), failed, flaky, trial.id, worst.run, trial.index)
