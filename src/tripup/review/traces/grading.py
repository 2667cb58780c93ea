"""Judge a trace with the checks that judge a live trial."""

from msgspec.structs import replace

from tripup.core.verdicts import Trial
from tripup.grading.checks.base import Evidence, Rules
from tripup.review.grader import Grader
from tripup.review.traces.kinds import Kinds
from tripup.review.traces.staging import stage
from tripup.review.traces.trace import Trace


def grade(trace: Trace, index: int, kinds: Kinds, rules: Rules, grader: Grader | None = None) -> Trial:
    """Grades a trace. In the result, `root_cause` and each `step` are indexes into the trace's messages."""
    staged = stage(trace, kinds)
    trial = (grader or Grader()).grade(Evidence(staged.history, rules=rules), trace.id, places=staged.places)
    return replace(
        trial,
        index=index,
        exit_code=None,  # a trace has none
        findings=[replace(finding, step=staged.places.get(finding.step or 0)) for finding in trial.findings],
        effects=[replace(effect, step=staged.places[effect.step]) for effect in trial.effects],
    )
