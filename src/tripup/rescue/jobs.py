"""Finds the jobs of a project folder, locks one while it runs, and says what state each is in."""

import fcntl
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from tripup.errors import TripupError
from tripup.rescue.entries import Ended, Started
from tripup.rescue.record import FILE, JobRecord
from tripup.store.catalog.store import Catalog

_LOCK = "lock"
_TAIL_BYTES = 1 << 16
_COMPLETED = re.compile(rb'\{"hash":"\w+","entry":\{"event":"ended","ending":"completed"')
_LOCK_TRIES = 20  # another process holds the lock for an instant whenever it looks at it
_LOCK_RETRY_SECONDS = 0.025


def folder_of(root: Path) -> Path:
    """Returns the folder that holds the project's jobs."""
    return root / ".tripup" / "rescues"


def new_folder(root: Path) -> Path:
    """Creates a job's folder. It is named like a run, with the milliseconds added so that jobs sort by their start."""
    with Catalog.open(root) as catalog:  # makes .tripup, which git ignores
        catalog.database.check_writable()  # before the job makes any write
    now = datetime.now(UTC)
    folder = folder_of(root) / f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03x}{secrets.token_hex(2)[:3]}"
    folder.mkdir(parents=True)
    return folder


def paths(root: Path) -> list[Path]:
    """Returns the path of each job's record, oldest first."""
    return sorted(folder_of(root).glob(f"*/{FILE}"))


def find(root: Path, job: str | None) -> Path:
    """Returns the record's path for the job whose id starts or ends with `job`, or for the latest job."""
    known = paths(root)
    if not known:
        raise TripupError(f"no job has run in {root}. Go to the job's folder, or start one: tripup rescue -- COMMAND")
    if job is None:
        return known[-1]
    named = [path for path in known if path.parent.name.startswith(job) or path.parent.name.endswith(f"-{job}")]
    if len(named) != 1:
        latest = ", ".join(path.parent.name for path in (named or known)[-5:])
        raise TripupError(f'"{job}" names {"several jobs" if named else "no job"}. The latest are: {latest}.')
    return named[0]


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Holds the lock that marks a job as running. The system frees it if the process is killed."""
    with (folder / _LOCK).open("a") as lock:
        for _ in range(_LOCK_TRIES):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(_LOCK_RETRY_SECONDS)
        else:
            raise TripupError(f"job {folder.name} is still running. `tripup approvals` says if it waits for anyone.")
        yield


def is_running(record: JobRecord) -> bool:
    """Returns whether a process holds the job's lock."""
    try:
        with record.path.with_name(_LOCK).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def ending(record: JobRecord) -> Ended | None:
    """Returns how the job's latest start ended. It is None while the job runs, and if tripup itself was killed."""
    last = next((event for event in reversed(record.events) if isinstance(event, Started | Ended)), None)
    return last if isinstance(last, Ended) else None


def is_completed(record: JobRecord) -> bool:
    """Returns whether the job has run to its end."""
    ended = ending(record)
    return ended is not None and ended.ending == "completed"


def ends_completed(path: Path) -> bool:
    """Returns whether a record's last line says that the job completed, without reading the rest of a long record."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return _COMPLETED.match(file.read().rstrip().rpartition(b"\n")[2]) is not None


def state(record: JobRecord) -> str:
    """Returns "running", or how the job ended."""
    if is_running(record) and not is_completed(record):
        return "running"
    ended = ending(record)
    return ended.ending if ended else "interrupted"
