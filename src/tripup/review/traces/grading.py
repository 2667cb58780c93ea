"""Grades a trace with the same checks as a live trial."""

from msgspec.structs import replace

from tripup.core.verdicts import Trial
from tripup.grading.checks.base import Evidence, Rules
from tripup.review.grader import Grader, Submission
from tripup.review.traces.conversion import to_history
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.trace import Trace


def grade(trace: Trace, index: int, kinds: ToolKinds, rules: Rules) -> Trial:
    """Grades a trace by the rules alone."""
    submission = submission_of(trace, kinds, rules)
    return as_trace(Grader().grade(submission), submission, index)


def submission_of(trace: Trace, kinds: ToolKinds, rules: Rules) -> Submission:
    """Returns a trace as the grader takes it."""
    converted = to_history(trace, kinds)
    return Submission(Evidence(converted.history, rules=rules), trace.id, places=converted.places)


def as_trace(trial: Trial, submission: Submission, index: int) -> Trial:
    """Returns a trace's graded trial, with each `step` turned into an index into the trace's messages."""
    places = submission.places or {}
    return replace(
        trial,
        index=index,
        exit_code=None,  # a trace has none
        findings=[replace(finding, step=places.get(finding.step or 0)) for finding in trial.findings],
        effects=[replace(effect, step=places[effect.step]) for effect in trial.effects],
    )
