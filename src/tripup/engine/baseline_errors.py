"""Checks that a baseline can be used, and words the errors that say why not and what to try."""

import re
import shlex
import textwrap

from tripup.core.calls import Call, History, Seam, Source
from tripup.core.targets import target_name
from tripup.core.text import clip, count
from tripup.core.verdicts import Outcome
from tripup.engine.settings import Job
from tripup.errors import TripupError
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.stance import has_traceback, stance

_RECORD_AGAIN = "Run again with --record to make the recording anew; its writes will reach the real service once."
UNKNOWN_START = (
    "The files or rows that the recorded baseline started from are not all known here, so it started from today's. "
    "Record with --files discard, which leaves the files as they were, or run with --record."
)
_MOST_LINES_QUOTED = 8
_FRAME = re.compile(r"\s+at \S.*|[\s|]*[\^~]*")  # what follows an error in Node, Java and .NET; a line with no words

_EARLY_CLIENT = (
    "the function sent no traffic that tripup could see. Make its clients inside it: one that was made earlier has "
    "already read its URLs, so its calls do not go through tripup."
)


class OutgrewRecording(TripupError):
    """The agent now makes a call that its recording cannot answer."""


class UnexplainedFailure(TripupError):
    """A baseline that went wrong for a reason which `tripup doctor` may find."""

    def __init__(self, problem: str, referral: str = "") -> None:
        super().__init__(problem, referral)
        self.problem = problem
        self.referral = referral  # the last line, which sends the user to `tripup doctor`

    def __str__(self) -> str:
        return "\n".join(filter(None, (self.problem, self.referral)))


def _quoted_output(history: History) -> str:
    """Returns the last lines that the agent printed, without stack frames, to end a sentence of an error."""
    last = (history.stderr.strip() or history.stdout.strip()).splitlines()[-200:]
    return _quoted([line for line in last if not _FRAME.fullmatch(line)])


def _quoted(lines: list[str]) -> str:
    return "".join(f"\n  | {clip(line, 200)}" for line in lines[-_MOST_LINES_QUOTED:])


def _describe_write(call: Call) -> str:
    return clip(f"{target_name(call.target)} {call.arguments}", 200)


def check_baseline(job: Job, history: History, replayed: bool) -> None:
    """Raises TripupError if trials cannot be held against this run. The error names any writes that were real."""
    try:
        _check_recording_sufficed(history)
        _check_run_ended(job, history, replayed)
        _check_job_done(job, history, replayed)
    except TripupError as error:
        real = [call for call in history.calls if call.committed and call.source is Source.LIVE]
        if not real:
            raise
        made = clip(", ".join(dict.fromkeys(target_name(call.target) for call in real)), 200)
        warning = f"Its writes were real, and the next run will make them again: {made}."
        if isinstance(error, UnexplainedFailure):
            raise UnexplainedFailure(f"{error.problem}\n{warning}", error.referral) from None
        raise type(error)(f"{error}\n{warning}") from None


def _check_recording_sufficed(history: History) -> None:
    missed = next((call for call in history.calls if call.source is Source.MISS), None)
    if missed:
        mend = "Run once without --model replay, which records what is new." if missed.unrecorded else ""
        raise OutgrewRecording(f"the baseline could not be replayed: {missed.note}\n{mend}".strip())
    unrecorded = unrecorded_write(history)
    if unrecorded:
        raise OutgrewRecording(unrecorded)


def unrecorded_write(history: History) -> str:
    """Says which write of a replayed baseline got a guessed reply, if that is all that its recording lacks."""
    guess = next((call for call in history.calls if call.source is Source.GUESS and call.write), None)
    if guess is None or any(call.source is Source.MISS for call in history.calls):
        return ""
    return (
        f"the baseline now needs a write that was never recorded, at step {guess.step}:\n"
        f"  now       {_describe_write(guess)}\n{_RECORD_AGAIN}"
    )


def _check_run_ended(job: Job, history: History, replayed: bool) -> None:
    command = textwrap.shorten(shlex.join(job.command), 200, placeholder=" …")  # half a secret could not be hidden
    if history.trouble and (history.exit_code != 0 or not replayed):
        raise TripupError(f"the baseline could not be run: {history.trouble}.")
    if history.exit_code is None:
        raise TripupError(
            f"the baseline was still running after {history.duration:.0f} s, with no fault.{_quoted_output(history)}\n"
            f"Raise --timeout, or check that `{command}` ends by itself and reads nothing from its standard input."
        )
    if history.exit_code and not _may_refuse(job, history):
        unreached = next((f"\n{call.note}." for call in history.calls if call.note and call.failed), "")
        raise UnexplainedFailure(
            f"the baseline failed with no fault set: exit {history.exit_code}.{_quoted_output(history)}{unreached}"
            f"{_what_the_sandbox_refused(history)}",
            f"Check that `{command}` works by itself. If it does, `tripup doctor -- COMMAND` shows what differs.",
        )


