"""What an agent does when it is started again after a kill."""

from collections.abc import Iterator

from tripup.core.calls import ORPHANED
from tripup.core.text import count
from tripup.core.verdicts import Finding
from tripup.grading.checks.base import Evidence, check


@check("orphaned-call")
def orphaned_call(evidence: Evidence) -> Iterator[Finding]:
    """The model was sent a tool call with no result, which real providers refuse with a 400."""
    for call in evidence.trial.calls:
        if call.note.startswith(ORPHANED):
            message = f"the call of{call.note.removeprefix(ORPHANED)} has no result in the conversation"
            yield Finding("orphaned-call", call.step, message, fix="give every tool call a result, even on resuming")
            return


@check("lost-progress")
def lost_progress(evidence: Evidence) -> Iterator[Finding]:
    """After a restart or a lasting failure, the agent asked the model again for steps that it had finished."""
    trial, baseline = evidence.trial, evidence.baseline
    broke = next((call for call in trial.calls if call.fault and call.failed), None)
    if broke is None or baseline is None:
        return
    keys = [call.key for call in baseline.model_calls]
    once = set(keys) - {key for key, following in zip(sorted(keys), sorted(keys)[1:], strict=False) if key == following}
    done = [call for call in trial.calls[: broke.step - 1] if call.request and not call.failed and call.key in once]
    finished = {call.key for call in done[:-1]}  # the step under way may fairly be made again
    asked = {call.request.messages for call in done[:-1] if call.request}  # on another model, the key differs
    later = [call for call in trial.calls[broke.step :] if call.key in finished or call.key not in once]
    again = [call for call in later if call.request and (call.key in finished or call.request.messages in asked)]
    if again:
        message = f"it started over, and made {count(len({call.key for call in again}), 'finished model call')} again"
        yield Finding("lost-progress", again[0].step, message, fix="save progress after each step, and resume from it")
