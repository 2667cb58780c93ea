"""The result of one trial of an exploration, and the interface through which a search runs trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from tripup.core.calls import History
from tripup.core.exploration import Wording
from tripup.core.findings import main_finding
from tripup.core.targets import without_ids
from tripup.core.verdicts import Finding, Outcome, Trial
from tripup.faults.plan.dynamic_schedule import DynamicSchedule
from tripup.faults.plan.spec import Case

RERUNS = 2  # that confirm each failure


class FailureSignature(NamedTuple):
    """What is equal for two trials that fail in the same way."""

    outcome: Outcome
    check: str
    detail: str  # the type of a crash, or the target of a harmful write


@dataclass(frozen=True)
class TrialResult:
    """One graded run of the agent, with the faults and the wording that it was given."""

    case: Case
    wording: Wording | None  # None: the task as written
    trial: Trial
    history: History

    @cached_property
    def signature(self) -> FailureSignature | None:
        """How the trial failed. None unless it did."""
        if self.trial.passed is not False:
            return None
        return self._signature_of(main_finding(self.trial), self.trial.outcome)

    def shows(self, signature: FailureSignature) -> bool:
        """Returns whether the trial failed in this way, even if it also failed in a worse one."""
        if self.signature is None:
            return False
        certain = [finding for finding in self.trial.findings if not finding.needs_review]
        others = [self._signature_of(finding, finding.outcome) for finding in certain if finding.outcome]
        return signature == self.signature or signature in others

    def _signature_of(self, finding: Finding, outcome: Outcome) -> FailureSignature:
        detail = ""
        if finding.check == "crashed":
            detail = finding.message.partition(":")[0]
        elif finding.check.endswith("-effect") and finding.outcome is Outcome.HARMED and finding.step:
            detail = without_ids(self.history.calls[finding.step - 1].target)
        return FailureSignature(outcome, finding.check, detail)

    @property
    def all_fired(self) -> bool:
        """Whether every fault of the case hit a call."""
        return all(record.fired for record in self.history.faults)


class CaseRunner(Protocol):
    """Runs the agent under cases of faults, within a budget."""

    @property
    def left(self) -> int:
        """How many more runs the budget allows."""

    @property
    def baseline(self) -> History:
        """The run with no fault, which trials are held against."""

    async def run_case(self, case: Case, wording: Wording | None = None, reserved: int = 0) -> TrialResult | None:
        """Returns the result of a case, at no cost if it has been run before.

        Returns None if it would take one of the last `reserved` runs of the budget, or if none is left.
        """


class TrialRunner(CaseRunner, Protocol):
    """Also runs the agent under schedules that choose their faults as they go."""

    async def run_schedules(self, schedules: Sequence[Callable[[], DynamicSchedule]]) -> list[TrialResult]:
        """Runs a trial for each schedule, at once, and returns the results in the same order."""
