"""Compares two runs' changes to one file, or to one branch."""

from collections import Counter

from tripup.core.changes import Change
from tripup.core.text import clip, count
from tripup.grading.checks.changes.difference import Difference, DifferenceKind
from tripup.grading.checks.changes.volatile import masked


def compare_file(usual: Change, made: Change) -> Difference | None:
    """Returns how the trial's change to a file (`made`) differs from the baseline's (`usual`), if it does.

    A run that left the file alone is given as an empty change with no digest.
    """
    if usual.digest == made.digest and usual.action == made.action:
        return None
    wanted = _lines(usual.added)
    added = _lines(made.added)
    lacking = wanted - added  # only the baseline added these
    extra = added - wanted  # only the trial added these
    lost = _lines(made.removed) - _lines(usual.removed)  # only the trial removed these
    kept = _lines(usual.removed) - _lines(made.removed)  # only the baseline removed these

    def difference(kind: DifferenceKind, message: str) -> Difference:
        expected = list((lacking + lost).elements())
        got = list((extra + kept).elements())
        return Difference(kind, made.name, f"{made.name} {message}", expected, got)

    if made.action == "deleted":
        return difference(DifferenceKind.DAMAGED, "was deleted, and the baseline kept it")
    if not made.digest:
        return difference(DifferenceKind.LACKING, f"was not {usual.action}")
    if usual.varies:
        return None
    if usual.clipped or made.clipped:
        return difference(DifferenceKind.OTHER, "differs from the baseline's in more lines than are compared")
    if _is_cut(made, lacking + lost, extra, lost):
        return difference(DifferenceKind.DAMAGED, "was cut short")
    line = _repeated_line(wanted, extra)
    if line is not None:
        return difference(
            DifferenceKind.DAMAGED, f'has "{clip(line, 80)}" {added[line]} times, and the baseline {wanted[line]}'
        )
    if extra or lost:
        if not usual.digest:
            return difference(DifferenceKind.OTHER, f"was {made.action}, and the baseline did not touch it")
        return difference(DifferenceKind.OTHER, "differs from the baseline's")
    if lacking or kept or usual.action == "deleted":
        return difference(DifferenceKind.LACKING, "has only a part of the baseline's change")
    # The lines agree. Unless clock readings explain the other digest, their order or the file's permissions differ.
    is_explained = any(masked(line) != line for line in usual.added) or usual.added.count("") != made.added.count("")
    if is_explained:
        return None
    return difference(DifferenceKind.OTHER, "has the baseline's lines, in another order or mode")


def _lines(lines: list[str]) -> Counter[str]:
    """Counts the lines that are not blank, with clock readings and random ids masked."""
    return Counter(masked(line) for line in lines if line.strip())


def _is_cut(made: Change, missing: Counter[str], extra: Counter[str], lost: Counter[str]) -> bool:
    """Returns whether the file ends partway through an expected line, or lost its end with nothing in its place."""
    last = next((masked(line) for line in reversed(made.added) if line.strip()), "")
    if set(extra) == {last}:
        return any(line.startswith(last) and line.rstrip() != last.rstrip() for line in missing)
    is_empty = made.action == "created" and not made.added and bool(missing)
    if is_empty or (made.emptied and lost):
        return True
    return not extra and made.lost_end and masked(made.removed[-1]) in lost


def _repeated_line(wanted: Counter[str], extra: Counter[str]) -> str | None:
    """Returns a line that the trial added more often than the baseline, if all its extra lines are such repeats.

    Another valid edit may repeat a line such as a closing brace, but it also has lines of its own.
    """
    if not all(line in wanted for line in extra):
        return None
    return next((line for line in extra if any(map(str.isalnum, line))), None)


def compare_branch(usual: Change, made: Change, files_differ: bool) -> Difference | None:
    """Returns how the trial's commits to a branch (`made`) differ from the baseline's (`usual`), if they do.

    They are compared by the tree that they end on, so that messages, dates and their number do not matter.
    """

    def difference(kind: DifferenceKind, message: str) -> Difference:
        return Difference(kind, made.name, message, [*usual.added, *made.removed], made.added)

    if made.action == "deleted" and usual.action != "deleted":
        return difference(DifferenceKind.DAMAGED, f"{made.name} was deleted, and the baseline kept it")
    if len(made.removed) > len(usual.removed):
        return difference(
            DifferenceKind.DAMAGED, f"{made.name} lost {count(len(made.removed), 'commit')} that the baseline kept"
        )
    if usual.added and not made.added:
        return difference(DifferenceKind.LACKING, f"the baseline's commit to {made.name} was not made")
    if usual.digest == made.digest or usual.varies or files_differ:  # the files say more than a tree can
        return None
    if len(made.added) < len(usual.added):
        return difference(DifferenceKind.LACKING, f"{made.name} has only a part of the baseline's changes committed")
    return difference(DifferenceKind.OTHER, f"what was committed to {made.name} differs from the baseline's")
