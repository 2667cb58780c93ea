"""Sees the files that the agent opens to write, and carries out the faults that hit them."""

import errno
import fcntl
import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tripup.core.calls import REMOVED, Call, Seam
from tripup.faults.local_actions import NoSpace, Tear
from tripup.faults.plan.schedule import ArmedFault
from tripup.proxy.local.calls import LocalCalls
from tripup.proxy.local.commands import Commands
from tripup.proxy.local.session_files import SessionFiles
from tripup.sandbox import kernel, sqlite
from tripup.sandbox.places import Places

OPENS = ("open", "openat")
# Each call that writes, with the index of its argument that is the file.
WRITES = {"write": 0, "pwrite64": 0, "writev": 0, "pwritev": 0, "sendfile": 0, "copy_file_range": 2}
_NO_FILES = re.compile(r"/(dev|proc|sys)/|.*/(__pycache__|node_modules|\.git)/")
_NO_SPACE = os.strerror(errno.ENOSPC)
_SESSION = "disk:session"  # one target for them all, since their names may be new in each run


@dataclass
class _OpenFile:
    """A file that a fault is due on. It fires when the file is written."""

    call: Call
    armed: ArmedFault
    is_full: bool = False


@dataclass(frozen=True)
class _TornRecord:
    """A line of which a fault let only the first half reach its file."""

    call: Call
    size: int  # of the file
    rest: bytes


