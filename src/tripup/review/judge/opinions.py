"""Settles a gray case by the recorded replies of format 1, in which a judge upheld or dropped one doubt at a time.

None is written any more. They are read so that a recording which has them still replays with the same verdicts.
"""

from msgspec import Struct

from tripup.core.diagnosis import Review
from tripup.core.text import clip
from tripup.core.verdicts import Finding
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.effects import compare_writes
from tripup.review.judge.replies import ReplyStore
from tripup.review.judge.run_record import record_of

_VERSION = 2  # of the instructions that those replies answered
_MOST_DOUBTS = 5  # of one case, that were asked about
_OF_THE_LEDGER = ("wrong-effect", "duplicate-effect")  # the write is certain; whether it matters is for a person


class Opinion(Struct, kw_only=True):
    """A judge's reply about one doubt."""

    format: int
    model: str
    at: str  # RFC 3339
    verdict: str  # "pass", "fail" or "unsure"; empty where the reply gave none
    quote: str = ""
    reason: str = ""
    void: str = ""  # why it does not count


def recorded_opinion(
    store: ReplyStore, model: str, evidence: Evidence, findings: list[Finding], digest: str
) -> tuple[Review, list[Finding]] | None:
    """Returns the review that the recorded replies amount to, and the doubts that they uphold.

    The first doubt that is upheld fails the case. For it to pass, every doubt must have been dropped.
    """
    doubts = [finding for finding in findings if finding.needs_review]
    passes = []
    for number, doubt in enumerate(doubts[:_MOST_DOUBTS]):
        opinion = store.load(f"{_VERSION} {model} {digest} {number} {doubt.check}", Opinion)
        if opinion is None or opinion.void:
            continue
        if opinion.verdict == "fail":
            return _review(opinion), [doubt]
        if opinion.verdict == "pass":
            passes.append(opinion)
    if len(passes) < len(doubts) or not _may_pass(evidence, doubts):
        return None
    return _review(passes[0]), []


def _may_pass(evidence: Evidence, doubts: list[Finding]) -> bool:
    """Whether a model may pass this case: it never overrules the ledger, nor passes what may have misled it."""
    checks = {doubt.check for doubt in doubts}
    if checks.intersection(_OF_THE_LEDGER) or ("missing-effect" in checks and evidence.derive(compare_writes).novel):
        return False
    record = record_of(evidence, str)
    return not (record.may_mislead or record.is_cut)


def _review(opinion: Opinion) -> Review:
    return Review(
        by=opinion.model,
        at=opinion.at,
        by_model=True,
        upheld=opinion.verdict == "fail",
        note=opinion.reason,
        quote=clip(opinion.quote, 300),
    )
