"""Looks for a file in which the agent may have kept its own progress. That explains why it skips finished calls."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

from tripup.rescue.entries import Ended, Started
from tripup.rescue.record import JobRecord

_NEVER_STATE = (".py", ".pyc", ".js", ".mjs", ".ts", ".sh", ".toml", ".log", ".out", ".err", ".pid", ".lock", ".env")
_SKIPPED = {".git", ".tripup", "__pycache__", "node_modules", "site-packages"}
_MOST_FILES = 100_000
_AFTERWARDS = 60  # seconds for which an agent may have outlived the last entry, if tripup was killed


def saved_file(record: JobRecord, places: Iterable[Path]) -> str:
    """A file in one of the places that last changed while the job ran."""
    if not (windows := _windows(record)):
        return ""
    seen = [Path(file) for ended in record.all(Ended) for file in ended.files]
    own_output = {(found.st_dev, found.st_ino) for found in map(os.fstat, (1, 2))}
    for file in islice((file for place in (*seen, *places) for file in _files(place)), _MOST_FILES):
        with suppress(OSError):
            found = file.stat()
            is_state = not file.name.endswith(_NEVER_STATE) and (found.st_dev, found.st_ino) not in own_output
            if is_state and any(began <= found.st_mtime <= ended for began, ended in windows):
                return file.name
    return ""


def _windows(record: JobRecord) -> list[tuple[float, float]]:
    spans: list[tuple[str, str, int]] = []
    for entry in record.entries:
        if isinstance(entry, Started):
            spans.append((entry.at, entry.at, _AFTERWARDS))
        elif spans and spans[-1][2]:
            spans[-1] = spans[-1][0], entry.at, 0 if isinstance(entry, Ended) else _AFTERWARDS
    moment = datetime.fromisoformat
    return [(moment(began).timestamp(), moment(last).timestamp() + more) for began, last, more in spans]


def _files(place: Path) -> Iterator[Path]:
    if os.path.isfile(place):
        yield place
    for folder, inner, names in os.walk(place):
        inner[:] = [name for name in inner if name not in _SKIPPED]
        yield from (Path(folder, name) for name in names)
