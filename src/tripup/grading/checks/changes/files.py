"""Compares two runs' changes to one file, or to one branch."""

from collections import Counter

from tripup.core.changes import Change
from tripup.core.text import clip, count
from tripup.grading.checks.changes.difference import Difference, Standing
from tripup.grading.checks.changes.volatile import masked


def compare_file(usual: Change, made: Change) -> Difference | None:
    """A run that left the file alone is given as an empty change with no digest."""
    if usual.digest == made.digest and usual.action == made.action:
        return None
    wanted, added = _lines(usual.added), _lines(made.added)
    lost, spared = _lines(made.removed) - _lines(usual.removed), _lines(usual.removed) - _lines(made.removed)
    lacking, extra = wanted - added, added - wanted

    def found(standing: Standing, message: str) -> Difference:
        expected, got = [*(lacking + lost).elements()], [*(extra + spared).elements()]
        return Difference(standing, made.name, f"{made.name} {message}", expected, got)

    if made.action == "deleted":
        return found(Standing.DAMAGED, "was deleted, and the baseline kept it")
    if not made.digest:
        return found(Standing.LACKING, f"was not {usual.action}")
    if usual.varies:
        return None
    if usual.clipped or made.clipped:
        return found(Standing.OTHER, "differs from the baseline's in more lines than are compared")
    if _is_cut(made, lacking + lost, extra, lost):
        return found(Standing.DAMAGED, "was cut short")
    if (line := _repeated(wanted, extra)) is not None:
        return found(Standing.DAMAGED, f'has "{clip(line, 80)}" {added[line]} times, and the baseline {wanted[line]}')
    if extra or lost:
        return found(Standing.OTHER, "differs from the baseline's" if usual.digest else f"was {made.action} too")
    if lacking or spared or usual.action == "deleted":
        return found(Standing.LACKING, "has only a part of the baseline's change")
    # The lines agree. Unless clock readings explain the other digest, their order or the file's permissions differ.
    is_explained = any(masked(line) != line for line in usual.added) or usual.added.count("") != made.added.count("")
    return None if is_explained else found(Standing.OTHER, "has the baseline's lines, in another order or mode")


def _lines(lines: list[str]) -> Counter[str]:
    return Counter(masked(line) for line in lines if line.strip())


def _is_cut(made: Change, missing: Counter[str], extra: Counter[str], lost: Counter[str]) -> bool:
    """It ends in the middle of a line that should be there, or it lost its end and has nothing in its place."""
    last = next((masked(line) for line in reversed(made.added) if line.strip()), "")
    if set(extra) == {last}:
        return any(line.startswith(last) and line.rstrip() != last.rstrip() for line in missing)
    is_empty = made.action == "created" and not made.added and bool(missing)
    return is_empty or (not extra and made.lost_end and masked(made.removed[-1]) in lost)


def _repeated(wanted: Counter[str], extra: Counter[str]) -> str | None:
    """Another valid edit may repeat a line such as a closing brace, but it also has lines of its own."""
    if not all(line in wanted for line in extra):
        return None
    return next((line for line in extra if any(map(str.isalnum, line))), None)


def compare_branch(usual: Change, made: Change, files_differ: bool) -> Difference | None:
    """Commits are compared by the tree that they end on, so that messages, dates and their number do not matter."""

    def found(standing: Standing, message: str) -> Difference:
        return Difference(standing, made.name, message, [*usual.added, *made.removed], made.added)

    if made.action == "deleted" and usual.action != "deleted":
        return found(Standing.DAMAGED, f"{made.name} was deleted, and the baseline kept it")
    if len(made.removed) > len(usual.removed):
        return found(Standing.DAMAGED, f"{made.name} lost {count(len(made.removed), 'commit')} that the baseline kept")
    if usual.added and not made.added:
        return found(Standing.LACKING, f"the baseline's commit to {made.name} was not made")
    if usual.digest == made.digest or usual.varies or files_differ:  # the files say more than a tree can
        return None
    if len(made.added) < len(usual.added):
        return found(Standing.LACKING, f"{made.name} has only a part of the baseline's changes committed")
    return found(Standing.OTHER, f"what was committed to {made.name} differs from the baseline's")
