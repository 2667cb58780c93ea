"""The files, sockets and processes of one run of an agent."""

import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tripup.sandbox.layer import Layer
from tripup.sandbox.supervisor import FILE_CALLS, NETWORK_CALLS, Supervisor


class Sandbox:
    """The sandbox that every process of a run enters: each turn of the agent, each restart, and `--verify`.

    They share one layer of changed files and one supervisor of connections. The portable mode has neither.
    """

    def __init__(
        self, cwd: Path, layer: Layer | None = None, shared: Sequence[Path] = (), intercepts: bool = False
    ) -> None:
        """Makes a sandbox for one run. `shared` are tripup's own folders, which the agent reaches as they are."""
        self.layer = layer
        self.intercepts = intercepts
        self.variables: dict[str, str] = {}  # such as the address of the run's own database
        self.failure = ""  # reason a process could not enter
        self.supervisor = Supervisor(shared, self._fail)
        self._cwd = cwd
        self._shared = shared

    @property
    def is_active(self) -> bool:
        """Whether a process has anything to enter: a layer, or intercepted connections."""
        return bool(self.layer) or self.intercepts

    def plan(self) -> dict[str, Any]:
        """Returns what one more process must do to enter: see `sandbox/hooks/isolation.py`."""
        supervised = []
        if self.intercepts:
            supervised += [*NETWORK_CALLS, *self.supervisor.handlers]
            if self.layer:
                supervised += FILE_CALLS
        return {
            "overlays": self.layer.overlays() if self.layer else [],
            "shared": [str(folder) for folder in self._shared],
            "cwd": str(self._cwd),
            "supervised": supervised,
        }

    def new_channel(self) -> socket.socket:
        """Returns the socket on which that process reports. The caller closes it."""
        return self.supervisor.new_channel()

    def close(self) -> None:
        """Stops answering for the run's processes."""
        self.supervisor.close()

    def _fail(self, reason: str) -> None:
        self.failure = reason
