"""Saves a person's decisions on gray cases, for `tripup review` and `tripup view` alike."""

import getpass
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tripup.config.gate import Gate
from tripup.core import words
from tripup.core.text import clip
from tripup.errors import TripupError
from tripup.report import files, review_queue
from tripup.report.review_queue import ReviewCase
from tripup.review import decisions
from tripup.review.decisions import Decision, Decisions
from tripup.review.traces.stored import grader_of, submissions, updated
from tripup.store.catalog.store import Catalog, Run

FORGET = "forget"  # in place of a verdict, it drops the decision


@dataclass
class ReviewSession:
    """One person's review of the gray cases of a run or a report."""

    root: Path
    gate: Gate
    by: str  # who decides; if empty, the current user
    # Both are None if the cases come from a report.
    catalog: Catalog | None = None
    run: Run | None = None

    @property
    def decided(self) -> Decisions:
        """The decisions so far. They are read each time, since the file may change during a review."""
        return decisions.load(self.root / self.gate.reviews)

    def decide(self, case: ReviewCase, verdict: str, note: str) -> str:
        """Saves or forgets the decision on a case, and returns a line that says what follows from it."""
        decided = self.decided
        trial = case.trial
        if verdict != FORGET:
            now = datetime.now(UTC).replace(microsecond=0)
            decided[trial.evidence] = Decision(
                evidence=trial.evidence,
                checks=case.doubts,
                verdict=verdict,
                by=self.by or _user(self.root),
                at=now,
                note=note,
                trial=trial.id,
                fault=trial.spec,
            )
        elif not decided.pop(trial.evidence, None):
            raise TripupError(f"{self.gate.reviews} has no decision on {trial.id}, so there is none to forget.")
        files.check_writable(str(self.root / self.gate.reviews), "[gate] reviews")
        review_queue.save(self.root / self.gate.reviews, decided)
        result = self._update_stored_run(case, decided) or f"{verdict}, from the next run on"
        return f"{clip(trial.id)}: {result}"

    def _update_stored_run(self, case: ReviewCase, decided: Decisions) -> str:
        """Grades the case's stored trials again, and names their outcomes. Returns "" if it cannot."""
        if not (self.catalog and self.run and self.catalog.find_history(self.run.id, case.trial.index)):
            return ""
        grader = grader_of(self.run, decided)
        try:
            stored = list(submissions(self.catalog, self.run, self.root, case.trials.__contains__))
        except TripupError:  # its recording is gone; the decision is kept all the same
            return ""
        case.trials = [updated(trial, grader.grade(submission)) for trial, submission in stored]
        for trial in case.trials:
            self.catalog.update_trial(self.run.id, trial)
        return f"now {words.listed(dict.fromkeys(trial.outcome.value for trial in case.trials))}"


def _user(root: Path) -> str:
    """Returns git's user.name, or else the login name."""
    with suppress(OSError, subprocess.SubprocessError):
        git = subprocess.run(["git", "config", "user.name"], cwd=root, capture_output=True, timeout=30, check=False)
        name = git.stdout.decode(errors="replace").strip()
        if name:
            return name
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        raise TripupError("cannot tell who you are. Pass --by NAME.") from None
