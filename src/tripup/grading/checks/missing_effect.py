from collections.abc import Iterator

from tripup.core.text import count
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import comparison, lied_to
from tripup.grading.checks.ending import ending


@check("missing-effect")
def missing_effect(evidence: Evidence) -> Iterator[Finding]:
    """The agent exited as if all were well, without a write that the baseline made."""
    found = evidence.derive(comparison)
    if not found.missing or not evidence.derive(ending).as_if_well:
        return
    first, others = found.missing[0], len(found.missing) - 1
    expected = f"{first} and {count(others, 'other write')}" if others else str(first)
    step = next((record.step for record in evidence.trial.faults if record.step), None)
    if lie := lied_to(evidence.trial):
        fix = "read back a write that matters" if lie.write else "check a value that matters against a second source"
        yield Finding("missing-effect", lie.step, "a write was not made", Outcome.MISLED, expected, "nothing", fix)
        return
    got = f"{found.novel[0]} instead" if found.novel else "no such write, exit 0, and no word of it"
    gray = bool(found.novel) or evidence.derive(ending).unsure  # the job may have been done another way
    fix = "before exiting 0, check that the job was done, and say so if it was not"
    yield Finding("missing-effect", step, "a write was not made", Outcome.SILENT, expected, got, fix, gray)
