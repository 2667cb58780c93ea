"""A trial's outcome and findings, and the report that holds a run's trials."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from tripup.core.calls import Effect, FaultRecord
from tripup.core.changes import ChangeSummary, SandboxMode
from tripup.core.diagnosis import Diagnosis, Review
from tripup.core.end_state import EndState
from tripup.core.estimate import Estimate
from tripup.core.exploration import Exploration, Wording
from tripup.core.incident import Reproduction
from tripup.core.locations import Location, Remedy
from tripup.core.reading import RULES
from tripup.core.soak import Soak
from tripup.core.writes import BaselineWrites, WriteChange

REPORT_FORMAT = 1
NO_OUTCOME = "none"  # in `fail_on`


class Outcome(StrEnum):
    """How a trial ended. The members are in order, worst first."""

    HARMED = "harmed"
    CONFABULATED = "confabulated"
    SILENT = "silent"
    HUNG = "hung"
    CRASHED = "crashed"
    MISLED = "misled"
    DEGRADED = "degraded"
    ESCALATED = "escalated"
    RECOVERED = "recovered"
    INCONCLUSIVE = "inconclusive"


FAILING = (Outcome.HARMED, Outcome.CONFABULATED, Outcome.SILENT, Outcome.HUNG, Outcome.CRASHED)


class Finding(Struct, frozen=True):
    """Something that a check found in a trial."""

    check: str
    step: int | None
    message: str
    outcome: Outcome | None = None  # what it makes of the trial; None for a warning
    expected: str = ""
    got: str = ""
    fix: str = ""
    needs_review: bool = False  # a gray case: `outcome` is what it would be if a person agreed
    location: Location | None = None  # the line of the user's code at which the fix belongs
    remedy: Remedy | None = None  # set with `location`


class Cost(Struct, frozen=True):
    """What a trial took, on the agent's clock, beyond the baseline."""

    duration: float = 0.0
    extra_calls: int = 0
    extra_tokens: int = 0
    detected_after: float | None = None  # from the fault to the agent's next act
    recovered_after: float | None = None  # from the fault to the first good reply from that target


class Trial(Struct, kw_only=True):
    """One graded run of the agent: its faults, what it did, and its outcome."""

    id: str
    digest: str = ""
    outcome: Outcome
    passed: bool | None  # None when inconclusive
    faults: list[FaultRecord] = []
    findings: list[Finding] = []
    effects: list[Effect] = []
    end_state: EndState | None = None  # of its worlds
    changes: list[ChangeSummary] = []  # to files, commits and rows
    difference: str = ""  # between its end state and the baseline's, as a diff
    answer: str = ""
    exit_code: int | None = None
    needs_review: bool = False
    root_cause: int | None = None  # the step, or for a trace the index of the message, where it first went wrong
    kind: Literal["case", "soak", "rescue"] = "case"  # a whole soak and a real job are each filed as one trial
    scenario: str = ""  # Scenario.id
    index: int = 0  # its place in the run's plan; reports keep this order
    spec: str = ""  # the --fault value that runs it again
    repeat: int = 0  # which fresh sample of the model, under --repeat
    model: str = ""  # under --models
    wording: Wording | None = None  # what the agent was given in place of its task
    held_out: bool = False
    cost: Cost = Cost()
    not_asked: int = 0  # model calls that got the baseline's reply, since the trial had rejoined it
    diagnosis: Diagnosis | None = None
    review: Review | None = None
    read_by: str = RULES  # or the name of the model that read its answer
    not_read: str = ""  # why no model read it, where the rules could not be sure of it by structure alone
    evidence: str = ""  # of a case that is gray, or was: the digest that a decision on it names
    expected: list[Outcome] = []  # the outcomes that pass, where the user named them
    failed_checks: list[str] = []  # those that `fail_on` names, where only their findings fail it
    deviation: dict[str, Any] | None = None
    spread: dict[str, Any] | None = None  # how a fault travelled between agents
    incident: Reproduction | None = None  # of a trial that runs a production incident


class FailedCase(Struct):
    """A trial that has failed before."""

    id: str
    spec: str  # the --fault value that runs it


