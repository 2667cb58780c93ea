"""Joins the local seams of one run to its session and its sandbox."""

from collections.abc import Sequence
from pathlib import Path

from tripup.core.calls import Call, Seam
from tripup.core.changes import Change
from tripup.proxy.local.calls import LocalCalls
from tripup.proxy.local.commands import Commands
from tripup.proxy.local.disk import OPENS, WRITES, Disk
from tripup.proxy.local.postgres import PostgresRelays
from tripup.proxy.local.session_files import SessionFiles
from tripup.proxy.local.sqlite import SLEEPS, SqliteFiles
from tripup.proxy.local.stdio_servers import StdioServers
from tripup.proxy.session import Session
from tripup.sandbox.kernel import SystemCall
from tripup.sandbox.places import Places
from tripup.sandbox.supervisor import Observer, Supervisor
from tripup.store.recording.secrets import Secrets


class LocalWatch:
    """Sees one run's calls at some of the local seams. With no `seams` and no servers to find, it costs nothing."""

    def __init__(
        self,
        seams: frozenset[Seam],
        places: Places,
        folders: Sequence[Path],
        may_extend_deadline: bool,
        servers: StdioServers,
    ) -> None:
        """`folders` are tripup's own, which the agent reaches as they are."""
        self.seams = seams
        self.places = places
        self.folders = folders
        self.may_extend_deadline = may_extend_deadline
        self.servers = servers
        self._parts: _Parts | None = None

    @property
    def postgres(self) -> PostgresRelays | None:
        """What relays the connections to PostgreSQL, if they are watched."""
        return self._parts.postgres if self._parts and Seam.POSTGRES in self.seams else None

    def start(self, session: Session, secrets: Secrets, supervisor: Supervisor, url: str) -> None:
        """Has the sandbox stop the run's processes at the system calls that the seams need. `url` is TRIPUP_URL."""
        if self.seams or self.servers.is_needed:
            self._parts = _Parts(self, LocalCalls(session, secrets), supervisor, url)

    def close(self) -> None:
        """Stops watching."""
        if self._parts:
            self._parts.close()

    def calls(self, changes: list[Change] | None, files: SessionFiles) -> list[Call]:
        """Returns the calls that are no steps. The run's end state shows which were for the job or its session."""
        parts = self._parts
        if parts is None:
            return []
        changed = {change.name for change in changes or () if not change.aside}
        parts.disk.sort_out(changed, files)
        parts.sqlite.sort_out(changed, files)
        return sorted((call for kept in parts.calls.kept.values() for call in kept), key=lambda call: call.place)


class _Parts(Observer):
    """The seams of a run that is watched."""

    def __init__(self, watch: LocalWatch, calls: LocalCalls, supervisor: Supervisor, url: str) -> None:
        self.calls = calls
        self.commands = Commands(calls, watch.folders[0], watch.may_extend_deadline)
        self.disk = Disk(calls, self.commands, watch.places, watch.folders)
        self.sqlite = SqliteFiles(calls, watch.places)
        self.postgres = PostgresRelays(calls)
        self._supervisor = supervisor
        self._watch = watch
        self._url = url
        self._sees_commands = bool(watch.seams & {Seam.COMMAND, Seam.DISK})

        supervisor.observer = self
        handlers = supervisor.handlers
        faulted = calls.session.schedule.seams
        if self._sees_commands or watch.servers.is_needed:
            handlers["execve"] = self._answer_execve
        if Seam.DISK in watch.seams:
            handlers |= dict.fromkeys(OPENS, self.disk.answer_open)
        if Seam.DISK in faulted:
            handlers |= dict.fromkeys(WRITES, self.disk.answer_write)
        if Seam.POSTGRES in watch.seams:
            supervisor.decide_own = self.postgres.relay_own
        if Seam.SQLITE in watch.seams:
            handlers["fcntl"] = self.sqlite.answer_lock
        if Seam.SQLITE in faulted:
            handlers |= dict.fromkeys(SLEEPS, self.sqlite.answer_sleep)

    def _answer_execve(self, system_call: SystemCall) -> None:
        servers = self._watch.servers
        if servers.is_needed and servers.answer(system_call, self.commands.root, self._url, self._watch.folders[0]):
            return
        if self._sees_commands:
            self.commands.answer(system_call)
        else:
            system_call.proceed()

    def entered(self, process: int) -> None:
        self.commands.root = process
        self.calls.process_started()

    def called_tripup(self, process: int) -> None:
        self.commands.agents.add(process)

    def renamed(self, source: str, target: str) -> None:
        self.disk.renamed(source, target)

    def close(self) -> None:
        self._supervisor.observer = None
        self._supervisor.decide_own = None
        self._supervisor.handlers.clear()  # `--verify` enters the same sandbox
        self.commands.close()
        self.sqlite.close()
        self.postgres.close()
