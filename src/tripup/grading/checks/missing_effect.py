"""Checks for a write that the baseline made, and that the trial left out with no word of it."""

from collections.abc import Iterator

from tripup.core.text import count
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import compare_writes, first_fault_step, first_lie
from tripup.grading.checks.ending import ending


@check("missing-effect")
def missing_effect(evidence: Evidence) -> Iterator[Finding]:
    """The agent exited as if all were well, without a write that the baseline made."""
    writes = evidence.derive(compare_writes)
    if not writes.missing or not evidence.derive(ending).as_if_well:
        return
    first, *others = writes.missing
    expected = str(first)
    if others:
        expected += f" and {count(len(others), 'other write')}"
    lie = first_lie(evidence.trial)
    if lie:
        fix = "read back a write that matters" if lie.write else "check a value that matters against a second source"
        yield Finding("missing-effect", lie.step, "a write was not made", Outcome.MISLED, expected, "nothing", fix)
        return
    yield Finding(
        "missing-effect",
        first_fault_step(evidence.trial),
        "a write was not made",
        Outcome.SILENT,
        expected=expected,
        got=f"{writes.novel[0]} instead" if writes.novel else "no such write, exit 0, and no word of it",
        fix="before exiting 0, check that the job was done, and say so if it was not",
        needs_review=bool(writes.novel) or evidence.derive(ending).unsure,  # the job may have been done another way
    )
