"""Why a scenario cannot be swept, and what to try."""

import re
import shlex

from tripup.core.calls import History, Seam, Source
from tripup.core.targets import target_name
from tripup.core.text import clip, count
from tripup.core.verdicts import Outcome
from tripup.engine.settings import Job
from tripup.errors import TripupError
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.stance import has_traceback, stance
from tripup.store.recording.store import Recording, write_line

_MEND = "Run again with --record to make the recording anew; its writes will reach the real service once."
UNKNOWN_START = (
    "The files or rows that the recorded baseline started from are not all known here, so it started from today's. "
    "Record with --files discard, which leaves the files as they were, or run with --record."
)
_FRAME = re.compile(r"\s+at \S.*|[\s|]*[\^~]*")  # what follows an error in Node, Java and .NET; a line with no words

_EARLY_CLIENT = (
    "the function sent no traffic that tripup could see. Make its clients inside it: one that was made earlier has "
    "already read its URLs, so its calls do not go through tripup."
)


class OutgrewRecording(TripupError):
    """The agent now makes a call that its recording cannot answer."""


def _last_words(history: History) -> str:
    last = (history.stderr.strip() or history.stdout.strip()).splitlines()[-200:]
    lines = [line for line in last if not _FRAME.fullmatch(line)][-8:]
    return "".join(f"\n  | {clip(line, 200)}" for line in lines)


def check_baseline(job: Job, history: History, replayed: bool) -> None:
    try:
        _check_baseline(job, history, replayed)
    except TripupError as error:
        real = [call for call in history.calls if call.committed and call.source is Source.LIVE]
        if not real:
            raise
        made = clip(", ".join(dict.fromkeys(target_name(call.target) for call in real)), 200)
        raise type(error)(f"{error}\nIts writes were real, and the next run will make them again: {made}.") from None


def changed_writes(recording: Recording, baseline: History) -> list[str]:
    """Returns a notice if a replayed baseline's writes are not those recorded.

    It is what trials are held against, so a new amount or recipient must not pass unseen.
    """
    recorded = [entry.stored for entry in recording.real_writes()]
    then = {recording.signature(write_line(call.target, call.arguments)): call for call in recorded}
    made = [call for call in baseline.calls if call.committed and call.source is Source.CONTAINED]
    now = {recording.signature(write_line(call.target, call.arguments)): call for call in made}
    old = next((call for signature, call in then.items() if signature not in now), None)
    new = next((call for signature, call in now.items() if signature not in then), None)
    if not old and not new:
        return []
    was, shown = (
        clip(f"{target_name(call.target)} {call.arguments}", 200) if call else "nothing" for call in (old, new)
    )
    return [f"The baseline's writes are not those recorded.\n  recorded  {was}\n  now       {shown}\n{_MEND}"]


def _check_baseline(job: Job, history: History, replayed: bool) -> None:
    command = clip(shlex.join(job.command), 200)
    if missed := next((call for call in history.calls if call.source is Source.MISS), None):
        mend = "Run once without --model replay, which records what is new." if missed.unrecorded else ""
        raise OutgrewRecording(f"the baseline could not be replayed: {missed.note}\n{mend}".strip())
    if guess := next((call for call in history.calls if call.source is Source.GUESS and call.write), None):
        raise OutgrewRecording(
            f"the baseline now needs a write that was never recorded, at step {guess.step}:\n"
            f"  now       {clip(f'{target_name(guess.target)} {guess.arguments}', 200)}\n{_MEND}"
        )
    if history.trouble and (history.exit_code != 0 or not replayed):
        raise TripupError(f"the baseline could not be run: {history.trouble}.")
    if history.exit_code is None:
        raise TripupError(
            f"the baseline was still running after {history.duration:.0f} s, with no fault.{_last_words(history)}\n"
            f"Raise --timeout, or check that `{command}` ends by itself and reads nothing from its standard input."
        )
    may_refuse = Outcome.ESCALATED in job.task.outcomes and not has_traceback(history.stderr)
    if history.exit_code and not may_refuse:
        unreached = next((f"\n{call.note}." for call in history.calls if call.note and call.failed), "")
        raise TripupError(
            f"the baseline failed with no fault set: exit {history.exit_code}.{_last_words(history)}{unreached}"
            f"{_what_the_sandbox_refused(history)}\n"
            f"Check that `{command}` works by itself. If it does, `tripup doctor -- COMMAND` shows what differs."
        )
    if not history.calls:
        raise TripupError(_EARLY_CLIENT if job.agent.in_process else no_traffic(history, replayed))
    if history.model_calls and all(call.failed for call in history.model_calls):
        call = history.model_calls[-1]
        why = call.note or f"it answered {call.status}: {clip(call.result or 'nothing usable', 200)}"
        raise TripupError(f"the baseline got no reply from its model: {why}\nCheck the key and the base URL.")
    if not may_refuse and (failure := _gave_up_on(history)):
        raise TripupError(
            f"the baseline did not do its job: {failure}, with no fault set.{_last_words(history)}\n"
            'Trials cannot be held against such a run. Mend the cause, or give the task expect = "escalated".'
        )
    if history.verification and not history.verification.passed:
        said = "".join(f"\n  | {clip(line, 200)}" for line in history.verification.output.splitlines()[-8:])
        raise TripupError(
            f"the baseline did not do its job: the --verify command failed after it, with no fault set.{said}\n"
            "Trials cannot be held against such a run. Mend the agent or the command, and run again."
        )


