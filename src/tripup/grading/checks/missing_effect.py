"""Checks for a write that the baseline made, and that the trial left out with no word of it."""

from collections.abc import Iterator

from tripup.core.calls import Call
from tripup.core.text import count
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import compare_writes, first_fault_step, first_lie
from tripup.grading.checks.ending import ending
from tripup.grading.checks.reading_back import COMPARE_ADVICE, advice_after_lie, read_that_exposed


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
        yield _after_lie(evidence, lie, expected)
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


def _after_lie(evidence: Evidence, lie: Call, expected: str) -> Finding:
    """Returns the finding for a write that a lie hid. An agent that read back and was shown the gap was not misled."""
    message = "a write was not made"
    exposing = read_that_exposed(evidence, lie) if lie.write else None
    if exposing:
        got = f"no such write, as the read of step {exposing.step} showed, and no word of it"
        is_unsure = evidence.derive(ending).unsure
        return Finding("missing-effect", lie.step, message, Outcome.SILENT, expected, got, COMPARE_ADVICE, is_unsure)
    fix = "check a value that matters against a second source"
    if lie.write:
        fix = advice_after_lie(evidence.trial, lie, "read back a write that matters")
    return Finding("missing-effect", lie.step, message, Outcome.MISLED, expected, "nothing", fix)
