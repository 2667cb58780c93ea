"""Works out the reply to a read from one that was given after other writes than the trial's."""

from collections.abc import Callable, Sequence

from tripup.core.calls import Call, Source
from tripup.core.neutral import RawResponse
from tripup.core.reads import lists_record, may_affect
from tripup.core.values import parse_json
from tripup.store.recording.edits import EditableReply, Write
from tripup.store.recording.identity import Lines
from tripup.store.recording.store import RecordedCall, Recording, write_line


class ReadBack:
    """One read of a trial, which corrects a reply by the difference between that reply's ledger and the trial's."""

    def __init__(
        self,
        recording: Recording,
        read: Call,
        writes: Sequence[tuple[str, Call]],
        recorded: Sequence[RecordedCall],
        text_of: Callable[[RawResponse], str],
    ) -> None:
        """`writes` is the trial's ledger, and `recorded` the replies to this read whose ledgers are known."""
        self._recording = recording
        self._read = (read.target, read.arguments)
        self._writes = dict(writes)
        self._ledger = tuple(line for line, _ in writes)
        self._recorded = [entry for entry in recorded if 200 <= entry.wire.status < 300]
        self._text_of = text_of
        self._real_writes = recording.real_writes()
        self._real = tuple(write_line(entry.stored.target, entry.stored.arguments) for entry in self._real_writes)

    def correctable(self) -> list[RecordedCall]:
        """Returns the recorded replies, all from one state, that need the fewest corrections and can be given them."""
        recording = self._recording
        final_state = recording.state(self._real)

        def rank(entry: RecordedCall) -> tuple[bool, int]:
            # Another trial may have recorded a reply in the final state, and the order of trials must not matter.
            surplus, lacking = self._differences(recording.ledger_before(entry))
            return recording.state_before(entry) == final_state, len(surplus) + len(lacking)

        for entry in sorted(self._recorded, key=rank):
            if self.corrected(self._text_of(entry.wire), recording.ledger_before(entry)) is not None:
                state = recording.state_before(entry)
                return [other for other in self._recorded if recording.state_before(other) == state]
        return []

    def corrected(self, text: str, then: Lines) -> str | None:
        """Returns a reply that was given after the writes `then`, as it would be after the trial's.

        Returns None if some write that bears on the read cannot be put in or taken out exactly, or if none does.
        """
        surplus, lacking = self._differences(then)
        to_undo = [line for line in surplus if self._bears_on(self._recorded_write(line), text)]
        to_apply = [line for line in lacking if self._must_show(line)]
        if not (to_undo or to_apply):
            return None
        return self._edited(EditableReply(text, self._read), to_undo, to_apply)

    def corrected_from_unknown_state(self, text: str) -> str | None:
        """Returns a reply that may or may not show the baseline's writes, as it would be after the trial's."""
        surplus, _ = self._differences(self._real)
        to_undo = [line for line in surplus if self._bears_on(self._recorded_write(line), text)]
        if not (to_undo or self._ledger):
            return None
        return self._edited(EditableReply(text, self._read, is_state_known=False), to_undo, self._ledger)

    def _edited(self, reply: EditableReply, to_undo: Sequence[str], to_apply: Sequence[str]) -> str | None:
        if any(self._writes[line].source is Source.GUESS for line in to_apply):
            return None
        made = [self._trial_write(line) for line in to_apply]
        for line in reversed(to_undo):
            write = self._recorded_write(line)
            is_unseen = _is_overwritten(write, made) or self._was_listed_before(line, write)
            if not (is_unseen or reply.undo(write)):
                return None
        if not all(map(reply.apply, made)):
            return None
        return reply.text

    def _differences(self, then: Lines) -> tuple[list[str], list[str]]:
        """Returns the writes that only `then` has, and those that only the trial has.

        Equal lines are paired first, since two writes that differ only in their free text have one signature.
        """
        surplus = list(then)
        lacking = list(self._ledger)
        for key in (str, self._recording.signature):
            for line in list(lacking):
                match = next((other for other in surplus if key(other) == key(line)), None)
                if match is not None:
                    surplus.remove(match)
                    lacking.remove(line)
        return surplus, lacking

    def _bears_on(self, write: Write, text: str) -> bool:
        if may_affect((write.target, write.arguments), self._read):
            return True
        return lists_record(text, write.created, write.arguments)

    def _must_show(self, line: str) -> bool:
        """Returns whether a write of the trial bears on the read. After a fault, any read may be a check on it."""
        call = self._writes[line]
        return bool(call.fault) or may_affect((call.target, call.arguments), self._read)

    def _recorded_write(self, line: str) -> Write:
        target, arguments = parse_json(line)
        if line not in self._real:
            return Write(target, arguments)
        entry = self._real_writes[self._real.index(line)]
        return Write(target, arguments, self._text_of(entry.wire))

    def _trial_write(self, line: str) -> Write:
        target, arguments = parse_json(line)  # these are the arguments that committed, where only a part did
        call = self._writes[line]
        return Write(target, arguments, call.true_result or call.result or "")

    def _was_listed_before(self, line: str, write: Write) -> bool:
        """Returns whether a reply that was recorded before a write already listed what it adds."""
        earlier = [entry for entry in self._recorded if line not in self._recording.ledger_before(entry)]
        return any(EditableReply(self._text_of(entry.wire), self._read).has_members_of(write) for entry in earlier)


def _is_overwritten(write: Write, made: list[Write]) -> bool:
    """Returns whether one of the trial's writes sets again each field that this one set, in the same record."""
    for other in made:
        is_same_record = other.target == write.target and other.record_ids == write.record_ids
        if write.sets and write.fields and is_same_record and other.fields.keys() >= write.fields.keys():
            return True
    return False