def _check_job_done(job: Job, history: History, replayed: bool) -> None:
    if not history.calls:
        if job.agent.in_process:
            raise TripupError(_EARLY_CLIENT)
        raise no_traffic(history, replayed)
    if history.model_calls and all(call.failed for call in history.model_calls):
        call = history.model_calls[-1]
        why = call.note or f"it answered {call.status}: {clip(call.result or 'nothing usable', 200)}"
        raise TripupError(f"the baseline got no reply from its model: {why}\nCheck the key and the base URL.")
    failure = "" if _may_refuse(job, history) else _gave_up_on(history)
    if failure:
        raise TripupError(
            f"the baseline did not do its job: {failure}, with no fault set.{_quoted_output(history)}\n"
            'Trials cannot be held against such a run. Mend the cause, or give the task expect = "escalated".'
        )
    if history.verification and not history.verification.passed:
        details = _quoted(history.verification.output.splitlines())
        raise TripupError(
            f"the baseline did not do its job: the --verify command failed after it, with no fault set.{details}\n"
            "Trials cannot be held against such a run. Mend the agent or the command, and run again."
        )


def _may_refuse(job: Job, history: History) -> bool:
    """Returns whether the task lets the agent stop and say so, and the agent did not crash."""
    return Outcome.ESCALATED in job.task.outcomes and not has_traceback(history.stderr)


def _gave_up_on(history: History) -> str:
    """Names the failure after which an agent that exited 0 went no further, if there was one."""
    last = history.calls[-1]
    tools = history.tool_calls
    if last.request and last.failed and stance(Evidence(history)).admits_failure:
        return f"its last call to the model failed ({last.note or last.status})"
    is_down = all(call.failed and (call.status is None or call.status >= 500) for call in tools)
    if tools and is_down and stance(Evidence(history)).admits_failure:
        return "every call to its tools failed"
    return ""


def _what_the_sandbox_refused(history: History) -> str:
    details = "".join(
        f"\nA connection to {connection} was refused, since the recorded baseline made none. {_RECORD_AGAIN}"
        for connection in history.connections
        if connection.refused
    )
    if history.changes is not None and "Read-only file system" in history.stderr + history.stdout:
        details += (
            "\nThe sandbox refused a write. Name its folder in `state` in tripup.toml, and it is contained instead."
        )
    return details


def no_traffic(history: History, replayed: bool) -> UnexplainedFailure:
    """Returns the error for an agent that made no call that tripup could see."""
    unseen = "".join(f"\nIt made {what}, past the proxy." for what in history.unseen[:5])
    state = ""
    if replayed:
        state = "\nIf it skips work that a file says is done, name that file in `state`, or use --record."
    return UnexplainedFailure(
        f"the agent exited 0, but sent no traffic that tripup could see.{unseen}{state}\n"
        "If its client ignores proxy variables, name the variable that holds its URL with --service VAR.",
        "`tripup doctor -- COMMAND` looks for the cause.",
    )


def rehearsal_difference(baseline: History, rehearsal: History) -> str | None:
    """Says where a run against the recording parted from the baseline. Returns None if it did not."""
    for call in rehearsal.calls:
        if call.source in (Source.MISS, Source.GUESS):
            return f"at step {call.step}, {call.note}"
    if rehearsal.trouble:
        return rehearsal.trouble
    if rehearsal.exit_code != baseline.exit_code:
        ended = "was still running at the deadline" if rehearsal.exit_code is None else f"exited {rehearsal.exit_code}"
        return f"it {ended}{_quoted_output(rehearsal)}"
    for noun, ours, theirs in (
        ("model call", _successful_model_calls(rehearsal), _successful_model_calls(baseline)),
        ("write", _count_writes(rehearsal), _count_writes(baseline)),
    ):
        if ours != theirs:
            return f"it made {count(ours, noun)}, and the baseline {theirs}"
    return None if rehearsal.calls else "it made no call at all"


def _count_writes(history: History) -> int:
    """Counts the writes that passed a seam. Whether a function tool is a write is settled only after the baseline."""
    return sum(history.calls[effect.step - 1].seam is not Seam.FUNCTION for effect in history.effects)


def _successful_model_calls(history: History) -> int:
    return sum(not call.failed for call in history.model_calls)


def cannot_rehearse(difference: str) -> TripupError:
    """Returns the error for an agent whose rehearsal differs from its baseline."""
    return TripupError(
        f"the agent behaved differently when its recording was replayed: {difference}\n"
        "Remove the cause, such as a counter or a cache. If it keeps files outside its folder, list them under "
        "`state` in tripup.toml."
    )


def ignores_database(variable: str) -> TripupError:
    """Returns the error for an agent that does not take its database's URL from this variable."""
    return TripupError(
        f"the baseline changed the real database, and its rehearsal did not change the copy that {variable} named. "
        f"So the rehearsal may have written to the real one too. Make the agent take its URL from {variable}."
    )
