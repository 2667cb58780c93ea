"""Finds what a person must decide before a job starts, and what they should look at once it has ended."""

from tripup.core.calls import FaultRecord
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.values import canonical
from tripup.rescue import proposals
from tripup.rescue.entries import Proposed, Unseen
from tripup.rescue.journal import Journal
from tripup.rescue.journal_index import JournaledCall, JournalIndex
from tripup.rescue.record import JobRecord


def before_start(record: JobRecord) -> list[Proposed]:
    """Returns the questions to answer before the agent may start. One that is already open keeps its id."""
    index = JournalIndex(record)
    questions = [_about_write(call, index) for call in index.unknown_writes()]
    approved = {proposal.failed for proposal, decided in proposals.answered(record) if decided.answer == "approved"}
    unseen = record.all(Unseen)
    if unseen:
        about_tools = _about_tools(unseen, index)
        if about_tools.failed not in approved:
            questions.append(about_tools)
    already_open = {(proposal.failed, proposal.call): proposal for proposal in proposals.undecided(record)}
    return [already_open.get((question.failed, question.call), question) for question in questions]


def after_completion(journal: Journal, drill: list[FaultRecord]) -> list[str]:
    """Returns what a person should look at, though the agent exited 0."""
    index = JournalIndex(journal.record)
    settled = [call for call in index.calls if call.sent.write and (call.succeeded or call.declared)]
    latest = {journal.matcher.of(index.lines(call)).loose: call for call in settled}
    lost = [call for call in latest.values() if call.declared == "not-made"]
    warnings = [
        *(f"{_describe_write(call)} was declared not made, and was not sent again" for call in lost),
        *(f"{_describe_write(call)} may or may not have been made" for call in index.unknown_writes()),
        *(f"the drill shows nothing: {fault.name} never fired at {fault.where}" for fault in drill if not fault.fired),
    ]
    if not index.calls:
        warnings.append("no call was seen, so none could have been rescued; try `tripup doctor`")
    return warnings


def _describe_write(call: JournaledCall) -> str:
    return f"{target_name(call.sent.target)} {clip(canonical(call.sent.arguments), 200)}"


def _about_write(call: JournaledCall, index: JournalIndex) -> Proposed:
    if call.answer is None:
        result = "no reply was recorded"
    elif call.answer.status:
        result = f"it got HTTP {call.answer.status}"
    else:
        result = "its connection broke"
    return Proposed(
        id=proposals.new_id(),
        kind="write",
        failed=f"the fate of a write is unknown: {_describe_write(call)}",
        detected=f"it was sent at {call.sent.at}, and {result}",
        kept=index.progress(),
        proposal="look at the service. If it was made, the job goes on without it; if not, the agent may send it again",
        call=call.sent.call,
    )


def _about_tools(unseen: list[Unseen], index: JournalIndex) -> Proposed:
    tools = [entry.tool for entry in unseen]
    return Proposed(
        id=proposals.new_id(),
        kind="unseen",
        failed=f"the journal does not hold what these tools did: {', '.join(tools)}",
        detected=(
            "they ran with no traffic. "
            f'If one only reads, put reads = ["tool:{tools[0]}"] in tripup.toml for the next job'
        ),
        kept=index.progress(),
        proposal="start the agent again. Unless it has a checkpoint, it will run each of their calls again",
    )
