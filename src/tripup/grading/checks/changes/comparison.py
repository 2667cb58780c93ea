"""Pairs a trial's changes with the baseline's, and lists the differences. Several checks build on it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tripup.core.calls import History
from tripup.core.changes import Change, diff_of
from tripup.core.text import letters_and_digits
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.changes.difference import Difference, DifferenceKind
from tripup.grading.checks.changes.files import compare_branch, compare_file
from tripup.grading.checks.changes.rows import compare_table
from tripup.grading.checks.changes.volatile import folder_and_extension, identity

_MAX_DIFFERENCES_SHOWN = 20
_SHORTEST_COPIED_ANSWER = 20  # letters; a shorter answer may stand in a file by chance


@dataclass
class ChangeComparison:
    """How the files, commits and rows that a trial left compare with the baseline's."""

    differences: list[Difference] = field(default_factory=list)  # worst first
    has_job: bool = False  # the baseline changed something that counts, or there is a `--verify` command
    made: list[Change] = field(default_factory=list)  # the trial's changes that count
    verified: bool | None = None  # by `--verify`, or by a model that read the differences; None with neither

    def of_kind(self, kind: DifferenceKind) -> list[Difference]:
        """Returns the differences of one kind."""
        return [difference for difference in self.differences if difference.kind is kind]

    @property
    def is_unfinished(self) -> bool:
        """Whether the job is known not to be done."""
        if self.verified is None:
            return bool(self.of_kind(DifferenceKind.LACKING))
        return not self.verified

    @property
    def is_done(self) -> bool:
        """Whether the end state shows the job to be done."""
        if self.verified is None:
            return self.has_job and not self.differences
        return self.has_job and self.verified and not self.of_kind(DifferenceKind.DAMAGED)

    @property
    def diff(self) -> str:
        """The diff from the baseline's end state to the trial's."""
        parts = []
        for difference in self.differences[:_MAX_DIFFERENCES_SHOWN]:
            parts += [f"@@ {difference.name}", diff_of(difference.expected, difference.got)]
        return "\n".join(filter(None, parts))


def compare_changes(evidence: Evidence) -> ChangeComparison:
    """Compares the trial's changes with the baseline's. Where either's were not observed, only `--verify` counts."""
    trial = evidence.trial
    baseline = evidence.baseline
    verified = trial.verification.passed if trial.verification else None
    if baseline is None or baseline.changes is None or trial.changes is None:
        return ChangeComparison(has_job=verified is not None, verified=verified)
    differences: list[Difference] = []
    # Commits come last, since a branch is compared in the light of whether any file differs.
    for usual, made in sorted(_pairs(baseline.changes, trial.changes), key=lambda pair: pair[0].kind == "commit"):
        if made.kind == "commit":
            difference = compare_branch(usual, made, files_differ=bool(differences))
        elif made.kind == "rows":
            difference = compare_table(usual, made)
        elif _copies_the_answer(usual, baseline.answer, made, trial.answer):
            continue
        else:
            difference = compare_file(usual, made)
        if difference is None:
            continue
        if made.action == "deleted" and _was_moved(made, trial.changes):
            difference = replace(difference, kind=DifferenceKind.OTHER, message=f"{made.name} was moved")
        if _matters(difference, usual, made):
            differences.append(difference)
    differences.sort(key=lambda difference: difference.kind.value)
    if verified is None and _does_the_same_job(trial, differences):
        verified = True
    has_job = verified is not None or any(not change.aside for change in baseline.changes)
    return ChangeComparison(differences, has_job, [change for change in trial.changes if not change.aside], verified)


def _copies_the_answer(usual: Change, usual_answer: str, made: Change, answer: str) -> bool:
    """Whether each run only added its own answer to this file, as an agent does that keeps notes.

    The file then differs only as the answers do, and the checks on words judge those.
    """
    around_usual = _around(usual, usual_answer)
    return around_usual is not None and around_usual == _around(made, answer) and usual.removed == made.removed


def _around(change: Change, answer: str) -> str | None:
    """Returns the letters that a change added besides the answer, or None unless it added the answer just once."""
    added = letters_and_digits("".join(change.added))
    flat_answer = letters_and_digits(answer)
    if len(flat_answer) < _SHORTEST_COPIED_ANSWER or added.count(flat_answer) != 1:
        return None
    return re.sub(r"\d+", "", added.replace(flat_answer, ""))  # a note may have a date


def _does_the_same_job(trial: History, differences: list[Difference]) -> bool:
    """Whether a model found an end state that merely differs to be another way to do the job."""
    kinds = {difference.kind for difference in differences}
    merely_differs = DifferenceKind.OTHER in kinds and DifferenceKind.DAMAGED not in kinds
    return merely_differs and trial.reading is not None and trial.reading.same_job is True


def _pairs(usual: list[Change], made: list[Change]) -> Iterator[tuple[Change, Change]]:
    """Yields the baseline's and the trial's change to each thing. Where a run has none, an empty one stands in."""
    unpaired = {change.name: change for change in made}
    by_identity: dict[tuple[str, str], list[Change]] = {}
    for change in made:
        by_identity.setdefault(identity(change), []).append(change)
    for change in sorted(usual, key=lambda change: change.renamed):
        candidates = by_identity.get(identity(change), [])
        if change.renamed:
            same_kind = [other for other in made if other.kind == change.kind]
            candidates = [other for other in same_kind if folder_and_extension(other) == folder_and_extension(change)]
        partner = next((other for other in candidates if other.name in unpaired), None)
        if partner:
            yield change, unpaired.pop(partner.name)
        else:
            yield change, _empty_like(change)
    for change in unpaired.values():
        yield _empty_like(change), change


def _empty_like(change: Change) -> Change:
    return Change(change.kind, change.name, "changed", key=change.key, aside=change.aside)


def _was_moved(deleted: Change, made: list[Change]) -> bool:
    created = (change for change in made if change.action == "created" and not change.aside)
    return deleted.kind == "file" and any(change.added == deleted.removed for change in created)


def _matters(difference: Difference, usual: Change, made: Change) -> bool:
    """Returns whether a difference counts. Where a program keeps its own state, only damage to an older file does."""
    if not (usual.aside or made.aside):
        return True
    return difference.kind is DifferenceKind.DAMAGED and made.kind == "file" and made.action != "created"
