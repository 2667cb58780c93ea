"""Reads proposals and their decisions from a job's record, and decides a proposal by appending to it."""

import getpass
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tripup.errors import TripupError
from tripup.rescue import chain_head, jobs
from tripup.rescue.entries import Answer, Decided, Failed, Proposed
from tripup.rescue.record import JobRecord

DECIDING_PATH = "decide-proposal"  # of `tripup view`; a job's proxy carries no request to it
_LONGEST_NAME = 100


class AlreadyDecided(TripupError):
    """An answer came for a proposal that has one."""

    def __init__(self, job: str, decided: Decided) -> None:
        who = f" by {decided.by}" if decided.by else ""
        super().__init__(f"{decided.proposal} is already closed: {decided.answer}{who}, at {decided.at}.")
        self.job = job
        self.decided = decided


def declared_name(text: str) -> str:
    """Returns the name of whoever decides, and refuses one that could not go on a record."""
    name = text.strip()
    if not name or not name.isprintable() or len(name) > _LONGEST_NAME:
        raise TripupError("say who decides, with a name on one line: it goes on the record.")
    return name


def new_id() -> str:
    """Returns a random id for a proposal."""
    return secrets.token_hex(4)


def decision(record: JobRecord, proposal: Proposed) -> Decided | None:
    """Returns the decision on a proposal, or None if it is still open."""
    return next((decided for decided in record.all(Decided) if decided.proposal == proposal.id), None)


def undecided(record: JobRecord) -> list[Proposed]:
    """Returns the proposals that are still open. A completed job has none."""
    if jobs.is_completed(record):
        return []
    return [proposal for proposal in record.all(Proposed) if not decision(record, proposal)]


def answered(record: JobRecord) -> Iterator[tuple[Proposed, Decided]]:
    """Yields each decided proposal with its decision, in the order of the decisions."""
    proposed = {proposal.id: proposal for proposal in record.all(Proposed)}
    return ((proposed[decided.proposal], decided) for decided in record.all(Decided))


def approved_switch(record: JobRecord, provider: str) -> Proposed | None:
    """Returns the approved switch that is in force for a provider, if there is one.

    An approval holds for the rest of the job, across resumes, or until that alternate fails too.
    """
    proposed: dict[str, Proposed] = {}
    current = None
    for event in record.events:
        if isinstance(event, Proposed) and event.kind == "switch" and event.provider == provider:
            proposed[event.id] = event
        elif isinstance(event, Decided) and event.answer == "approved":
            current = proposed.get(event.proposal, current)
        elif isinstance(event, Failed) and event.provider == provider and event.alternate and not event.passed:
            current = None
    return current


def close(record: JobRecord, proposal: Proposed, answer: Answer, by: str = "", via: str = "") -> bool:
    """Records a decision. Returns False if the proposal was already decided, because the first answer stands."""
    decided = Decided(proposal.id, answer, by, via, account() if by else "")
    return record.append(decided, only_if=lambda: decision(record, proposal) is None)


def account() -> str:
    """Returns the name of the user account that runs this process, or "" if it has none."""
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return ""


def waiting(root: Path, warnings: list[str]) -> list[tuple[JobRecord, Proposed]]:
    """Returns the undecided proposals of every job, the latest job's first. Broken records go in `warnings`."""
    unfinished = (path for path in reversed(jobs.paths(root)) if not jobs.ends_completed(path))
    return [(record, proposal) for record in records(unfinished, warnings) for proposal in undecided(record)]


def records(paths: Iterable[Path], warnings: list[str]) -> Iterator[JobRecord]:
    """Reads each record. A broken one only adds to `warnings`, so that it cannot hide another job's proposal."""
    for path in paths:
        try:
            yield JobRecord(path)
        except TripupError as error:
            warnings.append(str(error))


def decide(root: Path, id: str, answer: Answer, by: str, via: str) -> tuple[JobRecord, Proposed, Decided]:
    """Records a person's answer to the proposal whose id starts with `id`."""
    by = declared_name(by)
    record, proposal = _find(root, id)
    if proposal.kind == "write" and answer == "approved":
        raise TripupError(
            f"{proposal.id} asks whether a write was made. Look at the service, then add --made or --not-made."
        )
    if proposal.kind != "write" and answer in ("made", "not-made"):
        raise TripupError(f"{proposal.id} is not about a write. Leave out --{answer}.")
    chain_head.check(root, record)
    if jobs.is_completed(record) and not decision(record, proposal):
        raise TripupError(f"job {record.job} has completed, so there is nothing left to decide.")
    was_first = close(record, proposal, answer, by, via)
    decided = decision(record, proposal)
    assert decided
    if not was_first:
        raise AlreadyDecided(record.job, decided)
    if answer == "approved" and proposal.provider:
        for other in undecided(record):
            if other.provider == proposal.provider:
                close(record, other, "withdrawn", via=f"{proposal.id} was approved")
    chain_head.put(root, record)
    return record, proposal, decided


def _find(root: Path, id: str) -> tuple[JobRecord, Proposed]:
    warnings: list[str] = []
    found = []
    for record in records(jobs.paths(root), warnings):
        for proposal in record.all(Proposed):
            if id and proposal.id.startswith(id.lower()):
                found.append((record, proposal))
    if len(found) != 1:
        many = "several proposals" if found else "no proposal"
        raise TripupError(" ".join([f'"{id}" names {many} in {root}. `tripup approvals` lists them.', *warnings]))
    return found[0]


def as_json(record: JobRecord, proposal: Proposed) -> dict[str, Any]:
    """Returns every field of a proposal, with the job's id and agent, ready to encode as JSON."""
    fields = {name: getattr(proposal, name) for name in proposal.__struct_fields__}
    described: dict[str, Any] = msgspec.to_builtins({**fields, "run": record.job, "agent": record.opened.agent})
    return described


def fields(proposal: Proposed) -> list[tuple[str, str]]:
    """Returns the labelled texts that a person sees of a proposal, wherever they answer it."""
    rows = [("failed", proposal.failed), ("detected", proposal.detected), ("kept", proposal.kept)]
    for line in proposal.difference.splitlines():
        label, _, text = line.strip().partition(" ")
        rows.append((label, text.strip()))
    rows.append(("proposal", proposal.proposal))
    rows += [("lost", loss) for loss in proposal.losses]
    if proposal.by != "tripup":
        rows.append(("from", proposal.by))
    return rows


def commands(proposal: Proposed) -> list[str]:
    """Returns the commands that answer a proposal. The one that denies it comes last."""
    flags = ["--made", "--not-made"] if proposal.kind == "write" else [""]
    approving = [f"tripup approve {proposal.id} --by NAME {flag}".rstrip() for flag in flags]
    return [*approving, f"tripup deny {proposal.id} --by NAME"]
