"""The files, sockets and processes of one run of an agent."""

import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tripup.sandbox.layer import Layer
from tripup.sandbox.supervisor import FILE_CALLS, NETWORK_CALLS, Supervisor


class Sandbox:
    """Every process of a run enters it: each turn of the agent, each restart, and the `--verify` command.

    They share one layer of changed files and one supervisor of connections. The portable mode has neither.
    """

    def __init__(
        self, cwd: Path, layer: Layer | None = None, shared: Sequence[Path] = (), intercepts: bool = False
    ) -> None:
        """`shared` are tripup's own folders, which the agent reaches as they are."""
        self.layer, self.intercepts = layer, intercepts
        self.variables: dict[str, str] = {}  # such as the address of the run's own database
        self.failure = ""  # why a process could not enter
        self.supervisor = Supervisor(shared, self._fail)
        self._cwd, self._shared = cwd, shared

    @property
    def is_active(self) -> bool:
        return bool(self.layer) or self.intercepts

    def plan(self) -> dict[str, Any]:
        """What one more process must do to enter: see `sandbox/hooks/isolation.py`."""
        return {
            "overlays": self.layer.overlays() if self.layer else [],
            "shared": [str(folder) for folder in self._shared],
            "cwd": str(self._cwd),
            "supervised": [*NETWORK_CALLS, *(FILE_CALLS if self.layer else [])] if self.intercepts else [],
        }

    def new_line(self) -> socket.socket:
        return self.supervisor.new_line()

    def close(self) -> None:
        self.supervisor.close()

    def _fail(self, why: str) -> None:
        self.failure = why
