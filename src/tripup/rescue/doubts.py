"""What the record cannot settle by itself, and a person must."""

from tripup.core.calls import FaultRecord
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.values import canonical
from tripup.rescue import proposals
from tripup.rescue.entries import Proposed, Unseen
from tripup.rescue.journal import Journal
from tripup.rescue.journal_index import JournalIndex, PastCall
from tripup.rescue.record import JobRecord


def before_a_start(record: JobRecord) -> list[Proposed]:
    """A question that is already open keeps its id."""
    past = JournalIndex(record)
    questions = [_about_write(call, past) for call in past.unknown_writes()]
    allowed = {proposal.failed for proposal, decided in proposals.answered(record) if decided.answer == "approved"}
    if (unseen := record.all(Unseen)) and (question := _about_tools(unseen, past)).failed not in allowed:
        questions.append(question)
    asked = {(proposal.failed, proposal.call): proposal for proposal in proposals.undecided(record)}
    return [asked.get((question.failed, question.call), question) for question in questions]


def at_the_end(journal: Journal, drill: list[FaultRecord]) -> list[str]:
    """What a person should look at, though the agent exited 0."""
    past = JournalIndex(journal.record)
    settled = [call for call in past.calls if call.sent.write and (call.succeeded or call.declared)]
    latest = {journal.likeness.of(past.lines(call)).loose: call for call in settled}
    lost = [call for call in latest.values() if call.declared == "not-made"]
    return [
        *(f"{_write(call)} was declared not made, and was not sent again" for call in lost),
        *(f"{_write(call)} may or may not have been made" for call in past.unknown_writes()),
        *(f"the drill shows nothing: {fault.name} never fired at {fault.where}" for fault in drill if not fault.fired),
        *([] if past.calls else ["no call was seen, so nothing was guarded; try `tripup doctor`"]),
    ]


def _write(call: PastCall) -> str:
    return f"{target_name(call.sent.target)} {clip(canonical(call.sent.arguments), 200)}"


def _about_write(call: PastCall, past: JournalIndex) -> Proposed:
    status = call.answer.status if call.answer else None
    how = "no reply was recorded" if status is None else f"it got HTTP {status}" if status else "its connection broke"
    return Proposed(
        proposals.new_id(),
        "write",
        f"the fate of a write is unknown: {_write(call)}",
        f"it was sent at {call.sent.at}, and {how}",
        past.progress(),
        "look at the service. If it was made, the job goes on without it; if not, the agent may send it again",
        call=call.sent.call,
    )


def _about_tools(unseen: list[Unseen], past: JournalIndex) -> Proposed:
    tools = [found.tool for found in unseen]
    return Proposed(
        proposals.new_id(),
        "unseen",
        f"the journal does not hold what these tools did: {', '.join(tools)}",
        f'they ran with no traffic. If one only reads, put reads = ["tool:{tools[0]}"] in tripup.toml for the next job',
        past.progress(),
        "start the agent again. Unless it has a checkpoint, it will run each of their calls again",
    )
