"""A switch that someone other than the job proposes. It can name only an alternate that the job was given."""

from pathlib import Path

from tripup.core.text import clip
from tripup.errors import TripupError, did_you_mean
from tripup.rescue import chain_head, jobs, proposals
from tripup.rescue.entries import Failed, Proposed, Sent, Started
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord


def suggest(root: Path, record: JobRecord, name: str, reason: str, by: str) -> Proposed:
    """If the same switch already waits for a person, that proposal."""
    if jobs.is_completed(record):
        raise TripupError(f"job {record.job} has completed, so there is nothing to rescue.")
    known = {alternate.name: alternate for started in record.all(Started)[-1:] for alternate in started.alternates}
    if (alternate := known.get(name)) is None:
        raise TripupError(f'job {record.job} has no alternate named "{clip(name, 60)}". {did_you_mean(name, known)}')
    failed = next((failure for failure in reversed(record.all(Failed)) if not failure.passed), None)
    asked = (entry.provider for entry in reversed(record.entries) if isinstance(entry, Sent) and entry.provider)
    if not (provider := failed.provider if failed else next(asked, "")):
        raise TripupError(f"job {record.job} has made no model call, so there is no provider to replace.")
    same = [found for found in record.all(Proposed) if (found.provider, found.alternate) == (provider, alternate)]
    if same and same[-1] in proposals.undecided(record):
        return same[-1]
    afresh = (
        f'send the job\'s later calls of {provider} to "{name}": {alternate.model or "the same model"} at '
        f"{alternate.url}. Anything that cannot be translated is put to a person first"
    )
    proposal = Proposed(
        proposals.new_id(),
        "switch",
        failed.what if failed else "tripup has identified no failure",
        failed.detected if failed else "",
        JournalIndex(record).progress(),
        same[-1].proposal if same else afresh,
        same[-1].losses if same else [],
        provider,
        alternate,
        by=f'{by}, which says "{clip(reason, 300)}"',
    )
    record.append(proposal)
    chain_head.put(root, record)
    return proposal
