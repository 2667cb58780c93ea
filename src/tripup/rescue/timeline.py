"""Describes a job's record in words: its timeline, how the job ended, and the limits of this evidence."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tripup.core.calls import History
from tripup.core.targets import target_name
from tripup.core.terminal import Style
from tripup.core.text import count
from tripup.rescue import jobs, proposals
from tripup.rescue.entries import Answered, Decided, Ended, Event, Failed, Opened, Proposed, Sent, Started
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord
from tripup.store.recording.masks import MODEL_SCOPE

_COLORS = {"completed": "green", "approved": "green", "failure": "red", "failed": "red", "denied": "red"}
_TITLES = {
    "switch": "switch provider?",
    "write": "was this write made?",
    "departure": "go on all the same?",
    "unseen": "run these tools again?",
}
_LONGEST_TEXT = 4000  # characters; what a person approves is not cut short
_MAX_UNJOURNALED_NOTES = 20
_TIME_COLUMN = 12  # the width of a line's time, with its margins


class JobEvent(NamedTuple):
    """One line of a job's timeline."""

    at: str
    label: str
    text: str


def verdict(decided: Decided) -> str:
    """Returns how a proposal was decided, as words that can follow "it was"."""
    if decided.answer == "timed-out":
        return "left unanswered until its time-out"
    if decided.answer == "withdrawn":
        return f"withdrawn, since {decided.via}"
    answer = {"made": "declared made", "not-made": "declared not made"}.get(decided.answer, decided.answer)
    return f"{answer} by {decided.by} at {decided.via}"


def title(proposal: Proposed) -> str:
    """Returns the short question that heads a proposal."""
    return _TITLES[proposal.kind]


def timeline(record: JobRecord) -> list[JobEvent]:
    """Returns the job's timeline. The calls between two events are summed up in one line."""
    events: list[JobEvent] = []
    sent: dict[int, Sent] = {}
    tally = _CallTally()
    has_started = False
    for entry in record.entries:
        if isinstance(entry, Sent):
            sent[entry.call] = entry
        elif isinstance(entry, Answered):
            tally.add(sent[entry.call], entry)
        else:
            events += [*tally.flush(), *_describe_event(entry, is_first_start=not has_started)]
            if isinstance(entry, Started):
                has_started = True
    return [*events, *tally.flush()]


class _CallTally:
    """Counts the calls that were answered since the last event."""

    def __init__(self) -> None:
        self._at = ""
        self._model_calls = 0  # in the whole job
        self._numbers: dict[str, list[int]] = {}  # of the model calls, by who answered
        self._others: Counter[str] = Counter()

    def add(self, sent: Sent, answer: Answered) -> None:
        self._at = self._at or answer.at
        if sent.scope == MODEL_SCOPE and not answer.failed:
            self._model_calls += 1
            who = f'the alternate "{answer.alternate}"' if answer.alternate else sent.provider
            self._numbers.setdefault(who, []).append(self._model_calls)
        elif answer.failed:
            self._others["failed call"] += 1
        elif sent.write:
            self._others["write"] += 1
        else:
            self._others["read"] += 1

    def flush(self) -> Iterator[JobEvent]:
        parts = [f"{_describe_range(numbers)} by {who}" for who, numbers in self._numbers.items()]
        parts += [count(number, kind) for kind, number in self._others.items()]
        if parts:
            yield JobEvent(self._at, "done", "; ".join(parts))
        self._at = ""
        self._numbers = {}
        self._others = Counter()


def _describe_range(numbers: list[int]) -> str:
    if numbers[-1] - numbers[0] >= len(numbers):  # they are not consecutive
        return count(len(numbers), "model call")
    if len(numbers) > 1:
        return f"model calls {numbers[0]} to {numbers[-1]}"
    return f"model call {numbers[0]}"