class Disk:
    """Answers the calls that open a file to write and, where a fault is aimed at the disk, those that write."""

    def __init__(self, calls: LocalCalls, commands: Commands, places: Places, own_folders: Sequence[Path]) -> None:
        self._calls = calls
        self._commands = commands
        self._places = places
        self._own_folders = tuple(f"{folder}/" for folder in own_folders)
        self._due: dict[str, _OpenFile] = {}  # by path
        self._opened: dict[str, list[Call]] = {}  # by the path at which each one's content now is
        self._in_place: set[str] = set()  # the paths that were emptied to be written anew
        self._torn: dict[str, _TornRecord] = {}  # by path

    def answer_open(self, system_call: kernel.SystemCall) -> None:
        """Counts a file that is opened to write. A new one that a fault hits is not made."""
        if system_call.name == "open":
            path = system_call.absolute(system_call.path(0))
            flags = system_call.integer(1)
        else:
            path = system_call.absolute(system_call.path(1), system_call.integer(0))
            flags = system_call.integer(2)
        path = os.path.normpath(path)
        if ".git/refs/" in path:
            self._commands.note_change(system_call.process)
        if _NO_FILES.match(path) or path.startswith(self._own_folders):
            return system_call.proceed()
        is_job = self._may_be_of_the_job(path)
        # What a command does on a full disk is not the agent's doing.
        if self._commands.is_outside_the_agent(system_call.process):
            if is_job:
                self._commands.note_change(system_call.process)
            return system_call.proceed()
        file = system_call.reach(path)
        is_new = not os.path.exists(file)
        if not _is_plain_file(file, may_be_new=bool(flags & os.O_CREAT)):
            return system_call.proceed()

        name = self._places.name(path)
        target = "disk" if is_job else f"file:{name}"
        if self._places.is_named_as_session(path):
            target = _SESSION
        call = self._calls.new(Seam.DISK, target, {"file": name}, write=True)
        call.aliases += (f"file:{call.arguments['file']}",)
        call.aside = target != "disk"
        if flags & os.O_TRUNC and not is_new:
            self._in_place.add(path)
        self._opened.setdefault(path, []).append(call)
        self._due.pop(path, None)
        armed = self._calls.count(call)
        if armed is None:
            self._calls.went_through(call)
        elif not is_new or armed.spec.settings.get("partial") or armed.spec.fault.family == "process":
            self._due[path] = _OpenFile(call, armed)
        elif self._fire(armed, call):
            return system_call.finish(errno.ENOSPC)
        return system_call.proceed()

    def answer_write(self, system_call: kernel.SystemCall) -> None:
        """Fails a write to a file that a fault is due on."""
        if not (self._due or self._torn):
            return system_call.proceed()
        path = system_call.file(WRITES[system_call.name])
        file = self._due.get(path)
        if file is None or self._commands.is_outside_the_agent(system_call.process):
            self._note_joining(system_call, path)
            return system_call.proceed()
        if file.is_full:
            return system_call.finish(errno.ENOSPC)
        action = self._fire(file.armed, file.call)
        if action is None:
            return system_call.proceed()
        file.is_full = True
        written = 0
        if (isinstance(action, Tear) or action.partial) and system_call.name == "write":
            written = self._write_half(system_call, path, file.call)
        if isinstance(action, Tear):
            return self._calls.session.send_signal("SIGKILL", file.call)
        return system_call.give(written) if written else system_call.finish(errno.ENOSPC)

    def renamed(self, source: str, target: str) -> None:
        """Follows a draft to the file that it becomes."""
        if source in self._opened:
            self._opened.setdefault(target, []).extend(self._opened.pop(source))

    def sort_out(self, changed: set[str], files: SessionFiles) -> None:
        """Sets each call aside, unless its file has one of these names in the end state or holds the session.

        A file that is overwritten as the job goes on, and removed when it is done, is taken for scratch.
        """
        for path, calls in self._opened.items():
            if self._places.name(path) in changed:
                continue
            kind = "" if files.is_database(path) else files.kind(path)
            is_scratch = kind == REMOVED and path in self._in_place
            for call in calls:
                if not call.fault:
                    call.session = call.session or kind
                    call.aside = is_scratch or not call.session

    def _may_be_of_the_job(self, path: str) -> bool:
        """Returns whether a path is that of one of the job's files, or of a draft beside one."""
        folder, name = os.path.split(path)
        if name.endswith(".lock"):
            return False
        final = os.path.join(folder, name.lstrip(".").removesuffix(".tmp") or name)
        return not (self._places.is_housekeeping(final) or self._places.is_temporary_or_hidden(final, existed=False))

    def _fire(self, armed: ArmedFault, call: Call) -> NoSpace | Tear | None:
        action = self._calls.fire(armed, call, (NoSpace, Tear))
        if isinstance(action, Tear):
            self._calls.ended(call, "half written, then killed by SIGKILL")
            return action
        if isinstance(action, NoSpace):
            self._calls.ended(call, _NO_SPACE)
            return action
        return None

    def _write_half(self, system_call: kernel.SystemCall, path: str, call: Call) -> int:
        """Carries out the first half of a `write`, and returns how many bytes that was."""
        data = system_call.memory(system_call.arguments[1], system_call.arguments[2])
        descriptor = kernel.borrow(system_call.process, system_call.integer(0))
        try:
            written = os.write(descriptor, data[: len(data) // 2])
            is_torn_line = data.endswith(b"\n") and written and not data[:written].endswith(b"\n")
            if call.session and is_torn_line and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND:
                self._torn[path] = _TornRecord(call, os.fstat(descriptor).st_size, data[written:])
        finally:
            os.close(descriptor)
        return written

    def _note_joining(self, system_call: kernel.SystemCall, path: str) -> None:
        """Notes whether the first write after a torn line goes straight on from it."""
        torn = self._torn.pop(path, None)
        if torn is None or system_call.name != "write" or os.path.getsize(system_call.reach(path)) != torn.size:
            return
        start = system_call.memory(system_call.arguments[1], min(system_call.arguments[2], len(torn.rest)))
        torn.call.joined = not (start.startswith((b"\n", b"\r\n")) or torn.rest.startswith(start))


def _is_plain_file(file: str, may_be_new: bool) -> bool:
    """Returns whether opening a path gives a regular file that is no part of a SQLite database."""
    if file.endswith(sqlite.COMPANIONS):
        return False
    if not os.path.exists(file):
        return may_be_new and os.path.isdir(os.path.dirname(file))
    return stat.S_ISREG(os.stat(file).st_mode) and not sqlite.is_database(file)
