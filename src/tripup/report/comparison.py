"""What differs between a build and what came before it. `BuildHistory` works it out, and every report shows it."""

from typing import Literal

from msgspec import Struct

from tripup.core.findings import main_finding
from tripup.core.text import count
from tripup.core.writes import WriteChange
from tripup.report.builds import Case
from tripup.store.catalog.causes import Cause

Kind = Literal["new_failures", "worse", "first_judged", "fixed", "changed"]
HEADINGS: dict[Kind, str] = {
    "new_failures": "new failures",
    "worse": "worse",
    "first_judged": "failing, with no earlier result",
    "fixed": "fixed",
    "changed": "changed",
}


class OutcomeChange(Struct):
    """One case's earlier result and its present one. `before` is None if it was not tried."""

    before: Case | None
    after: Case
    flaky: bool
    first_seen: str | None  # the build in which it first failed in this way

    @property
    def was(self) -> str:
        """The earlier result in words."""
        return outcome_text(self.before) if self.before else "not tried"

    @property
    def now(self) -> str:
        """The present result in words."""
        return outcome_text(self.after, self.flaky)


def outcome_text(case: Case, is_flaky: bool = False) -> str:
    """Returns a case's outcome, with the check that failed it and whether it varies."""
    return f"{case.trial.outcome} {outcome_note(case, is_flaky)}".strip()


def outcome_note(case: Case, is_flaky: bool = False) -> str:
    """Returns what follows a case's outcome, such as "(wrong-effect; flaky, 1 of 3)", or nothing."""
    trial = case.trial
    notes = []
    check = main_finding(trial).check
    if trial.passed is False and check not in ("", trial.outcome):
        notes.append(check)
    if case.flaky and len(case.samples) > 1:
        notes.append(f"flaky, {case.samples[trial.outcome]} of {case.samples.total()}")
    elif case.flaky or is_flaky:
        notes.append("flaky")
    return f"({'; '.join(notes)})" if notes else ""


class WriteDifferences(Struct):
    """How the writes of one baseline differ in the second build."""

    scenario: str  # its id
    name: str
    model: str
    approved: bool  # they were when the second build ran; if not, they are held against those approved then
    changes: list[WriteChange]


class Diff(Struct, kw_only=True):
    """What differs between two builds. `before` and `after` are their labels."""

    before: str
    after: str
    changes: dict[Kind, list[OutcomeChange]]
    causes: list[Cause] = []
    unchanged: int = 0
    still_failing: int = 0  # cases that failed before, and are no worse
    added: int = 0  # cases that only the second build tried, and did not fail
    dropped: list[Case] = []  # those that only the first build tried
    writes: list[WriteDifferences] = []
    is_in_doubt: bool = False  # a failure has no earlier result, and its code is not known to be the same

    @property
    def regressed(self) -> list[OutcomeChange]:
        """The cases that newly fail, and those that fail in a worse way."""
        return self.changes["new_failures"] + self.changes["worse"]

    @property
    def regressions(self) -> int:
        """How many cases newly fail, or fail in a worse way, and how many writes changed without approval."""
        return len(self.regressed) + sum(len(found.changes) for found in self.writes if not found.approved)

    @property
    def exit_code(self) -> int:
        """1 if there is a regression, 3 if a failure may be one, and else 0."""
        if self.regressions:
            return 1
        return 3 if self.is_in_doubt else 0

    @property
    def verdict(self) -> str:
        """The counts in one line."""
        parts = [count(self.regressions, "regression"), f"{len(self.changes['fixed']):,} fixed"]
        if self.still_failing:
            parts.append(f"{self.still_failing:,} still failing")
        if self.changes["first_judged"]:
            parts.append(f"{len(self.changes['first_judged']):,} failing with no earlier result")
        return ", ".join(parts)

    @property
    def cause_lines(self) -> list[str]:
        """What changed in the agent, in words."""
        if self.causes:
            return [cause.text for cause in self.causes]
        line = "nothing that tripup fingerprints has changed"
        if self.regressed or self.changes["fixed"]:
            line += ": a library or a setting did, or these cases are flaky, which --repeat would show"
        return [line]