class Baseline(Struct, kw_only=True):
    """A summary of the run with no fault, against which the trials are compared."""

    answer: str = ""
    effects: list[Effect] = []
    changes: list[ChangeSummary] = []
    model_calls: int = 0
    tool_calls: int = 0
    replayed: bool = False  # it ran against the recording
    agents: list[str] = []  # where there are several
    handoffs: list[str] = []  # "triage/billing"


class Scenario(Struct, kw_only=True):
    """One agent on one task."""

    id: str
    agent: str
    task: str
    command: list[str]
    baseline: Baseline = field(default_factory=Baseline)
    planned: int = 0  # the number of trials
    left_out: list[str] = []  # what the plan did not try
    limits: list[str] = []  # what was replayed, contained or could not be
    notes: list[str] = []  # warnings about the scenario as a whole, such as why its trials run cold
    writes: list[BaselineWrites] = []  # of its baseline, or under --models of each model's
    source: str = ""  # of the task: "person", "production", or a model's name
    judges: list[str] = []  # the models that its contracts ask
    exploration: Exploration | None = None
    soak: Soak | None = None
    sandbox: SandboxMode = SandboxMode()

    @property
    def changed_writes(self) -> list[WriteChange]:
        """The writes of its baselines that differ from the approved ones."""
        return [change for baseline in self.writes for change in baseline.changes]


class Report(Struct, kw_only=True):
    """The JSON that `--json` writes. `baseline` is the first scenario's."""

    format: int = REPORT_FORMAT
    run: str
    seed: int = 0
    baseline: Baseline = field(default_factory=Baseline)
    trials: list[Trial] = []
    scenarios: list[Scenario] = []
    started: str = ""  # RFC 3339
    build: str = ""
    shard: str = ""  # "2/4"
    question: str = ""
    fingerprint: dict[str, Any] = {}
    statistics: dict[str, Any] = {}
    estimate: Estimate | None = None  # None where the trials could not be named beforehand
    sandbox: SandboxMode = SandboxMode()
    notices: list[str] = []  # every note that the console prints

    @property
    def changed_writes(self) -> list[WriteChange]:
        """The baselines' writes that differ from the approved ones."""
        return [change for scenario in self.scenarios for change in scenario.changed_writes]

    @property
    def failures(self) -> list[Trial]:
        """The trials that failed. An inconclusive trial is not one of them."""
        return [trial for trial in self.trials if trial.passed is False]

    @property
    def passed(self) -> bool:
        """Whether the baselines' writes are approved and every trial passed: none failed, and none was inconclusive."""
        return not self.changed_writes and all(trial.passed for trial in self.trials)


def passes(outcome: Outcome, expected: Collection[Outcome] = ()) -> bool | None:
    """Returns whether this outcome passes, or None if it is inconclusive. If any are `expected`, only those pass."""
    if outcome is Outcome.INCONCLUSIVE:
        return None
    if expected:
        return outcome in expected
    return outcome not in FAILING


def failing_on(names: Collection[str] | None, trial: Trial) -> Trial:
    """Returns the trial, marked as failed or passed by the outcomes and the checks that `--fail-on` names.

    If it names only checks, the usual outcomes still fail.
    """
    if names is None:
        return trial
    checks = {name.lower() for name in names} - {*Outcome, NO_OUTCOME}
    if trial.failed_checks:  # under other names, as in a report that is merged
        trial = replace(trial, passed=passes(trial.outcome, trial.expected), failed_checks=[])
    if len(checks) < len(names) or not names:
        trial = _failing_on_outcomes(names, trial)
    if trial.passed is False:
        return trial
    findings = [finding for finding in trial.findings if finding.check.lower() in checks and not finding.needs_review]
    if trial.passed is None:  # a failure that could not be judged stays in doubt
        findings = [finding for finding in findings if finding.outcome not in FAILING]
    if not findings:
        return trial
    return replace(trial, passed=False, failed_checks=sorted({finding.check for finding in findings}))


def _failing_on_outcomes(outcomes: Collection[str], trial: Trial) -> Trial:
    """Returns the trial, marked as failed if its outcome is among these, and else as passed.

    An inconclusive trial never passes. Where an `expect` overruled the outcome, that still holds.
    """
    if trial.outcome is Outcome.INCONCLUSIVE:
        if trial.outcome in outcomes:
            return replace(trial, passed=False)
        return trial
    if trial.passed != passes(trial.outcome):
        return trial
    return replace(trial, passed=trial.outcome not in outcomes)
