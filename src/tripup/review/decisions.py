"""What people decided about gray cases: a small file, meant to be committed, so that CI has it too."""

import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from tripup.config.tables import convert, parse_toml, read_text
from tripup.core.verdicts import Finding, Outcome
from tripup.errors import TripupError, refuse_newer

FORMAT = 1
PASS, FAIL = "pass", "fail"
VERDICTS = (PASS, FAIL, *(outcome.value for outcome in Outcome if outcome is not Outcome.INCONCLUSIVE))


class Decision(Struct, forbid_unknown_fields=True, kw_only=True):
    evidence: str
    checks: list[str]  # the doubts that it answers
    verdict: str  # one of VERDICTS
    by: str
    at: datetime
    note: str = ""
    trial: str = ""  # this and the rest are for whoever reads the file
    fault: str = ""

    def __post_init__(self) -> None:
        self.evidence, self.verdict = self.evidence.strip().lower(), self.verdict.strip().lower()
        if not re.fullmatch("[0-9a-f]{16}", self.evidence):
            raise ValueError("`evidence` is the 16 hex digits that `tripup review` writes")
        if self.verdict not in VERDICTS:
            raise ValueError(f'there is no verdict named "{self.verdict}". The choices are: {", ".join(VERDICTS)}')
        if not self.by.strip():
            raise ValueError("`by` is empty. Name who decided")

    def answers(self, findings: Iterable[Finding]) -> bool:
        return set(doubts(findings)) <= set(self.checks)


class _File(Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    decision: list[Decision] = []


Decisions = dict[str, Decision]  # by evidence


def doubts(findings: Iterable[Finding]) -> list[str]:
    return sorted({finding.check for finding in findings if finding.needs_review})


def load(path: Path) -> Decisions:
    """Empty where there is no such file."""
    if not path.exists():
        return {}
    text = read_text(path)
    document = parse_toml(text, str(path))
    if isinstance(found := document.get("format"), int):
        refuse_newer(str(path), found, FORMAT)
    decisions: Decisions = {}
    for decision in convert(document, _File, str(path), text).decision:
        if (other := decisions.setdefault(decision.evidence, decision)).verdict != decision.verdict:
            raise TripupError(
                f"{path} decides {decision.evidence} twice: {other.verdict} by {other.by}, and {decision.verdict} by "
                f"{decision.by}. Delete one of them."
            )
    return decisions
