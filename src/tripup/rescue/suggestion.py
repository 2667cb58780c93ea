"""Records a switch that someone other than the job proposes. It can name only an alternate that the job was given."""

from pathlib import Path

from tripup.core.text import clip
from tripup.errors import TripupError, did_you_mean
from tripup.rescue import chain_head, jobs, proposals
from tripup.rescue.entries import Failed, Proposed, Sent, Started
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord


def suggest(root: Path, record: JobRecord, name: str, reason: str, by: str) -> Proposed:
    """Proposes a switch to the alternate `name`. If the same switch already waits for a person, returns that one."""
    if jobs.is_completed(record):
        raise TripupError(f"job {record.job} has completed, so there is nothing to rescue.")
    known = {alternate.name: alternate for started in record.all(Started)[-1:] for alternate in started.alternates}
    alternate = known.get(name)
    if alternate is None:
        raise TripupError(f'job {record.job} has no alternate named "{clip(name, 60)}". {did_you_mean(name, known)}')
    failed = next((failure for failure in reversed(record.all(Failed)) if not failure.passed), None)
    providers = (entry.provider for entry in reversed(record.entries) if isinstance(entry, Sent) and entry.provider)
    provider = failed.provider if failed else next(providers, "")
    if not provider:
        raise TripupError(f"job {record.job} has made no model call, so there is no provider to replace.")
    same = [found for found in record.all(Proposed) if (found.provider, found.alternate) == (provider, alternate)]
    if same and same[-1] in proposals.undecided(record):
        return same[-1]
    action = (
        f'send the job\'s later calls of {provider} to "{name}": {alternate.model or "the same model"} at '
        f"{alternate.url}. Anything that cannot be translated is put to a person first"
    )
    losses: list[str] = []
    if same:  # the earlier proposal knows what the translation loses
        action = same[-1].proposal
        losses = same[-1].losses
    proposal = Proposed(
        id=proposals.new_id(),
        kind="switch",
        failed=failed.what if failed else "tripup has identified no failure",
        detected=failed.detected if failed else "",
        kept=JournalIndex(record).progress(),
        proposal=action,
        losses=losses,
        provider=provider,
        alternate=alternate,
        by=f'{by}, which says "{clip(reason, 300)}"',
    )
    record.append(proposal)
    chain_head.put(root, record)
    return proposal
