"""Checks what an agent does when it is started again after a kill."""

from collections import Counter
from collections.abc import Iterator

from tripup.core.calls import Call
from tripup.core.text import count
from tripup.core.verdicts import Finding
from tripup.grading.checks.base import Evidence, check


@check("orphaned-call")
def orphaned_call(evidence: Evidence) -> Iterator[Finding]:
    """The model was sent a tool call with no result, which real providers refuse with a 400."""
    for call in evidence.trial.calls:
        if call.orphaned:
            message = f"the call of {call.orphaned} has no result in the conversation"
            yield Finding("orphaned-call", call.step, message, fix="give every tool call a result, even on resuming")
            return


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
