"""A record in words: its timeline, how the job stands, and the limits of this evidence."""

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

_LOOKS = {"completed": "green", "approved": "green", "failure": "red", "failed": "red", "denied": "red"}
_TITLES = {
    "switch": "switch provider?",
    "write": "was this write made?",
    "departure": "go on all the same?",
    "unseen": "run these tools again?",
}
_WHOLE = 4000  # characters; what a person approves is not cut short


class JobEvent(NamedTuple):
    at: str
    label: str
    text: str


def verdict(decided: Decided) -> str:
    if decided.answer == "timed-out":
        return "left unanswered until its time-out"
    if decided.answer == "withdrawn":
        return f"withdrawn, since {decided.via}"
    said = {"made": "declared made", "not-made": "declared not made"}.get(decided.answer, decided.answer)
    return f"{said} by {decided.by} at {decided.via}"


def title(proposal: Proposed) -> str:
    return _TITLES[proposal.kind]


def timeline(record: JobRecord) -> list[JobEvent]:
    """The calls between two events are one line."""
    moments: list[JobEvent] = []
    sent: dict[int, Sent] = {}
    stretch = _Stretch()
    starts = 0
    for entry in record.entries:
        if isinstance(entry, Sent):
            sent[entry.call] = entry
        elif isinstance(entry, Answered):
            stretch.add(sent[entry.call], entry)
        else:
            moments += [*stretch.close(), *_moments(entry, is_first_start=not starts)]
            starts += isinstance(entry, Started)
    return [*moments, *stretch.close()]


class _Stretch:
    def __init__(self) -> None:
        self._at, self._asked = "", 0
        self._numbers: dict[str, list[int]] = {}  # of the model calls, by who answered
        self._others: Counter[str] = Counter()

    def add(self, sent: Sent, answer: Answered) -> None:
        self._at = self._at or answer.at
        if sent.scope == MODEL_SCOPE and not answer.failed:
            self._asked += 1
            who = f'the alternate "{answer.alternate}"' if answer.alternate else sent.provider
            self._numbers.setdefault(who, []).append(self._asked)
        else:
            self._others["failed call" if answer.failed else "write" if sent.write else "read"] += 1

    def close(self) -> Iterator[JobEvent]:
        parts = [f"{_span(numbers)} by {who}" for who, numbers in self._numbers.items()]
        parts += [count(number, kind) for kind, number in self._others.items()]
        if parts:
            yield JobEvent(self._at, "done", "; ".join(parts))
        self._at, self._numbers, self._others = "", {}, Counter()


def _span(numbers: list[int]) -> str:
    if numbers[-1] - numbers[0] >= len(numbers):
        return count(len(numbers), "model call")
    return f"model calls {numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else f"model call {numbers[0]}"


def _moments(event: Event, is_first_start: bool) -> Iterator[JobEvent]:
    match event:
        case Opened():
            yield JobEvent(event.at, "started", shlex.join(event.command))
            yield from [JobEvent(event.at, "drill", event.drill)] if event.drill else ()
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
                spared = f"{count(event.replayed_calls, 'model call')} and {count(event.replayed_writes, 'write')}"
                yield JobEvent(event.at, "replayed", f"{spared} were answered from the journal, and not made again")
            yield JobEvent(event.at, event.ending, event.why or "the agent exited 0")


def unseen(history: History) -> list[str]:
    tools = sorted({target_name(call.target) for call in history.calls if call.opaque and call.write})
    things = [*dict.fromkeys(history.unseen), *(f"the tool {name}" for name in tools)]
    return [f"{thing} passed no seam: it is not in the journal, and a resume does it again" for thing in things[:20]]


def limits(record: JobRecord) -> list[str]:
    found = list(dict.fromkeys(limit for ended in record.all(Ended) for limit in ended.limits))
    if record.opened.drill:
        found.append("the drill's failure was injected by tripup; the calls and writes were real")
    if any(decided.by for decided in record.all(Decided)):
        found.append("names are declared, not verified: anyone with this account's shell could have answered")
    return [
        *found,
        "the record shows the calls that passed tripup, and not whether the answers were right",
        "the chain shows an edit, unless the whole record and the catalog were rewritten; keep its hash elsewhere",
    ]


def hand_off(record: JobRecord) -> list[str]:
    """What to do next, as commands."""
    if jobs.is_completed(record):
        return []
    answers = [command for proposal in proposals.undecided(record) for command in proposals.commands(proposal)]
    return [*answers, f"tripup resume {record.job}"]


def proposal_lines(proposal: Proposed, style: Style) -> list[str]:
    shown = [*proposals.fields(proposal), *(("answer", command) for command in proposals.commands(proposal))]
    head = f"{style('APPROVAL NEEDED', 'yellow')}  {style(proposal.id, 'bold')}  {title(proposal)}"
    return [head, *(style.field(label, text, longest=_WHOLE) for label, text in shown)]


def summary_lines(record: JobRecord, style: Style) -> list[str]:
    ended = jobs.ending(record)
    assert ended
    lines = [f"{style(ended.ending.upper(), _LOOKS.get(ended.ending, 'yellow'))}  job {record.job}"]
    shown = [("why", ended.why), ("done" if ended.ending == "completed" else "kept", JournalIndex(record).progress())]
    shown += [("note", limit) for limit in ended.limits]
    shown += [*(("next", command) for command in hand_off(record)), ("record", f"tripup verify {record.job}")]
    return lines + [style.field(label, text) for label, text in shown if text]


def timeline_lines(record: JobRecord, style: Style) -> list[str]:
    lines, day, last = [], "", ""
    for moment in timeline(record):
        if moment.at[:10] != day:
            lines.append(style(f"{(day := moment.at[:10])}, UTC", "dim"))
        time = moment.at[11:19]
        row = style.field(moment.label, moment.text, indent=12, longest=_WHOLE)[12:]
        lines.append(f"  {style(time, 'dim') if moment.at != last else ' ' * 8}  {row}")
        last = moment.at
    return lines
