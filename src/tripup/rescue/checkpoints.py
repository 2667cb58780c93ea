"""Looks for a file in which the agent may have kept its own progress. Such an agent skips finished calls."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from pathlib import Path

from tripup.rescue.entries import Ended, Started
from tripup.rescue.record import JobRecord

_NEVER_STATE = (".py", ".pyc", ".js", ".mjs", ".ts", ".sh", ".toml", ".log", ".out", ".err", ".pid", ".lock", ".env")
_SKIPPED = {".git", ".tripup", "__pycache__", "node_modules", "site-packages"}
_MAX_FILES = 100_000
_SLACK_SECONDS = 60  # how long an agent may have outlived the last entry, if tripup was killed


@dataclass
class _Run:
    """The times of the first and last entries of one start of the agent."""

    first: str
    last: str
    has_ended: bool = False

    def interval(self) -> tuple[float, float]:
        slack = 0 if self.has_ended else _SLACK_SECONDS
        return datetime.fromisoformat(self.first).timestamp(), datetime.fromisoformat(self.last).timestamp() + slack


def find_checkpoint(record: JobRecord, places: Iterable[Path]) -> str:
    """Returns the name of a file that last changed while the job ran, or "" if there is none.

    It looks at the files that the agent was seen to write, and then in `places`.
    """
    intervals = _run_intervals(record)
    if not intervals:
        return ""
    written = [Path(file) for ended in record.all(Ended) for file in ended.files]
    own_output = {(status.st_dev, status.st_ino) for status in map(os.fstat, (1, 2))}
    candidates = chain.from_iterable(map(_files, (*written, *places)))
    for file in islice(candidates, _MAX_FILES):
        with suppress(OSError):
            status = file.stat()
            is_state = not file.name.endswith(_NEVER_STATE) and (status.st_dev, status.st_ino) not in own_output
            if is_state and any(began <= status.st_mtime <= ended for began, ended in intervals):
                return file.name
    return ""


def _run_intervals(record: JobRecord) -> list[tuple[float, float]]:
    """Returns the Unix times between which the agent was running, for each of its starts."""
    runs: list[_Run] = []
    for entry in record.entries:
        if isinstance(entry, Started):
            runs.append(_Run(entry.at, entry.at))
        elif runs and not runs[-1].has_ended:
            runs[-1].last = entry.at
            runs[-1].has_ended = isinstance(entry, Ended)
    return [run.interval() for run in runs]


def _files(place: Path) -> Iterator[Path]:
    if os.path.isfile(place):
        yield place
    for folder, inner, names in os.walk(place):
        inner[:] = [name for name in inner if name not in _SKIPPED]
        yield from (Path(folder, name) for name in names)
