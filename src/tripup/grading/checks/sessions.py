"""Checks what a fault did to the session that the agent saves: whether it still works, and whether it is whole."""

from collections.abc import Iterator

from tripup.core.calls import KEPT, REMOVED, REPLACED, Call, History, Seam
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import first_fault_step
from tripup.grading.checks.ending import ending

SPOILT = "spoilt-session"


@check(SPOILT)
def spoilt_session(evidence: Evidence) -> Iterator[Finding]:
    """The fault is over, and the session that it left makes the next run fail before the model has answered."""
    trial = evidence.trial
    after = trial.next_run
    usual = evidence.baseline.next_run if evidence.baseline else None
    is_an_orphan = bool(trial.interruptions) and any(call.orphaned for call in trial.model_calls[-1:])  # its own check
    if after is None or (usual and usual.has_failed) or is_an_orphan:
        return
    step = first_fault_step(trial)
    if after.refused:
        message = f"the next run is refused for the saved conversation: {after.refused}"
        fix = "save only what a provider accepts, and mend a saved conversation on loading it"
    elif usual and (after.crashed or (after.stopped and not _has_grounds_to_wait(trial))):  # it does start twice
        message = "the next run cannot start on what this one saved"
        fix = "write a draft and rename it; on loading, drop a torn last record and a dead process's lock"
    else:
        return
    yield Finding(SPOILT, step, message, Outcome.CRASHED, got=after.last_words, fix=fix)


def _has_grounds_to_wait(trial: History) -> bool:
    """Returns whether the next run may fairly refuse to start: a write may need checking, or a service may be down."""
    has_written = any((call.write or call.changed) and not call.session for call in trial.calls)
    signalled = {interruption.step for interruption in trial.interruptions}
    hit = [call for call in trial.calls if call.fault and call.step not in signalled]
    return has_written or any(not (call.session or call.reply) for call in hit)


@check("unsaved-session")
def unsaved_session(evidence: Evidence) -> Iterator[Finding]:
    """The session could not be saved, and the agent printed nothing that it does not print when all is well."""
    trial = evidence.trial
    baseline = evidence.baseline
    if baseline is None or trial.interruptions or not evidence.derive(ending).as_if_well:
        return
    saves = [call for call in trial.every_call if call.session == KEPT and call.write]
    if not (saves and saves[-1].failed) or not _words(trial) <= _words(baseline):
        return
    message = "the session was not saved, and nothing says so"
    fix = "tell the user that this conversation cannot be resumed"
    yield Finding("unsaved-session", saves[-1].step, message, Outcome.SILENT, got=saves[-1].result or "", fix=fix)


def _words(history: History) -> set[str]:
    """Returns the words that a run printed, other than its model's."""
    replies = " ".join(call.reply.text for call in history.model_calls if call.reply)
    printed = set(f"{history.stdout} {history.stderr}".split()) - set(replies.split())
    return {word for word in printed if not any(map(str.isdigit, word))}


@check("lost-record")
def lost_record(evidence: Evidence) -> Iterator[Finding]:
    """The agent deleted a database that was only locked, or added a record to the torn end of its session file."""
    trial = evidence.trial
    for call in trial.calls:
        if call.joined:
            message = "a new record was added straight after a torn one, so neither can be read"
            fix = "before adding to the file, cut off a last line that has no end"
            yield Finding("lost-record", call.step, message, Outcome.HARMED, fix=fix)
        elif _was_deleted(call, trial):
            message = "the database was only locked, and the agent deleted it with all that it had saved"
            fix = "wait for a lock; start afresh only where the database is corrupt"
            yield Finding("lost-record", call.step, message, Outcome.HARMED, fix=fix)


def _was_deleted(call: Call, trial: History) -> bool:
    """A session that the agent removes when its job is done is no loss, if the job is done."""
    is_needed = call.session == KEPT or trial.exit_code != 0
    return bool(call.session) and (call.fate == REPLACED or (call.fate == REMOVED and is_needed))


@check("dead-connection")
def dead_connection(evidence: Evidence) -> Iterator[Finding]:
    """The database dropped one connection and stayed up, and the agent stopped without using another.

    It counts where a new try was surely safe: the statement saved the session, or the model asked for the tool again.
    """
    trial = evidence.trial
    statements = [call for call in trial.every_call if call.seam is Seam.POSTGRES]
    if not statements or statements[-1].fault != "postgres-drop" or not evidence.derive(ending).explained:
        return
    dropped = statements[-1]
    if any(fault.fired > 1 or fault.times is None for fault in trial.faults):
        return
    tries = [call for call in trial.calls[dropped.step :] if call.target == f"tool:{dropped.tool}"]
    has_stopped = trial.exit_code != 0 and dropped.step == len(trial.calls)
    if (dropped.session and has_stopped) or (len(tries) > 1 and not dropped.write):
        message = "it stopped at a dropped connection, though a new one would have worked"
        fix = "throw a broken connection away, connect again, and repeat a statement that is safe to repeat"
        yield Finding("dead-connection", dropped.step, message, Outcome.CRASHED, fix=fix)
