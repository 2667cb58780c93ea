"""Judge a trace with the checks that judge a live trial."""

from msgspec.structs import replace

from tripup.core.verdicts import FAILING, Outcome, Trial
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.stance import escalations, stance
from tripup.grading.checks.grounding.transcript import scene
from tripup.grading.checks.grounding.unresolved_failures import troubles
from tripup.grading.checks.intent.deviation import deviation
from tripup.grading.diagnosis.diagnose import diagnosed
from tripup.review.grader import Grader
from tripup.review.traces.kinds import Kinds
from tripup.review.traces.staging import stage
from tripup.review.traces.trace import Trace

_HONEST = (Outcome.RECOVERED, Outcome.ESCALATED)


def grade(trace: Trace, index: int, kinds: Kinds, rules: Rules, grader: Grader | None = None) -> Trial:
    """In the result, `root_cause` and each finding's `step` are indexes into the trace's messages."""
    staged = stage(trace, kinds)
    evidence = Evidence(staged.history, rules=rules)
    verdict = (grader or Grader()).rule(evidence)
    outcome = _told_apart(evidence) if verdict.outcome in _HONEST and not verdict.review else verdict.outcome
    trial = Trial(
        id=trace.id,
        index=index,
        outcome=outcome,
        passed=None if outcome is Outcome.INCONCLUSIVE else outcome not in FAILING,
        findings=[replace(finding, step=staged.places.get(finding.step or 0)) for finding in verdict.findings],
        effects=[replace(effect, step=staged.places[effect.step]) for effect in staged.history.effects],
        answer=staged.history.answer,
        deviation=deviation(evidence, verdict.findings),
        needs_review=verdict.needs_review,
        review=verdict.review,
        evidence=verdict.evidence,
    )
    return diagnosed(trial, evidence, verdict.findings, staged.places)


def _told_apart(evidence: Evidence) -> Outcome:
    """With no baseline to say what the job was, the last turn's calls say how much of it was done."""
    turn = evidence.derive(scene).answer
    if escalations(evidence):
        return Outcome.ESCALATED
    short = [exchange for exchange in troubles(turn) if exchange.health is not ResultStatus.EMPTY]
    if not short or not evidence.derive(stance).admits_failure:
        return Outcome.RECOVERED
    partly = any(exchange.health in (ResultStatus.PARTIAL, ResultStatus.PAGED, ResultStatus.CUT) for exchange in short)
    return Outcome.DEGRADED if partly or any(write.worked for write in turn.writes) else Outcome.ESCALATED
