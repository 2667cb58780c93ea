"""The calls that a record holds, and what became of each."""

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
class PastCall:
    sent: Sent
    start: int  # which start of the agent made it
    began: int  # places in the record
    ended: int = 0
    answer: Answered | None = None
    declared: str = ""  # "made" or "not-made", by a person

    @property
    def is_model(self) -> bool:
        return self.sent.scope == MODEL_SCOPE

    @property
    def is_work(self) -> bool:
        """What must not be done twice."""
        return self.is_model or self.sent.write

    @property
    def succeeded(self) -> bool:
        return self.declared == "made" or (self.answer is not None and not self.answer.failed)


class JournalIndex:
    def __init__(self, record: JobRecord) -> None:
        self.chains = Chains()
        self.decided_at: dict[str, int] = {}  # by proposal, the place of its decision
        calls: dict[int, PastCall] = {}
        start = 0
        for place, entry in enumerate(record.entries):
            if isinstance(entry, Sent):
                calls[entry.call] = PastCall(entry, start, place)
                for link in entry.links:
                    self.chains.add(link)
            elif isinstance(entry, Answered):
                calls[entry.call].answer, calls[entry.call].ended = entry, place
            elif isinstance(entry, Decided):
                self.decided_at[entry.proposal] = place
            start += isinstance(entry, Started)
        for proposal, decided in proposals.answered(record):
            if decided.answer in ("made", "not-made"):
                calls[proposal.call].declared = decided.answer
        self.calls = list(calls.values())
        self._steps = record.opened.steps

    def lines(self, call: PastCall) -> Lines:
        return self.chains.lines(call.sent.request)

    def is_kept(self, call: PastCall) -> bool:
        """Whether a resumed agent gets the same reply. A failure is tried anew, unless the job built on it."""
        if call.declared or call.answer is None or call.answer.withheld:
            return call.declared == "made"
        if not call.answer.failed:
            return True
        if is_transient_failure(RawResponse(call.answer.status, (), ())):
            return not call.is_model and self._was_told(call)
        return self._last_success.get(call.start, 0) > call.ended

    def unknown_writes(self) -> list[PastCall]:
        """Those that left, with nothing to say whether they were made."""
        settled = {call.sent.request: call.began for call in self.calls if call.sent.write and call.succeeded}
        return [
            call
            for call in self.calls
            if call.sent.write and not call.declared and (call.answer is None or call.answer.unknown)
            if not self.is_kept(call) and settled.get(call.sent.request, 0) < call.began  # else the agent retried it
        ]

    def progress(self) -> str:
        done = [call for call in self.calls if call.succeeded]
        asked, writes = sum(call.is_model for call in done), sum(call.sent.write for call in done)
        calls = count(asked, "model call")
        if self._steps >= max(asked, 1):
            calls = f"{asked:,} of {count(self._steps, 'model call')} ({100 * asked // self._steps}%)"
        return f"{calls} and {count(writes, 'write')}"

    @cached_property
    def overlaps(self) -> bool:
        """Whether the agent works on several things at once, so that its order may differ each time."""
        heard = [call for call in self.calls if call.answer and not call.answer.unheard]
        return any(later.began < call.ended for call, later in pairwise(heard))

    @cached_property
    def _last_success(self) -> dict[int, int]:
        return {call.start: call.began for call in self.calls if call.succeeded}

    def _was_told(self, failed: PastCall) -> bool:
        """Whether the next reply of the model answered this failure."""
        assert failed.answer
        later = (call for call in self.calls[failed.sent.call :] if call.start == failed.start)
        told = next((call for call in later if call.is_model and call.succeeded and call.began > failed.ended), None)
        last = self.lines(told)[-1] if told else ""
        return last.startswith("tool:") or (bool(failed.answer.status) and str(failed.answer.status) in last)
