"""Tells which of a run's tool calls changed a file, by looking at the layer between them."""

from tripup.sandbox.layer import Layer
from tripup.sandbox.places import Places


class Activity:
    def __init__(self, layer: Layer, places: Places) -> None:
        self._layer, self._places = layer, places
        self._stamps = layer.stamps()

    def since_last_asked(self) -> bool:
        """Whether a file of the job, or a branch, has changed."""
        before, self._stamps = self._stamps, self._layer.stamps()
        touched = {path for path, _ in before.items() ^ self._stamps.items()}
        return any(map(self._counts, touched))

    def _counts(self, path: str) -> bool:
        if ".git/refs/" in path:
            return True
        is_own = self._places.is_housekeeping(path) or self._places.is_aside(path, existed=True)
        return not (is_own or path.endswith("-shm"))
