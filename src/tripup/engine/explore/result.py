"""One run of the agent, and the way in which it failed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from tripup.core.calls import History
from tripup.core.exploration import Wording
from tripup.core.findings import main_finding
from tripup.core.targets import without_ids
from tripup.core.verdicts import Outcome, Trial
from tripup.engine.explore.dynamic_schedule import DynamicSchedule
from tripup.faults.plan.spec import Case


class FailureSignature(NamedTuple):
    """Equal for two trials that fail in the same way."""

    outcome: Outcome
    check: str
    detail: str


@dataclass(frozen=True)
class TrialResult:
    case: Case
    wording: Wording | None
    trial: Trial
    history: History

    @cached_property
    def way(self) -> FailureSignature | None:
        """None unless it failed."""
        if self.trial.passed is not False:
            return None
        finding, detail = main_finding(self.trial), ""
        if finding.check == "crashed":
            detail = finding.message.partition(":")[0]
        elif finding.check.endswith("-effect") and finding.outcome is Outcome.HARMED and finding.step:
            detail = without_ids(self.history.calls[finding.step - 1].target)
        return FailureSignature(self.trial.outcome, finding.check, detail)

    @property
    def all_fired(self) -> bool:
        return all(record.fired for record in self.history.faults)


class Trier(Protocol):
    """Runs the agent, within a budget."""

    @property
    def left(self) -> int: ...

    @property
    def baseline(self) -> History: ...

    async def several(self, schedules: Sequence[Callable[[], DynamicSchedule]]) -> list[TrialResult]:
        """At once, and given back in this order."""

    async def one(self, case: Case, wording: Wording | None = None) -> TrialResult | None:
        """For nothing, if it has been run before. None once the budget is spent."""
