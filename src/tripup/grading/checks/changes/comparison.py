"""Pairs a trial's changes with the baseline's, and lists the differences. Several checks build on it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tripup.core.changes import Change, diff_of
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.changes.difference import Difference, Standing
from tripup.grading.checks.changes.files import compare_branch, compare_file
from tripup.grading.checks.changes.rows import compare_table
from tripup.grading.checks.changes.volatile import identity, kind_of_name

_MOST_SHOWN = 20


@dataclass
class ChangeComparison:
    differences: list[Difference] = field(default_factory=list)
    has_job: bool = False  # the baseline changed something that counts, or there is a `--verify` command
    made: list[Change] = field(default_factory=list)  # the trial's changes that count
    verified: bool | None = None  # None without `--verify`

    def having(self, standing: Standing) -> list[Difference]:
        return [difference for difference in self.differences if difference.standing is standing]

    @property
    def is_undone(self) -> bool:
        """The job is known not to be done."""
        return bool(self.having(Standing.LACKING)) if self.verified is None else not self.verified

    @property
    def is_done(self) -> bool:
        """The end state shows the job to be done."""
        is_right = not self.differences if self.verified is None else self.verified
        return self.has_job and is_right and not self.having(Standing.DAMAGED)

    @property
    def diff(self) -> str:
        """From the baseline's end state to the trial's."""
        parts = ((f"@@ {one.name}", diff_of(one.expected, one.got)) for one in self.differences[:_MOST_SHOWN])
        return "\n".join(line for part in parts for line in part if line)


def compare_changes(evidence: Evidence) -> ChangeComparison:
    trial, baseline = evidence.trial, evidence.baseline
    verified = trial.verification.passed if trial.verification else None
    if baseline is None or baseline.changes is None or trial.changes is None:
        return ChangeComparison(has_job=verified is not None, verified=verified)
    differences: list[Difference] = []
    for usual, made in sorted(_pairs(baseline.changes, trial.changes), key=lambda pair: pair[0].kind == "commit"):
        if made.kind == "commit":
            difference = compare_branch(usual, made, files_differ=bool(differences))
        else:
            difference = compare_table(usual, made) if made.kind == "rows" else compare_file(usual, made)
        if difference and made.action == "deleted" and _was_moved(made, trial.changes):
            difference = replace(difference, standing=Standing.OTHER, message=f"{made.name} was moved")
        if difference and _counts(difference, usual, made):
            differences.append(difference)
    differences.sort(key=lambda difference: difference.standing.value)
    has_job = verified is not None or any(not change.aside for change in baseline.changes)
    return ChangeComparison(differences, has_job, [change for change in trial.changes if not change.aside], verified)


def _pairs(usual: list[Change], made: list[Change]) -> Iterator[tuple[Change, Change]]:
    """The baseline's change and the trial's. Where a run has none, an empty one stands in."""
    unpaired = {change.name: change for change in made}
    alike: dict[tuple[str, str], list[Change]] = {}
    for change in made:
        alike.setdefault(identity(change), []).append(change)
    for change in sorted(usual, key=lambda change: change.renamed):
        candidates = alike.get(identity(change), [])
        if change.renamed:
            candidates = [other for other in made if kind_of_name(other) == kind_of_name(change)]
        partner = next((other for other in candidates if other.name in unpaired), None)
        yield change, unpaired.pop(partner.name) if partner else _none_like(change)
    for change in unpaired.values():
        yield _none_like(change), change


def _none_like(change: Change) -> Change:
    return Change(change.kind, change.name, "changed", key=change.key, aside=change.aside)


def _was_moved(deleted: Change, made: list[Change]) -> bool:
    copies = (change for change in made if change.action == "created" and not change.aside)
    return deleted.kind == "file" and any(copy.added == deleted.removed for copy in copies)


def _counts(difference: Difference, usual: Change, made: Change) -> bool:
    """Where a program keeps its own state, only damage to a file that was there before counts."""
    if not (usual.aside or made.aside):
        return True
    return difference.standing is Standing.DAMAGED and made.kind == "file" and made.action != "created"
