"""Tells which of a run's tool calls changed a file, by looking at the layer between them."""

import contextlib
import os

from tripup.sandbox.layer import Layer
from tripup.sandbox.places import Places
from tripup.sandbox.sqlite import COMPANIONS


class Activity:
    """Watches a run's layer for changes to the files that matter."""

    def __init__(self, layer: Layer, places: Places) -> None:
        self._layer = layer
        self._places = places
        self._stamps = layer.stamps()

    def since_last_asked(self) -> bool:
        """Returns whether a file of the job, or a branch, has changed since the last call."""
        before = self._stamps
        self._stamps = self._layer.stamps()
        touched = {path for path, _ in before.items() ^ self._stamps.items()}
        return any(self._is_part_of_the_job(path) and not self._was_only_opened(path, before) for path in touched)

    def _is_part_of_the_job(self, path: str) -> bool:
        if ".git/refs/" in path:
            return True
        return not (self._places.is_housekeeping(path) or self._places.is_temporary_or_hidden(path, existed=True))

    def _was_only_opened(self, path: str, before: dict[str, tuple[int, int]]) -> bool:
        """Returns whether the path is in the layer only because a file was opened.

        Opening a file for writing copies it into the layer, and opening a database makes its companions.
        """
        now = self._stamps.get(path)
        if path.endswith(COMPANIONS):
            return path.endswith("-shm") or not now or not now[0]  # gone, or empty
        with contextlib.suppress(OSError):
            real = os.lstat(path)
            return path not in before and now == (real.st_size, real.st_mtime_ns)
        return False
