"""Deletes the start states under `.tripup/start/` that no recording names any more."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tripup.store.catalog.home import make_home
from tripup.store.locking import SharedLock


@contextlib.contextmanager
def pruning_start_states(root: Path, recordings: Path) -> Iterator[None]:
    """Wraps the making of a new recording, and then deletes the states that no recording names.

    `.tripup/` lists every folder that was recorded into, since they all keep their states there. Nothing is deleted
    while another run is recording, whose state has no recording yet.
    """
    home = root / ".tripup"
    make_home(home)
    listing = home / "recording-folders"
    folder = os.fsencode(os.path.relpath(recordings, root))
    with listing.open("a+b") as file:
        file.seek(0)
        if folder not in file.read().splitlines():
            file.write(folder + b"\n")
    with contextlib.closing(SharedLock(listing)) as lock:
        try:
            yield
        finally:
            if lock.make_exclusive():
                folders = [root / os.fsdecode(line) for line in listing.read_bytes().splitlines()]
                with contextlib.suppress(OSError):  # a recording that cannot be read may name any state
                    _delete_unnamed(home / "start", folders)


def _delete_unnamed(states: Path, folders: list[Path]) -> None:
    unnamed = [*states.glob("*.json"), *states.glob("*.dump")]
    for recording in (path for folder in folders for path in folder.glob("*.jsonl")):
        if unnamed:
            text = recording.read_bytes()  # not decoded, so that one with a merge conflict keeps its states too
            unnamed = [state for state in unnamed if state.stem.encode() not in text]
    for state in unnamed:
        state.unlink()
