"""Sums up many graded traces as they pass by: why they fail, and which failures of dependencies they meet."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from tripup.core.findings import main_finding
from tripup.core.registry import BUILT_IN, load_package
from tripup.core.text import clip
from tripup.core.verdicts import Outcome, Trial
from tripup.faults.base import FAULTS
from tripup.faults.plan.spec import FaultSpec
from tripup.review.traces.failures import DependencyFailure

_MOST_EXAMPLES = 5


@dataclass
class TraceCause:
    """Traces that do not pass for the same reason."""

    outcome: Outcome
    check: str
    dependency: str  # the tool whose failure came before the finding, "model", or ""
    traces: int = 0
    examples: list[str] = field(default_factory=list)  # the ids of the first few
    faults: Counter[str] = field(default_factory=Counter)  # those most like the dependency's failures


@dataclass
class MetFailure:
    """One way in which one dependency failed, over all the traces."""

    dependency: str  # "model", or a tool's name
    fault: str  # the one that is most like it
    status: int | None
    spec: str  # the --fault value that tries it
    example: str  # the id of a trace
    error: str  # as that trace has it
    calls: int = 0
    traces: int = 0
    not_passed: int = 0  # of those traces
    tried: bool = False  # by a sweep in the catalog


class TraceSummary:
    """Counts traces. Its size depends on how many tools and checks there are, and not on how many traces."""

    def __init__(self, was_tried: Callable[[DependencyFailure], bool]) -> None:
        load_package(BUILT_IN["fault"])
        self._was_tried = was_tried
        self._causes: dict[tuple[Outcome, str, str], tuple[TraceCause, Trial]] = {}
        self._met: dict[tuple[str, str, str, int | None], MetFailure] = {}

    def add(self, trial: Trial, failures: list[DependencyFailure], blamed: DependencyFailure | None) -> None:
        """Counts a trace, with its failures. `blamed` is the one at which it began to go wrong."""
        if not trial.passed:
            self._add_cause(trial, blamed)
        seen = set()
        for failure in failures:
            key = (failure.kind, failure.tool, failure.fault, failure.status)
            if key not in self._met:
                self._met[key] = self._first_of_its_kind(failure, trial)
            met = self._met[key]
            met.calls += 1
            if key not in seen:
                met.traces += 1
                met.not_passed += not trial.passed
            seen.add(key)

    def causes(self) -> list[tuple[TraceCause, Trial]]:
        """Returns each cause with the trial of its first trace: the worst outcome first, then the most common."""
        order = list(Outcome)
        return sorted(self._causes.values(), key=lambda pair: (order.index(pair[0].outcome), -pair[0].traces))

    def failures(self) -> list[MetFailure]:
        """Returns the failures of dependencies, the most common first."""
        return sorted(self._met.values(), key=lambda met: (-met.traces, -met.calls, met.dependency))

    def _add_cause(self, trial: Trial, blamed: DependencyFailure | None) -> None:
        key = (trial.outcome, main_finding(trial).check, (blamed.tool or blamed.kind) if blamed else "")
        cause, _ = self._causes.setdefault(key, (TraceCause(*key), trial))
        cause.traces += 1
        if len(cause.examples) < _MOST_EXAMPLES:
            cause.examples.append(trial.id)
        if blamed:
            cause.faults[blamed.fault] += 1

    def _first_of_its_kind(self, failure: DependencyFailure, trial: Trial) -> MetFailure:
        options = {name: value for name, value in failure.options.items() if name == "status"}
        spec = FaultSpec(failure.fault, failure.target, times=FAULTS[failure.fault].times, options=options)
        return MetFailure(
            failure.tool or failure.kind,
            failure.fault,
            failure.status,
            str(spec),
            trial.id,
            clip(failure.error),
            tried=self._was_tried(failure),
        )
