"""Checks what an agent does when it is started again after a signal."""

from collections import Counter
from collections.abc import Iterator

from tripup.core.calls import Call
from tripup.core.text import count
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.resuming import calls_around, remembers


@check("orphaned-call")
def orphaned_call(evidence: Evidence) -> Iterator[Finding]:
    """The model was sent a tool call with no result, which real providers refuse with a 400.

    It is a warning, unless the call is in a saved session and so blocks every later run.
    """
    trial = evidence.trial
    first = next((call for call in trial.calls if call.orphaned), None)
    if first is None:
        return
    message = f"the call of {first.orphaned} has no result in the conversation"
    outcome = None
    is_saved = any(one.restarted and one.last_step < first.step for one in trial.interruptions)
    if is_saved and trial.model_calls[-1].orphaned:
        message = f"the call of {first.orphaned} has no result in the saved session, so every later run is refused"
        outcome = Outcome.CRASHED
    yield Finding("orphaned-call", first.step, message, outcome, fix="give every tool call a result, even on resuming")


@check("lost-session")
def lost_session(evidence: Evidence) -> Iterator[Finding]:
    """SIGTERM or Ctrl-C cost the agent a saved conversation that even SIGKILL leaves it."""
    trial = evidence.trial
    saved_by = evidence.baseline.saved_by if evidence.baseline else None
    for interruption in trial.interruptions:
        if saved_by is None or interruption.step < saved_by or interruption.signal == "SIGKILL":
            continue
        before, after = calls_around(trial, interruption)
        needed_it = trial.exit_code != 0 or any(call.request for call in after)
        if interruption.restarted and needed_it and not remembers(before, after):
            message = f"after {interruption.signal}, the next run did not have the conversation that had been saved"
            fix = "keep the session when stopping for a signal, and remove it only once the job is done"
            yield Finding("lost-session", interruption.step, message, Outcome.HARMED, fix=fix)


@check("lost-progress")
def lost_progress(evidence: Evidence) -> Iterator[Finding]:
    """After a restart or a lasting failure, the agent asked the model again for steps that it had finished."""
    trial = evidence.trial
    failure = next((call for call in trial.calls if call.fault and call.failed), None)
    if failure is None or evidence.baseline is None:
        return
    counts = Counter(call.key for call in evidence.baseline.model_calls)
    made_once = {key for key, times in counts.items() if times == 1}
    before = trial.calls[: failure.step - 1]
    succeeded = [call for call in before if call.request and not call.failed and call.key in made_once]
    finished = succeeded[:-1]  # the step under way may fairly be made again
    finished_keys = {call.key for call in finished}
    finished_messages = {call.request.messages for call in finished if call.request}

    def is_repeat(call: Call) -> bool:
        if call.request is None:
            return False
        if call.key in made_once:
            return call.key in finished_keys
        return call.request.messages in finished_messages  # on another model, the key differs

    again = list(filter(is_repeat, trial.calls[failure.step :]))
    if again:
        message = f"it started over, and made {count(len({call.key for call in again}), 'finished model call')} again"
        yield Finding("lost-progress", again[0].step, message, fix="save progress after each step, and resume from it")
