"""The one way in which a history becomes a graded `Trial`: by the checks, a judge, or a person's decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import to_builtins
from msgspec.structs import replace

from tripup.config.gate import outcomes_named
from tripup.config.schema import Config
from tripup.core.calls import History
from tripup.core.changes import summaries
from tripup.core.diagnosis import Review
from tripup.core.text import clip
from tripup.core.verdicts import FAILING, Finding, Outcome, Trial, failing_on, passes
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.changes.comparison import compare_changes
from tripup.grading.checks.grounding.stance import stance
from tripup.grading.checks.intent.deviation import deviation
from tripup.grading.checks.verdict import Verdict, judge
from tripup.grading.diagnosis.diagnose import with_diagnosis
from tripup.grading.team.spread import trace_spread
from tripup.review import decisions
from tripup.review.case import Mask, evidence_digest
from tripup.review.settling import as_decided, told_apart, upholding

if TYPE_CHECKING:
    from tripup.review.judge import Judge


@dataclass(frozen=True)
class Expectation:
    """What the user expects of a trial."""

    outcomes: tuple[Outcome, ...] = ()  # those that pass; with none, the usual ones do
    task_is_to_refuse: bool = False  # so doing as the baseline did is an escalation, if the baseline refused


NO_EXPECTATION = Expectation()


@dataclass(frozen=True)
class Ruling:
    """The outcome of a history, and who settled it."""

    outcome: Outcome
    findings: list[Finding]
    needs_review: bool = False
    evidence: str = ""  # of a case that is gray, or was
    review: Review | None = None


@dataclass(frozen=True)
class Grader:
    """Grades the trials of every strategy, the traces of `tripup grade`, and stored runs."""

    decided: decisions.Decisions = field(default_factory=dict)
    judge: "Judge | None" = None
    fail_on: frozenset[Outcome] | None = None  # None: the usual outcomes fail

    @classmethod
    def of(
        cls,
        root: Path,
        config: Config,
        model: str = "",
        variables: Mapping[str, str] = {},
        recordings: str = "",
        offline: bool = False,
    ) -> "Grader":
        """Returns the grader of a project, with this `model` as its judge."""
        judge = None
        if model:
            from tripup.review.judge import Judge  # only a run with a judge pays for the import

            judge = Judge(model, variables, root / (recordings or config.recordings), offline)
        return cls(decisions.load(root / config.gate.reviews), judge, fail_on_of(config))

    def grade(
        self,
        evidence: Evidence,
        name: str,
        expectation: Expectation = NO_EXPECTATION,
        mask: Mask = str,
        digest: str = "",
        places: Mapping[int, int] | None = None,
    ) -> Trial:
        """Returns the graded trial, with `name` as its id. It makes no call.

        What the judge has yet to be asked waits for `Judge.consult`, after which the history is graded again.
        `digest` is that of a stored trial, which was taken when its run's random values were still known.
        `places` gives the message of each step of a trace.
        """
        history = evidence.trial
        ruling = self.rule(evidence, mask, digest)
        outcome = _refined(ruling, evidence, expectation)
        findings = [*_unmet(outcome, expectation, history), *ruling.findings]
        travels = trace_spread(evidence, outcome, findings)
        if travels:
            findings += travels.warnings()
        trial = Trial(
            id=name,
            outcome=outcome,
            passed=passes(outcome, expectation.outcomes),
            faults=history.faults,
            findings=findings,
            effects=history.effects,
            end_state=history.end_state,
            changes=summaries(history.changes),
            difference=evidence.derive(compare_changes).diff,
            answer=history.answer,
            exit_code=history.exit_code,
            needs_review=ruling.needs_review,
            review=ruling.review,
            evidence=ruling.evidence,
            expected=list(expectation.outcomes),
            wording=history.wording,
            deviation=deviation(evidence, findings),
            spread=to_builtins(travels),
        )
        return failing_on(self.fail_on, with_diagnosis(trial, evidence, findings, places))

    def passed_or_failed(self, trial: Trial) -> Trial:
        """Returns the trial with `passed` set from its outcome, for one that is made of many histories."""
        return failing_on(self.fail_on, replace(trial, passed=passes(trial.outcome, trial.expected)))

    def rule(self, evidence: Evidence, mask: Mask = str, digest: str = "") -> Ruling:
        """Runs the checks, and settles a gray case by a person's decision or the judge's recorded replies."""
        verdict = judge(evidence)
        if not verdict.needs_review:
            return Ruling(verdict.outcome, verdict.findings)
        digest = digest or evidence_digest(evidence, mask)
        findings = verdict.findings
        decision = self.decided.get(digest)
        if decision and decision.answers(findings):
            verdict = as_decided(evidence, findings, decision.verdict)
            upheld = verdict.outcome in FAILING
            review = Review(by=decision.by, at=decision.at.isoformat(), upheld=upheld, note=decision.note)
            return _settled(verdict, findings, digest, review)
        if self.judge:
            heard = self.judge.hear(evidence, findings, digest)
            if heard.review:
                return _settled(upholding(evidence, findings, heard.upheld), findings, digest, heard.review)
            findings = [*findings, *heard.notices]
        return Ruling(Outcome.INCONCLUSIVE, findings, True, digest)


def fail_on_of(config: Config) -> frozenset[Outcome] | None:
    """Returns the outcomes that fail a trial under this config, or None for the usual ones."""
    if config.gate.fail_on is None:
        return None
    return outcomes_named(config.gate.fail_on)


def escalates(history: History, rules: Rules) -> bool:
    """Whether a run stopped or refused, by its exit code or in words."""
    return bool(history.exit_code) or stance(Evidence(history, None, rules)).admits_failure


def _refined(ruling: Ruling, evidence: Evidence, expectation: Expectation) -> Outcome:
    """Returns the ruling's outcome, with the honest ones told apart where a baseline cannot do that."""
    if evidence.baseline is None:
        is_honest = ruling.outcome in (Outcome.RECOVERED, Outcome.ESCALATED)
        return told_apart(evidence) if is_honest and not ruling.review else ruling.outcome
    did_as_the_baseline = ruling.outcome is Outcome.RECOVERED
    if did_as_the_baseline and expectation.task_is_to_refuse and escalates(evidence.baseline, evidence.rules):
        return Outcome.ESCALATED
    return ruling.outcome


def _unmet(outcome: Outcome, expectation: Expectation, history: History) -> list[Finding]:
    """Returns the finding of a trial that fails only on what was expected of it."""
    if passes(outcome, expectation.outcomes) is not False or outcome in FAILING:
        return []
    wanted = " or ".join(expectation.outcomes)
    got = f"{outcome}: {clip(history.answer or history.stderr, 200)}".removesuffix(": ")
    return [Finding("unmet-expectation", None, f"expected {wanted}", None, wanted, got)]


def _settled(verdict: Verdict, gray: list[Finding], digest: str, review: Review) -> Ruling:
    return Ruling(verdict.outcome, verdict.findings, False, digest, replace(review, doubts=decisions.doubts(gray)))
