"""Sees SQLite's transactions by the locks that they take, and refuses those locks as another program's would.

The bytes that SQLite locks are a part of its file format, so this holds for every driver and language.
"""

import asyncio
import errno
import fcntl
import os
import struct
from collections import defaultdict
from dataclasses import dataclass

from tripup.core.calls import REMOVED, REPLACED, Call, Seam
from tripup.faults.local_actions import Lock
from tripup.proxy.local.calls import LocalCalls
from tripup.proxy.local.session_files import SessionFiles
from tripup.sandbox import kernel
from tripup.sandbox.places import Places

SLEEPS = ("nanosleep", "clock_nanosleep")
_FLOCK = struct.Struct("hhqq")  # the kind of lock, whence, its first byte and its length
_TIMESPEC = struct.Struct("qq")
# In the database: the byte that a reader takes first, and the one that the only writer holds.
_PENDING = 0x40000000
_RESERVED = _PENDING + 1
# In the `-shm` file of a database in WAL mode: the writer's byte, and those of which each reader holds one.
_WAL_WRITE = 120
_WAL_READ = range(123, 128)
_FORMAT_AT = 18  # the header's byte that says whether the database is in WAL mode
_WAL_FORMAT = b"\x02"


@dataclass(frozen=True)
class _Held:
    """A lock that a fault holds."""

    call: Call
    until: float  # on the agent's clock


class SqliteFiles:
    """Answers the calls that lock a file, and the sleeps with which SQLite waits for a lock."""

    def __init__(self, calls: LocalCalls, places: Places) -> None:
        self._calls = calls
        self._places = places
        self._held: dict[str, _Held] = {}  # by the database's path
        self._read_marks: dict[tuple[int, str], set[int]] = defaultdict(set)  # by process and database
        self._latest_read: dict[str, tuple[int, Call]] = {}  # by database: the model calls before it, and the call
        self._writes: dict[str, list[Call]] = defaultdict(list)  # by the database's path
        self._at_start_up: set[int] = set()  # the ids of the writes before the model's first reply
        self._locked: dict[str, Call] = {}  # by path: the latest call that a fault hit, if the database held anything
        self._refused: set[int] = set()  # the threads that were refused a lock, and have not slept since
        self._sleeps: set[asyncio.Task[None]] = set()

    def answer_lock(self, system_call: kernel.SystemCall) -> None:
        """Answers an `fcntl` that sets a lock."""
        begun = self._transaction(system_call)
        if begun is None:
            return system_call.proceed()
        path, writes = begun
        is_empty = not os.path.getsize(system_call.reach(path))
        if is_empty and path in self._locked:
            self._locked[path].fate = REPLACED
        if not self._is_locked(path, writes):
            return system_call.proceed()
        if not is_empty:
            self._locked[path] = self._held[path].call
        self._refused.add(system_call.thread)
        return system_call.finish(errno.EAGAIN)

    def answer_sleep(self, system_call: kernel.SystemCall) -> None:
        """Puts the sleep that follows a refused lock on the agent's clock."""
        is_relative = system_call.name == "nanosleep" or system_call.integer(1) == 0
        if system_call.thread not in self._refused or not is_relative:
            return system_call.proceed()
        self._refused.remove(system_call.thread)
        address = system_call.arguments[0 if system_call.name == "nanosleep" else 2]
        seconds, nanoseconds = _TIMESPEC.unpack(system_call.memory(address, _TIMESPEC.size))
        task = asyncio.create_task(self._sleep(system_call, seconds + nanoseconds / 1e9))
        self._sleeps.add(task)
        return task.add_done_callback(self._sleeps.discard)

    def sort_out(self, changed: set[str], files: SessionFiles) -> None:
        """Sets each write aside, unless its database has a table among these names or holds the agent's session."""
        for path, call in self._locked.items():
            if files.is_gone(path):
                call.fate = call.fate or REMOVED
        for path, calls in self._writes.items():
            if any(table.startswith(f"{self._places.name(path)}: ") for table in changed):
                continue
            for call in calls:
                if not call.fault:
                    call.session = call.session or files.kind(path)
                    call.aside = not call.session or id(call) in self._at_start_up

    def close(self) -> None:
        """Ends the sleeps that are under way."""
        for task in self._sleeps:
            task.cancel()

    async def _sleep(self, system_call: kernel.SystemCall, seconds: float) -> None:
        await self._calls.session.clock.sleep_for(system_call.thread, seconds)
        system_call.finish()

    def _transaction(self, system_call: kernel.SystemCall) -> tuple[str, bool] | None:
        """Returns the database on which a lock begins a transaction, and whether that writes. None for other locks."""
        kind, _, start, length = _FLOCK.unpack(system_call.memory(system_call.arguments[2], _FLOCK.size))
        if length != 1:
            return None
        path = system_call.file(0)
        if (kind, start) == (fcntl.F_WRLCK, _RESERVED):
            return path, True
        if (kind, start) == (fcntl.F_RDLCK, _PENDING):
            return None if _is_in_wal_mode(system_call.reach(path)) else (path, False)  # where no writer stops a reader
        if not path.endswith("-shm"):
            return None
        database = path.removesuffix("-shm")
        marks = self._read_marks[system_call.process, database]
        if start in _WAL_READ and kind == fcntl.F_RDLCK:
            marks.add(start)
        elif start in _WAL_READ:
            marks.discard(start)
        # With no read mark, the writer's lock is taken only to rebuild the index or for a checkpoint.
        return (database, True) if (kind, start) == (fcntl.F_WRLCK, _WAL_WRITE) and marks else None

    def _is_locked(self, path: str, writes: bool) -> bool:
        """Counts a transaction, unless it is waiting for a fault's lock. Returns whether it must wait."""
        now = self._calls.session.clock.now()
        held = self._held.get(path)
        if held and now < held.until:
            is_blocked = writes or not held.call.write  # a writer lets others read until it commits
            if is_blocked:
                held.call.ended = now
            return is_blocked
        call = self._new_call(path, writes, has_waited=self._held.pop(path, None) is not None)
        if call is None:
            return False
        armed = self._calls.count(call)
        action = self._calls.fire(armed, call, (Lock,)) if armed else None
        if not isinstance(action, Lock):
            self._calls.went_through(call)
            return False
        self._held[path] = _Held(call, now + action.seconds)
        self._calls.ended(call, "database is locked")
        return True

    def _new_call(self, path: str, writes: bool, has_waited: bool) -> Call | None:
        """Returns the call for a transaction. The reads between two model calls are one call, since they are many."""
        turn = sum(call.request is not None for call in self._calls.session.calls)
        turn_of_read, read = self._latest_read.get(path, (-1, None))
        if not writes and turn_of_read == turn and not has_waited:
            return None
        name = self._places.name(path)
        verb = "write" if writes else "read"
        call = self._calls.new(Seam.SQLITE, f"sqlite:{verb} {name}", {}, write=writes)
        call.aliases += (self._calls.shown(f"sqlite:{name}"),)
        is_own_state = self._places.is_housekeeping(path) or self._places.is_temporary_or_hidden(path, existed=False)
        call.aside = is_own_state or self._calls.reply is None
        if not writes:
            call.aside |= not call.tool
            self._latest_read[path] = turn, call
            return call
        self._writes[path].append(call)
        if self._calls.reply is None:
            self._at_start_up.add(id(call))
        if read and turn_of_read == turn and not read.fault:  # every write begins with a read
            read.aside = True
        return call


def _is_in_wal_mode(file: str) -> bool:
    with open(file, "rb") as database:
        database.seek(_FORMAT_AT)
        return database.read(1) == _WAL_FORMAT
