"""Indexes the calls in a record, with what became of each."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from tripup.core.neutral import RawResponse, is_transient_failure
from tripup.core.text import count
from tripup.rescue import proposals
from tripup.rescue.entries import Answered, Decided, Sent, Started
from tripup.rescue.record import JobRecord
from tripup.store.recording.file import Chains
from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import MODEL_SCOPE


@dataclass(eq=False)
class JournaledCall:
    """A call in the record, with its reply if one was recorded."""

    sent: Sent
    start: int  # which start of the agent made it
    began: int  # the position of its Sent entry in the record
    ended: int = 0  # the position of its Answered entry
    answer: Answered | None = None
    declared: str = ""  # "made" or "not-made", by a person

    @property
    def is_model(self) -> bool:
        return self.sent.scope == MODEL_SCOPE

    @property
    def is_model_or_write(self) -> bool:
        """Whether it is a call that must not be made twice."""
        return self.is_model or self.sent.write

    @property
    def was_abandoned(self) -> bool:
        """Whether its reply came after the agent had stopped waiting."""
        return self.answer is not None and self.answer.unheard

    @property
    def succeeded(self) -> bool:
        return self.declared == "made" or (self.answer is not None and not self.answer.failed)


class JournalIndex:
    """The calls of a record as it stood when the index was built."""

    def __init__(self, record: JobRecord) -> None:
        self.chains = Chains()
        self.decided_at: dict[str, int] = {}  # by proposal, the position of its decision
        calls: dict[int, JournaledCall] = {}
        start = 0
        for position, entry in enumerate(record.entries):
            if isinstance(entry, Sent):
                calls[entry.call] = JournaledCall(entry, start, position)
                for link in entry.links:
                    self.chains.add(link)
            elif isinstance(entry, Answered):
                calls[entry.call].answer = entry
                calls[entry.call].ended = position
            elif isinstance(entry, Decided):
                self.decided_at[entry.proposal] = position
            elif isinstance(entry, Started):
                start += 1
        for proposal, decided in proposals.answered(record):
            if decided.answer in ("made", "not-made"):
                calls[proposal.call].declared = decided.answer
        self.calls = list(calls.values())
        self._steps = record.opened.steps

    def lines(self, call: JournaledCall) -> Lines:
        """Returns a call's request, as the lines by which requests are matched."""
        return self.chains.lines(call.sent.request)

    def is_kept(self, call: JournaledCall) -> bool:
        """Returns whether a resumed agent gets the same reply. A failure is tried anew, unless the job built on it."""
        if call.declared or call.answer is None or call.answer.withheld:
            return call.declared == "made"
        if not call.answer.failed:
            return True
        if is_transient_failure(RawResponse(call.answer.status, (), ())):
            return not call.is_model and self._was_reported_to_model(call)
        return self._last_success.get(call.start, 0) > call.ended

    def unknown_writes(self) -> list[JournaledCall]:
        """Returns the writes that were sent, and may or may not have been made."""
        last_success = {call.sent.request: call.began for call in self.calls if call.sent.write and call.succeeded}
        unknown = []
        for call in self.calls:
            if not call.sent.write or call.declared:
                continue
            is_uncertain = call.answer is None or call.answer.unknown
            was_retried = last_success.get(call.sent.request, 0) >= call.began
            if is_uncertain and not self.is_kept(call) and not was_retried:
                unknown.append(call)
        return unknown

    def progress(self) -> str:
        """Returns the work that is done, in words such as "3 model calls and 1 write"."""
        done = [call for call in self.calls if call.succeeded]
        model_calls = sum(call.is_model for call in done)
        writes = sum(call.sent.write for call in done)
        calls = count(model_calls, "model call")
        if self._steps >= max(model_calls, 1):
            calls = f"{model_calls:,} of {count(self._steps, 'model call')} ({100 * model_calls // self._steps}%)"
        return f"{calls} and {count(writes, 'write')}"

    @cached_property
    def has_concurrent_calls(self) -> bool:
        """Whether the agent works on several things at once, so that its order may differ each time."""
        delivered = [call for call in self.calls if call.answer and not call.answer.unheard]
        return any(later.began < call.ended for call, later in pairwise(delivered))

    @cached_property
    def _last_success(self) -> dict[int, int]:
        """For each start of the agent, the position of its last successful call."""
        return {call.start: call.began for call in self.calls if call.succeeded}

    def _was_reported_to_model(self, failed: JournaledCall) -> bool:
        """Returns whether the next successful model call seems to have carried this failure to the model."""
        assert failed.answer
        status = failed.answer.status
        for call in self.calls[failed.sent.call :]:
            if call.start == failed.start and call.is_model and call.succeeded and call.began > failed.ended:
                last_line = self.lines(call)[-1]
                return last_line.startswith("tool:") or (bool(status) and str(status) in last_line)
        return False