def _describe_event(event: Event, is_first_start: bool) -> Iterator[JobEvent]:
    match event:
        case Opened():
            yield JobEvent(event.at, "started", shlex.join(event.command))
            if event.drill:
                yield JobEvent(event.at, "drill", event.drill)
        case Started() if not is_first_start:
            yield JobEvent(event.at, "resumed", "the agent was started again")
        case Failed():
            yield JobEvent(event.at, "waited" if event.passed else "failure", event.what)
            yield JobEvent(event.at, "detected", event.detected)
        case Proposed():
            if event.kind != "switch":
                yield JobEvent(event.at, "failure", f"{event.failed}; {event.detected}")
            by = "" if event.by == "tripup" else f" (from {event.by})"
            yield JobEvent(event.at, "kept", event.kept)
            yield JobEvent(event.at, "proposed", f"{event.id}{by}: {event.proposal}")
            yield from (JobEvent(event.at, "lost", loss) for loss in event.losses)
        case Decided():
            account = f", from the account {event.account}" if event.account else ""
            yield JobEvent(event.at, event.answer, f"{event.proposal} was {verdict(event)}{account}")
        case Ended():
            if event.replayed_calls or event.replayed_writes:
                replayed = f"{count(event.replayed_calls, 'model call')} and {count(event.replayed_writes, 'write')}"
                yield JobEvent(event.at, "replayed", f"{replayed} were answered from the journal, and not made again")
            yield JobEvent(event.at, event.ending, event.why or "the agent exited 0")


def unjournaled_notes(history: History) -> list[str]:
    """Returns a warning for each connection, file or tool that the journal does not cover."""
    tools = sorted({target_name(call.target) for call in history.calls if call.opaque and call.write})
    things = [*dict.fromkeys(history.unseen), *(f"the tool {name}" for name in tools)]
    return [
        f"tripup cannot intercept {thing}, so it is not in the journal, and a resume repeats it"
        for thing in things[:_MAX_UNJOURNALED_NOTES]
    ]


def limits(record: JobRecord) -> list[str]:
    """Returns the caveats on what the record proves."""
    found = list(dict.fromkeys(limit for ended in record.all(Ended) for limit in ended.limits))
    if record.opened.drill:
        found.append("the drill's failure was injected by tripup; the calls and writes were real")
    if any(decided.by for decided in record.all(Decided)):
        found.append("names are declared, not verified: anyone with this account's shell could have answered")
    return [
        *found,
        "the record shows the calls that went through tripup, and not whether the answers were right",
        "the hashes reveal an edit, unless the record and the catalog were rewritten; keep the last hash elsewhere",
    ]


def next_commands(record: JobRecord) -> list[str]:
    """Returns the commands that answer the open proposals and resume the job."""
    if jobs.is_completed(record):
        return []
    answers = [command for proposal in proposals.undecided(record) for command in proposals.commands(proposal)]
    return [*answers, f"tripup resume {record.job}"]


def proposal_lines(proposal: Proposed, style: Style) -> list[str]:
    """Returns a proposal as it is printed, with the commands that answer it."""
    rows = [*proposals.fields(proposal), *(("answer", command) for command in proposals.commands(proposal))]
    head = f"{style('APPROVAL NEEDED', 'yellow')}  {style(proposal.id, 'bold')}  {title(proposal)}"
    return [head, *(style.field(label, text, longest=_LONGEST_TEXT) for label, text in rows)]


def summary_lines(record: JobRecord, style: Style) -> list[str]:
    """Returns the summary that is printed when a job ends."""
    ended = jobs.ending(record)
    assert ended
    lines = [f"{style(ended.ending.upper(), _COLORS.get(ended.ending, 'yellow'))}  job {record.job}"]
    rows = [("why", ended.why), ("done" if ended.ending == "completed" else "kept", JournalIndex(record).progress())]
    rows += [("note", limit) for limit in ended.limits]
    rows += [*(("next", command) for command in next_commands(record)), ("record", f"tripup verify {record.job}")]
    return lines + [style.field(label, text) for label, text in rows if text]


def timeline_lines(record: JobRecord, style: Style) -> list[str]:
    """Returns the timeline as it is printed, under a heading for each day."""
    lines = []
    previous_at = ""
    for event in timeline(record):
        day = event.at[:10]
        if day != previous_at[:10]:
            lines.append(style(f"{day}, UTC", "dim"))
        time = style(event.at[11:19], "dim") if event.at != previous_at else " " * 8
        row = style.field(event.label, event.text, indent=_TIME_COLUMN, longest=_LONGEST_TEXT)[_TIME_COLUMN:]
        lines.append(f"  {time}  {row}")
        previous_at = event.at
    return lines
