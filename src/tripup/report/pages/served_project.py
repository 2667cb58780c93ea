"""Gives the pages of `tripup view` what lies outside the catalog: the project's folder, and its decisions."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tripup.config.gate import Gate
from tripup.errors import TripupError
from tripup.report.pages.views import TrialView
from tripup.report.review_queue import case_of
from tripup.review import decisions
from tripup.review.decisions import Decision


class GrayCaseView(NamedTuple):
    """A gray case, as its trial's page shows it."""

    others: int  # how many more trials have the same evidence
    next_open: int | None  # the index of a trial of another case that waits
    status: str = ""
    decision: Decision | None = None
    error: str = ""  # why the decisions cannot be read


@dataclass
class ServedProject:
    """The project that `tripup view` serves."""

    root: Path
    gate: Gate

    deciding_path = decisions.DECIDING_PATH

    def gray_case(self, view: TrialView) -> GrayCaseView | None:
        """Returns the case that a trial belongs to, or None if it was never gray."""
        case = case_of(view.trial, view.catalog.trials(view.run.id))
        if case is None:
            return None
        others = len(case.trials) - 1
        try:
            decided = decisions.load(self.root / self.gate.reviews)
        except TripupError as error:
            return GrayCaseView(others, None, error=str(error))
        gray = (trial for trial in view.catalog.trials(view.run.id) if trial.needs_review)
        waiting = (trial.index for trial in gray if trial.evidence not in {view.trial.evidence, *decided})
        return GrayCaseView(others, next(waiting, None), case.status_line(decided), case.decision(decided))
