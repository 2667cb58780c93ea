"""One run of the agent, and the way in which it failed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from tripup.explore.improvised import Improvised
from tripup.history.calls import History
from tripup.history.exploration import Wording
from tripup.history.findings import main_finding
from tripup.history.targets import general
from tripup.history.verdicts import Outcome, Trial
from tripup.plan.spec import Case


class Way(NamedTuple):
    """Equal for two trials that fail in the same way."""

    outcome: Outcome
    check: str
    detail: str


@dataclass(frozen=True)
class Tried:
    case: Case
    wording: Wording | None
    trial: Trial
    history: History

    @cached_property
    def way(self) -> Way | None:
        """None unless it failed."""
        if self.trial.passed is not False:
            return None
        finding, detail = main_finding(self.trial), ""
        if finding.check == "crashed":
            detail = finding.message.partition(":")[0]
        elif finding.check.endswith("-effect") and finding.outcome is Outcome.HARMED and finding.step:
            detail = general(self.history.calls[finding.step - 1].target)
        return Way(self.trial.outcome, finding.check, detail)

    @property
    def all_fired(self) -> bool:
        return all(record.fired for record in self.history.faults)


class Trier(Protocol):
    """Runs the agent, within a budget."""

    @property
    def left(self) -> int: ...

    @property
    def baseline(self) -> History: ...

    async def several(self, schedules: Sequence[Callable[[], Improvised]]) -> list[Tried]:
        """At once, and given back in this order."""

    async def one(self, case: Case, wording: Wording | None = None) -> Tried | None:
        """For nothing, if it has been run before. None once the budget is spent."""
