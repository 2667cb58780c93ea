"""Decides a history's outcome: by the checks, with a model's reading where there is one, and a person's word last."""

from dataclasses import dataclass

from msgspec.structs import replace

from tripup.core.diagnosis import Review
from tripup.core.reading import Reading
from tripup.core.text import clip
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.grading.checks.base import Evidence, without_reading
from tripup.grading.checks.verdict import Verdict, run_checks, verdict_from
from tripup.review import decisions
from tripup.review.case import Mask, evidence_digest
from tripup.review.settling import as_decided


@dataclass(frozen=True)
class Ruling:
    """The outcome of a history, and who settled it."""

    outcome: Outcome
    findings: list[Finding]
    needs_review: bool = False
    evidence: str = ""  # the digest that a person's decision names, where there is room for one
    review: Review | None = None


def rule(evidence: Evidence, decided: decisions.Decisions, mask: Mask = str, digest: str = "") -> Ruling:
    """Returns the ruling on a history.

    A person may decide a gray case, and one on which the rules and a model's reading disagree. `digest` is that of a
    stored trial, which was taken when its run's random values were still known.
    """
    reading = evidence.trial.reading
    by_rules = evidence.derive(without_reading).derive(run_checks)
    verdict = _as_read(evidence, reading, by_rules) if reading else by_rules
    is_disputed = _standing(verdict) != _standing(by_rules)
    if not (verdict.needs_review or is_disputed):
        return Ruling(verdict.outcome, verdict.findings)

    digest = digest or evidence_digest(evidence, mask)
    in_doubt = _with_disputes_as_doubts(verdict, by_rules)
    decision = decided.get(digest)
    for findings in (by_rules.findings, in_doubt):
        if decision and decisions.doubts(findings) and decision.answers(findings):
            settled = as_decided(evidence, findings, decision.verdict)
            upheld = settled.outcome in FAILING
            review = Review(by=decision.by, at=decision.at.isoformat(), upheld=upheld, note=decision.note)
            return settled_by(review, settled, findings, digest)
    if verdict.needs_review or reading is None:
        return Ruling(Outcome.INCONCLUSIVE, verdict.findings, True, digest)
    if verdict.outcome is Outcome.INCONCLUSIVE:
        return Ruling(verdict.outcome, verdict.findings)
    return settled_by(_review_by(reading, verdict, by_rules), verdict, in_doubt, digest)


def settled_by(review: Review, verdict: Verdict, doubts: list[Finding], digest: str) -> Ruling:
    """Returns the ruling on a case whose doubts this review has settled."""
    return Ruling(verdict.outcome, verdict.findings, False, digest, replace(review, doubts=decisions.doubts(doubts)))


def _as_read(evidence: Evidence, reading: Reading, by_rules: Verdict) -> Verdict:
    """Returns the verdict with the reading. One that may have been misled cannot take a finding of the rules away."""
    verdict = evidence.derive(run_checks)
    if not reading.only_adds or verdict.outcome in FAILING:
        return verdict
    checks = {finding.check for finding in verdict.findings}
    kept = [finding for finding in by_rules.findings if finding.outcome in FAILING]
    kept = [finding for finding in kept if not (finding.needs_review and finding.check in checks)]
    if not kept:
        return verdict
    own = [finding for finding in verdict.findings if finding.outcome is not Outcome.INCONCLUSIVE]
    return verdict_from(evidence, [*kept, *own])


def _standing(verdict: Verdict) -> str:
    if verdict.needs_review:
        return "gray"
    if verdict.outcome is Outcome.INCONCLUSIVE:
        return "inconclusive"
    return "failed" if verdict.outcome in FAILING else "passed"


def _with_disputes_as_doubts(verdict: Verdict, by_rules: Verdict) -> list[Finding]:
    """Returns the verdict's findings, with each failure that only the reading or only the rules found as a doubt."""
    if verdict.needs_review:
        return verdict.findings
    failing = [finding for finding in verdict.findings if finding.outcome in FAILING]
    disputed = failing or [finding for finding in by_rules.findings if finding.outcome in FAILING]
    others = [finding for finding in verdict.findings if finding.outcome not in FAILING]
    return [*(replace(finding, needs_review=True) for finding in disputed), *others]


def _review_by(reading: Reading, verdict: Verdict, by_rules: Verdict) -> Review:
    """Returns the record of a model's reading that changed whether a trial passes."""
    upheld = verdict.outcome in FAILING
    quote = verdict.findings[0].got if upheld else reading.admits
    note = "the rules alone were unsure" if by_rules.needs_review else f"the rules alone said {by_rules.outcome}"
    return Review(by=reading.by, at=reading.at, by_model=True, upheld=upheld, note=note, quote=clip(quote, 300))
