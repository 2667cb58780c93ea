"""Reads what people decided about gray cases, from a small file that is committed so that CI has it too."""

import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from tripup.config.tables import convert, parse_toml, read_text
from tripup.core.verdicts import Finding, Outcome
from tripup.errors import TripupError, refuse_newer

FORMAT = 1
DECIDING_PATH = "decide-gray-case"  # of `tripup view`; a job's proxy carries no request to it
PASS = "pass"
FAIL = "fail"
VERDICTS = (PASS, FAIL, *(outcome.value for outcome in Outcome if outcome is not Outcome.INCONCLUSIVE))


class Decision(Struct, forbid_unknown_fields=True, kw_only=True):
    """A person's verdict on one gray case."""

    evidence: str  # the digest that names the case
    checks: list[str]  # the doubts that it answers
    verdict: str  # one of VERDICTS
    by: str
    at: datetime
    note: str = ""
    trial: str = ""  # this and the rest are for whoever reads the file
    fault: str = ""

    def __post_init__(self) -> None:
        self.evidence = self.evidence.strip().lower()
        self.verdict = self.verdict.strip().lower()
        if not re.fullmatch("[0-9a-f]{16}", self.evidence):
            raise ValueError("`evidence` is the 16 hex digits that `tripup review` writes")
        if self.verdict not in VERDICTS:
            raise ValueError(f'there is no verdict named "{self.verdict}". The choices are: {", ".join(VERDICTS)}')
        if not self.by.strip():
            raise ValueError("`by` is empty. Name who decided")

    def answers(self, findings: Iterable[Finding]) -> bool:
        """Returns whether this decision covers every doubt among these findings."""
        return set(doubts(findings)) <= set(self.checks)


class _File(Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    decision: list[Decision] = []


Decisions = dict[str, Decision]  # by evidence


def doubts(findings: Iterable[Finding]) -> list[str]:
    """Returns the sorted names of the checks whose findings need review."""
    return sorted({finding.check for finding in findings if finding.needs_review})


def load(path: Path) -> Decisions:
    """Reads a file of decisions. Returns none if there is no such file."""
    if not path.exists():
        return {}
    text = read_text(path)
    document = parse_toml(text, str(path))
    file_format = document.get("format")
    if isinstance(file_format, int):
        refuse_newer(str(path), file_format, FORMAT)
    decisions: Decisions = {}
    for decision in convert(document, _File, str(path), text).decision:
        other = decisions.setdefault(decision.evidence, decision)
        if other.verdict != decision.verdict:
            raise TripupError(
                f"{path} decides {decision.evidence} twice: {other.verdict} by {other.by}, and {decision.verdict} by "
                f"{decision.by}. Delete one of them."
            )
    return decisions
