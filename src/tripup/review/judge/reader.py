"""What the grader needs of a judge. It is apart from `judge`, so that grading by the rules imports no HTTP client."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from tripup.core.diagnosis import Review
from tripup.core.reading import Reading
from tripup.core.verdicts import Finding
from tripup.grading.checks.base import Evidence
from tripup.review.case import Mask

AUTO = "auto"  # the model that the agent itself calls
OFF = "off"


class NotRead(Exception):
    """No model read the answer, so the rules decide. The message says why."""


class Reader(ABC):
    """Gives a model's reading of an answer, or says why there is none."""

    is_named = False  # the user chose this model, and so expects it to answer

    @property
    def may_be_asked(self) -> bool:
        """Whether reading an answer could cost tokens."""
        return False

    @abstractmethod
    async def read(self, evidence: Evidence, mask: Mask = str) -> Reading:
        """Returns the reading of a trial's answer. Raises `NotRead` if there is none."""

    def older_opinion(
        self, evidence: Evidence, findings: list[Finding], digest: str
    ) -> tuple[Review, list[Finding]] | None:
        """Returns what recorded replies of format 1 say of a gray case, and the doubts that they uphold."""
        return None


@dataclass(frozen=True)
class NoJudge(Reader):
    """Stands where no model can read."""

    why: str

    async def read(self, evidence: Evidence, mask: Mask = str) -> Reading:
        raise NotRead(self.why)
