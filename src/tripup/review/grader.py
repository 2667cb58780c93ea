"""The one way in which a trial is judged: the checks, then for a gray case a person's word, then a model's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tripup.config.schema import Config
from tripup.core.diagnosis import Review
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.verdict import Verdict, judge
from tripup.review import decisions
from tripup.review.case import Mask, evidence_digest
from tripup.review.settling import as_decided, upholding

if TYPE_CHECKING:
    from tripup.review.judge import Judge


@dataclass(frozen=True)
class Ruling:
    outcome: Outcome
    findings: list[Finding]
    needs_review: bool = False
    evidence: str = ""  # of a case that is gray, or was
    review: Review | None = None


@dataclass
class Grader:
    decided: decisions.Decisions = field(default_factory=dict)
    judge: "Judge | None" = None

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
        grader = cls(decisions.load(root / config.gate.reviews))
        if model:
            from tripup.review.judge import Judge  # only a run with a judge pays for the import

            grader.judge = Judge(model, variables, root / (recordings or config.recordings), offline)
        return grader

    def rule(self, evidence: Evidence, mask: Mask = str, digest: str = "") -> Ruling:
        """Makes no call. What the judge has yet to be asked waits for `Judge.consult`, after which, rule again.

        `digest` is that of a stored trial, which was taken when its run's random values were still known.
        """
        verdict = judge(evidence)
        if not verdict.needs_review:
            return Ruling(verdict.outcome, verdict.findings)
        digest, findings = digest or evidence_digest(evidence, mask), verdict.findings
        if (decision := self.decided.get(digest)) and decision.answers(findings):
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


def _settled(verdict: Verdict, gray: list[Finding], digest: str, review: Review) -> Ruling:
    return Ruling(verdict.outcome, verdict.findings, False, digest, replace(review, doubts=decisions.doubts(gray)))
