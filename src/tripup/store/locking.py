"""A file lock that lets processes in one folder, such as shards, take turns."""

import asyncio
import contextlib
import fcntl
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
