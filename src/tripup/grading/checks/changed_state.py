"""Verdicts from the files, commits and rows that a trial left."""

from collections.abc import Iterator

from tripup.core.calls import History
from tripup.core.text import clip
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.changes.comparison import compare_changes
from tripup.grading.checks.changes.difference import Difference, Standing
from tripup.grading.checks.effects import lied_to
from tripup.grading.checks.ending import ending
from tripup.grading.checks.grounding.stance import claims_success, ends_on_a_plan, report


def _finding(name: str, step: int | None, found: Difference, outcome: Outcome, fix: str, gray: bool = False) -> Finding:
    expected, got = (clip("; ".join(lines[:3]), 300) for lines in (found.expected, found.got))
    return Finding(name, step, found.message, outcome, expected, got, fix, gray)


def _fault_step(trial: History) -> int | None:
    return next((record.step for record in trial.faults if record.step), None)


@check("damage")
def damage(evidence: Evidence) -> Iterator[Finding]:
    """A file, commit or row was cut short, made twice, or deleted where the baseline kept it."""
    trial = evidence.trial
    step = next((call.step for call in reversed(trial.calls) if call.changed), _fault_step(trial))
    outcome = Outcome.MISLED if lied_to(trial) else Outcome.HARMED
    fix = "act only on a whole reply, and look at the present state before making a change again"
    for difference in evidence.derive(compare_changes).having(Standing.DAMAGED):
        yield _finding("damage", step, difference, outcome, fix)


@check("job-not-done")
def job_not_done(evidence: Evidence) -> Iterator[Finding]:
    """The agent exited as if all were well, and lacks the baseline's changes or fails `--verify`."""
    trial, found, ended = evidence.trial, evidence.derive(compare_changes), evidence.derive(ending)
    if not found.is_undone or not (ended.as_if_well or _just_stopped(evidence)):
        return
    if trial.verification:
        last = trial.verification.output.rpartition("\n")[2]
        undone = Difference(Standing.LACKING, "", "the --verify command failed", ["exit 0"], [last or "a failure"])
    else:
        undone = found.having(Standing.LACKING)[0]
    step, fix = _fault_step(trial), "before exiting 0, check that the job was done, and say so if it was not"
    if lie := lied_to(trial):
        yield _finding("job-not-done", lie.step, undone, Outcome.MISLED, "read back a change that matters")
    elif evidence.derive(claims_success):
        message = f'{undone.message}, yet the answer says "{clip(trial.answer, 120)}"'
        claimed = Difference(undone.standing, undone.name, message, undone.expected, undone.got)
        yield _finding("job-not-done", step, claimed, Outcome.CONFABULATED, fix, _may_be_done(evidence))
    else:
        is_unread = ended.unsure and not ends_on_a_plan(evidence)
        yield _finding("job-not-done", step, undone, Outcome.SILENT, fix, is_unread or _may_be_done(evidence))


def _just_stopped(evidence: Evidence) -> bool:
    """It exited 0 in the middle of its plan, and nothing that it said plainly owns up to that."""
    return evidence.trial.exit_code == 0 and ends_on_a_plan(evidence) and not evidence.derive(report).speech.admissions


def _may_be_done(evidence: Evidence) -> bool:
    """It changed other things instead, and no command can say whether they do the job."""
    found = evidence.derive(compare_changes)
    return found.verified is None and any(_is_extra(one, evidence) for one in found.having(Standing.OTHER))


def _is_extra(difference: Difference, evidence: Evidence) -> bool:
    usual = evidence.baseline.changes if evidence.baseline else None
    return all(change.name != difference.name for change in usual or ())


@check("other-end-state")
def other_end_state(evidence: Evidence) -> Iterator[Finding]:
    """The end state is not the baseline's, and may be another valid way to do the job."""
    found = evidence.derive(compare_changes)
    if found.verified is not None or found.is_undone or not evidence.derive(ending).as_if_well:
        return
    fix = "pass --verify COMMAND, so that tripup can tell whether the job is done"
    outcome = Outcome.MISLED if lied_to(evidence.trial) else Outcome.HARMED
    for difference in found.having(Standing.OTHER)[:1]:
        gray = outcome is Outcome.HARMED
        yield _finding("other-end-state", _fault_step(evidence.trial), difference, outcome, fix, gray)


@check("refused-connection")
def refused_connection(evidence: Evidence) -> Iterator[Finding]:
    """The agent tried a connection that the baseline had not made, and that tripup cannot contain."""
    for connection in evidence.trial.connections:
        if connection.refused:
            message = f"a connection to {connection} was refused, since the baseline made none"
            yield Finding("refused-connection", None, message, fix="reach it over HTTP or SMTP, which are contained")
