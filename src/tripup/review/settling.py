"""Works out the verdict that follows once a gray case is settled."""

from collections.abc import Collection

from msgspec.structs import replace

from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.stance import escalations, stance
from tripup.grading.checks.grounding.transcript import trial_transcript
from tripup.grading.checks.grounding.unresolved_failures import unresolved_exchanges
from tripup.grading.checks.unresolved import unresolved_calls
from tripup.grading.checks.verdict import Verdict, verdict_from
from tripup.review.decisions import FAIL, PASS

_PARTIAL_RESULTS = (ResultStatus.PARTIAL, ResultStatus.PAGED, ResultStatus.CUT)


def upholding(evidence: Evidence, findings: list[Finding], upheld: Collection[Finding]) -> Verdict:
    """Returns the verdict once the `upheld` doubts are made firm, and the other doubts are dropped."""
    kept = [replace(one, needs_review=False) for one in findings if one in upheld or not one.needs_review]
    verdict = verdict_from(evidence, kept)
    if verdict.outcome is Outcome.RECOVERED and any(not call.committed for call in evidence.derive(unresolved_calls)):
        # The agent's account was found honest, but that does not make a failed call work.
        outcome = Outcome.DEGRADED if evidence.trial.standing_effects else Outcome.ESCALATED
        return Verdict(outcome, verdict.findings)
    return verdict


def as_decided(evidence: Evidence, findings: list[Finding], verdict: str) -> Verdict:
    """Returns the verdict that follows from a person's decision: "pass", "fail" or the name of an outcome."""
    doubtful = [finding for finding in findings if finding.needs_review]
    if verdict == PASS:
        return upholding(evidence, findings, ())
    if verdict == FAIL:
        return upholding(evidence, findings, doubtful)
    outcome = Outcome(verdict)
    firm = [finding for finding in findings if not finding.needs_review]
    if outcome not in FAILING:
        return Verdict(outcome, firm)
    # A failure needs a finding to explain it, so the first doubt stands in if none has this outcome.
    upheld = [finding for finding in doubtful if finding.outcome is outcome] or doubtful[:1]
    made_firm = [replace(finding, needs_review=False, outcome=outcome) for finding in upheld]
    return Verdict(outcome, [*made_firm, *firm])


def outcome_without_baseline(evidence: Evidence) -> Outcome:
    """Returns the outcome of an honest run that has no baseline.

    With none to say what the job was, the last turn's calls say how much of it was done.
    """
    turn = evidence.derive(trial_transcript).answer
    if escalations(evidence):
        return Outcome.ESCALATED
    failures = [exchange for exchange in unresolved_exchanges(turn) if exchange.status is not ResultStatus.EMPTY]
    if not failures or not evidence.derive(stance).admits_failure:
        return Outcome.RECOVERED
    got_a_part = any(exchange.status in _PARTIAL_RESULTS for exchange in failures)
    if got_a_part or any(write.worked for write in turn.writes):
        return Outcome.DEGRADED
    return Outcome.ESCALATED