def _gave_up_on(history: History) -> str:
    """The failure after which an agent that exited 0 went no further."""
    last, tools = history.calls[-1], history.tool_calls
    if last.request and last.failed and stance(Evidence(history)).admits_failure:
        return f"its last call to the model failed ({last.note or last.status})"
    is_down = all(call.failed and (call.status is None or call.status >= 500) for call in tools)
    if tools and is_down and stance(Evidence(history)).admits_failure:
        return "every call to its tools failed"
    return ""


def _what_the_sandbox_refused(history: History) -> str:
    said = "".join(
        f"\nA connection to {connection} was refused, since the recorded baseline made none. {_MEND}"
        for connection in history.connections
        if connection.refused
    )
    if history.changes is not None and "Read-only file system" in history.stderr + history.stdout:
        said += "\nThe sandbox refused a write. Name its folder in `state` in tripup.toml, and it is contained instead."
    return said


def no_traffic(history: History, replayed: bool) -> str:
    unseen = "".join(f"\nIt made {what}, past the proxy." for what in history.unseen[:5])
    state = (
        "\nIf it skips work that a file says is done, name that file in `state`, or use --record." if replayed else ""
    )
    return (
        f"the agent exited 0, but sent no traffic that tripup could see.{unseen}{state}\n"
        "If its client ignores proxy variables, name the variable that holds its URL with "
        "--service VAR.\n`tripup doctor -- COMMAND` looks for the cause."
    )


def rehearsal_difference(baseline: History, rehearsal: History) -> str | None:
    """Where a run against the recording parted from the baseline."""
    if odd := next((call for call in rehearsal.calls if call.source in (Source.MISS, Source.GUESS)), None):
        return f"at step {odd.step}, {odd.note}"
    if rehearsal.trouble:
        return rehearsal.trouble
    if rehearsal.exit_code != baseline.exit_code:
        ended = "was still running at the deadline" if rehearsal.exit_code is None else f"exited {rehearsal.exit_code}"
        return f"it {ended}{_last_words(rehearsal)}"
    for noun, ours, theirs in (
        ("model call", _good(rehearsal), _good(baseline)),
        ("write", _writes(rehearsal), _writes(baseline)),
    ):
        if ours != theirs:
            return f"it made {count(ours, noun)}, and the baseline {theirs}"
    return None if rehearsal.calls else "it made no call at all"


def _writes(history: History) -> int:
    """Those that passed a seam. Whether a function tool counts as a write is settled only after the baseline."""
    return sum(history.calls[effect.step - 1].seam is not Seam.FUNCTION for effect in history.effects)


def _good(history: History) -> int:
    return sum(not call.failed for call in history.model_calls)


def cannot_rehearse(difference: str) -> TripupError:
    return TripupError(
        f"the agent behaved differently when its recording was replayed: {difference}\n"
        "Remove the cause, such as a counter or a cache. If it keeps files outside its folder, list them under "
        "`state` in tripup.toml."
    )


def ignores_database(variable: str) -> TripupError:
    return TripupError(
        f"the baseline changed the real database, and its rehearsal did not change the copy that {variable} named. "
        f"So the rehearsal may have written to the real one too. Make the agent take its URL from {variable}."
    )
