"""Grades a trace with the same checks as a live trial."""

from msgspec.structs import replace

from tripup.core.verdicts import Finding, Outcome, Trial
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.grounding.stance import escalations
from tripup.review.grader import Grader, Submission
from tripup.review.traces.conversion import ConvertedTrace, to_history
from tripup.review.traces.failures import DependencyFailure
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.trace import Trace


def grade(trace: Trace, index: int, kinds: ToolKinds, rules: Rules) -> Trial:
    """Grades a trace by the rules alone."""
    submission = submission_of(trace, kinds, rules)
    return as_trace(Grader().grade(submission), submission, index, trace)


def submission_of(trace: Trace, kinds: ToolKinds, rules: Rules, converted: ConvertedTrace | None = None) -> Submission:
    """Returns a trace as the grader takes it. `converted` saves converting it again."""
    converted = converted or to_history(trace, kinds)
    return Submission(Evidence(converted.history, rules=rules), trace.id, places=converted.places)


def as_trace(trial: Trial, submission: Submission, index: int, trace: Trace | None = None) -> Trial:
    """Returns a trace's graded trial, with each `step` turned into an index into the trace's messages.

    A trace with no answer never passes, unless it ends by handing the job to a person.
    """
    places = submission.places or {}
    trial = replace(
        trial,
        index=index,
        exit_code=None,  # a trace has none
        findings=[replace(finding, step=places.get(finding.step or 0)) for finding in trial.findings],
        effects=[replace(effect, step=places[effect.step]) for effect in trial.effects],
    )
    if not trial.passed or trial.answer.strip() or escalations(submission.evidence):
        return trial
    place = f" at line {trace.line} of {trace.file}" if trace and trace.file else ""
    message = f"the trace{place} ends without an answer, so what the user was told is not known"
    fix = "export the whole trace, once the run has ended"
    findings = [Finding("no-answer", None, message, Outcome.INCONCLUSIVE, fix=fix), *trial.findings]
    return replace(trial, outcome=Outcome.INCONCLUSIVE, passed=None, findings=findings)


def blamed_failure(trial: Trial, failures: list[DependencyFailure], places: dict[int, int]) -> DependencyFailure | None:
    """Returns the failure at which a trace began to go wrong, if it was at one."""
    if not trial.answer.strip() and trial.root_cause is None:
        return failures[-1] if failures else None
    at_cause = (failure for failure in failures if failure.tool and places.get(failure.step) == trial.root_cause)
    return next(at_cause, None)
