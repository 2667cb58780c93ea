"""The types through which the engine and the proxy deal with whatever runs the agent."""

import socket
from collections import deque
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol


class Clock(Protocol):
    """The agent's time. It runs ahead of the wall's when the agent only waits."""

    skipped: float  # the seconds by which it is ahead
    jumps: deque[tuple[float, float]]  # the latest ones: when each began, and its seconds

    def now(self) -> float:
        """Returns the seconds since the agent started."""

    def busy(self) -> AbstractContextManager[None]:
        """Wraps the handling of each call: no jump happens meanwhile, unless the call is being held."""

    async def hold(self, seconds: float) -> None:
        """Keeps the call waiting on purpose, inside `busy`. `math.inf` holds it until cancelled."""

    async def until(self, moment: float) -> None:
        """Waits until the clock reads this moment."""

    async def sleep_for(self, thread: int, seconds: float) -> None:
        """Waits in place of one of the agent's threads, which tripup has stopped at a sleep."""

    def extend_deadline(self, seconds: float) -> None:
        """Puts the deadline back by the time that is skipped, up to these seconds. That costs no real time."""


class Enclosure(Protocol):
    """The sandbox that a process enters before it runs."""

    def plan(self) -> dict[str, Any]:
        """Returns what one more process must do to enter."""

    def new_channel(self) -> socket.socket:
        """Returns the socket on which that process reports. The caller closes it."""


@dataclass(frozen=True)
class Launch:
    """All that is needed to start one run of the agent."""

    command: list[str]
    cwd: Path
    env: dict[str, str]  # complete
    ports: tuple[int, ...] = ()  # the proxy's listeners for this run, in the same order for every run
    deadline: float | None = None  # seconds, on the agent's clock
    seed: int | None = None  # for `random`; None leaves it alone
    fast: bool = False  # a warm fork if one is ready, and the virtual clock
    serves: int | None = None  # the port on which the agent listens for tripup, if it is a server
    echo: bool = False  # pass its output on to tripup's own, whole and as it comes
    sandbox: Enclosure | None = None
    notes_code: bool = False  # the hooks record which files of the agent's own code it loads


RawStack = tuple[tuple[str, int, str], ...]  # the path, line and function of each frame, innermost first


class ObservedSite(NamedTuple):
    """The stack at which the agent made a call, or at which an error was raised."""

    label: str  # "POST /refunds", "tool refund", "command git status", or the name of the error's class
    size: int | None  # of a request's body
    stack: RawStack


@dataclass(frozen=True)
class Exit:
    """How one run of the agent ended, what it printed, and what the hooks saw it do."""

    code: int | None  # None: stopped at the deadline; negative: a signal
    stdout: str
    stderr: str
    duration: float  # on the agent's clock
    modules: list[str] = field(default_factory=list)  # third-party modules that a Python agent imported
    files_written: list[str] = field(default_factory=list)  # by Python or Node, or by a command that names them
    connections: list[str] = field(default_factory=list)  # "host:port" that Python or Node reached past the proxy
    library_logs: list[str] = field(default_factory=list)  # libraries' records in its output, and caught tracebacks
    queued: float = 0.0  # seconds of the duration in which it was ready to run and had no core; of a cold run only
    code_files: list[str] = field(default_factory=list)  # its own that it loaded, and any that its commands name
    call_sites: list[ObservedSite] = field(default_factory=list)
    crash: ObservedSite | None = None  # of the last error that one of its processes did not catch


class Running(Protocol):
    """An agent that has started."""

    pid: int

    def kill(self) -> None:
        """Sends SIGKILL to the whole process tree, at once."""

    def terminate(self) -> None:
        """Sends SIGTERM to the command's own process, as a container runtime would."""

    def interrupt(self) -> None:
        """Sends SIGINT to the command's process group, as Ctrl-C in a terminal would."""
