"""File locks that let processes in one folder, such as shards, take turns."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import AsyncIterator
from pathlib import Path

_POLL_SECONDS = 0.02


@contextlib.asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    """Waits for an exclusive lock on the file, and holds it for the block.

    The system frees the lock if its holder is killed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(_POLL_SECONDS)
        yield


class SharedLock:
    """Marks a file as in use until `close`. Many runs may do so at once, and the last one can have it to itself."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        while True:
            fcntl.flock(self._file, fcntl.LOCK_SH)
            if self.is_on(path):
                break
            self._file.close()  # it was replaced during the wait
            self._file = path.open("rb")

    def is_on(self, path: Path) -> bool:
        """Returns whether the path still names the locked file."""
        return path.exists() and os.path.samestat(os.fstat(self._file.fileno()), path.stat())

    def make_exclusive(self) -> bool:
        """Returns whether the lock is now exclusive. If another run has the file in use, it is given up."""
        fcntl.flock(self._file, fcntl.LOCK_UN)  # first, so that of two runs that end together, one succeeds
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        return True

    def close(self) -> None:
        self._file.close()
