"""Each trial starts from the files that the baseline started from, and leaves them as the baseline did."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import psutil

from tripup.limits import MIB
from tripup.locking import locked
from tripup.runner.snapshots import (
    FOLDER,
    Contents,
    Stamp,
    begins_with,
    copy_aside,
    is_folder,
    is_passed_over,
    scan,
    stamp,
)

State = dict[str, str | None]  # by path: a digest, FOLDER, or None for nothing
_SOURCE = (".py", ".js", ".mjs", ".cjs", ".ts", ".toml", ".swp", "~")  # what a person edits while a sweep runs
_MOST_SAID = 10
_COMPANIONS = ("-wal", "-shm", "-journal")  # SQLite's


@dataclass
class Watch:
    written: list[str] = field(default_factory=list)  # what the agent is known to have opened for writing
    disturbed: bool = False  # another trial changed a file meanwhile, so this one must run again
    changed: set[str] = field(default_factory=set)  # of the files that are restored


class Workspace:
    """Trials of an agent that changes no file run side by side. Those of any other take turns."""

    def __init__(self, folder: Path, state: list[Path], home: Path, scratch: Path, ours: Iterable[Path]) -> None:
        self.limits: list[str] = []
        self._folder, self._state = str(folder), [str(path) for path in state]
        self._home, self._scratch = home, scratch / "files"
        self._skipped = {str(path.resolve()) for path in ours}
        self._contents = Contents(home / "files")
        self._listed: dict[str, Stamp] = {}
        self._copies: dict[str, Path] = {}
        self._start: State = {}
        self._end: State = {}
        self._written: set[str] = set()  # by the baseline, for certain
        self._busy: set[str] = set()  # folders in which any new file is the agent's
        self._lock = home / "files.lock"  # other runs in this folder, such as other shards, take turns too
        self._turn = asyncio.Lock()
        self._together: list[Watch] = []
        self._all_left = asyncio.Event()

    @contextlib.asynccontextmanager
    async def baseline(self, files: dict[str, tuple[str | None, str | None]], rewind: bool) -> AsyncIterator[Watch]:
        """`files` says what the recorded baseline changed. It is read to rewind, and else filled in."""
        self._home.mkdir(parents=True, exist_ok=True)
        watch, found = Watch(), State()
        interrupted = (self._home / "restore.json").exists()
        async with locked(self._lock) if interrupted or (rewind and files) else contextlib.nullcontext():
            if interrupted:
                self._recover()
            if rewind:
                found = self._rewind(files)
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._listed = scan([self._folder, *self._state], self._skipped)
            self._copies = copy_aside(self._listed, self._scratch, self._state)
            try:
                yield watch
            finally:
                self._take_stock(watch.written)
                if not rewind:
                    files.update({self._name(path): (self._start[path], self._end[path]) for path in self._start})
                for path, digest in found.items():
                    self._end[path] = digest
                if found:
                    self._leave()

    @contextlib.asynccontextmanager
    async def borrowed(self) -> AsyncIterator[Watch]:
        """For a run whose changes to the files are all taken back when it ends."""
        try:
            async with self.baseline({}, rewind=False) as watch:
                yield watch
        finally:
            self._contents.put(self._start)

    @contextlib.asynccontextmanager
    async def trial(self, alone: bool = False) -> AsyncIterator[Watch]:
        watch = Watch()
        if not (alone or self._start or self._busy or self._state):
            async with self._side_by_side(watch):
                yield watch
            return
        async with self._turn:
            while self._together:
                self._all_left.clear()
                await self._all_left.wait()
            async with locked(self._lock):
                self._keep_edits()
                (self._home / "restore.json").write_bytes(msgspec.json.encode(self._end))
                self._contents.put(self._start)
                before, stamps = self._look(), {path: stamp(path) for path in self._start}
                try:
                    yield watch
                finally:
                    self._adopt([*watch.written, *(self._look() - before)])
                    watch.changed = {path for path in self._start if stamp(path) != stamps.get(path)}
                    for path in watch.changed:  # it may hold a person's edit; an agent's large database is let go
                        if path not in watch.written or (stamp(path) or (0,))[0] < MIB:
                            self._contents.keep(path)
                    self._leave()

    @contextlib.asynccontextmanager
    async def _side_by_side(self, watch: Watch) -> AsyncIterator[None]:
        self._together.append(watch)
        try:
            yield
        finally:
            self._adopt(watch.written)
            for other in self._together if self._start else ():  # such as a checkpoint that only a failure writes
                other.disturbed = True
            self._together = [other for other in self._together if other is not watch]
            if not self._together:
                self._contents.put(self._end)
                self._all_left.set()

    def leave_to_others(self, rehearsal: Watch, files: dict[str, tuple[str | None, str | None]]) -> None:
        """What changed during the baseline, and not during its rehearsal, is a service's or a person's."""
        for path in self._start.keys() - self._written - rehearsal.changed:
            # A new file may be the agent's all the same, under another name each run.
            if self._start[path] is not None or not rehearsal.changed:
                del self._start[path], self._end[path]
                self._copies.pop(path, None)
                self._busy.discard(path)
                files.pop(self._name(path), None)

    def losses(self) -> list[str]:
        """Files that were changed unseen, by a person or by a process that tripup cannot watch. Each is said once."""
        others = [path for path in self._copies if path not in self._start and not path.endswith(_SOURCE)]
        changed = {path for path in others if stamp(path) != self._listed[path] and self._holds(path)}
        said = []
        for path in sorted(changed - _held_open(changed) if changed else ()):
            copy = self._copies.pop(path)
            if not begins_with(path, copy) and (digest := self._contents.keep(copy)):
                said.append(f"{self._name(path)} changed while the trials ran, and was left so. {self._kept(digest)}")
        return said

    def _kept(self, digest: str) -> str:
        return f"What it held is in {self._name(str(self._contents.place(digest)))}"

    def _leave(self) -> None:
        self._contents.put(self._end)
        (self._home / "restore.json").unlink(missing_ok=True)

    def _recover(self) -> None:
        """After a run that was killed in the middle of a trial. What is displaced stays among the copies."""
        note = self._home / "restore.json"
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            state = msgspec.json.decode(note.read_bytes(), type=State)
            ours = {path: digest for path, digest in state.items() if self._holds(path) and self._contents.has(digest)}
            for path, digest in ours.items():
                if (found := self._contents.keep(path)) not in (digest, FOLDER) and found:
                    self.limits.append(f"{self._name(path)} was put back after a killed run. {self._kept(found)}")
            self._contents.put(ours)
        note.unlink(missing_ok=True)

    def _rewind(self, files: dict[str, tuple[str | None, str | None]]) -> State:
        """Undo what the recorded baseline did, unless a person has changed the file since. Returns what was there."""
        found, start = State(), State()
        for name, (before, after) in files.items():
            path = os.path.normpath(os.path.join(self._folder, os.path.expanduser(name)))
            if self._holds(path) and self._contents.has(before):
                now = self._contents.keep(path)
                if now != before and (now == after or (before is None and not path.endswith(_SOURCE))):
                    found[path], start[path] = now, before
        if found:
            (self._home / "restore.json").write_bytes(msgspec.json.encode(found))
        self._contents.put(start)
        self._start |= start
        return found

    def _take_stock(self, written: list[str]) -> None:
        after = scan([self._folder, *self._state], self._skipped)
        changed = {path for path in {*self._listed, *after} if self._listed.get(path) != after.get(path)}
        touched = {path for path in changed if is_folder(self._listed.get(path)) and is_folder(after.get(path))}
        changed -= touched | (_held_open(changed) if changed - touched else set())
        known = {path for path in changed if path in written or not path.endswith(_SOURCE)}
        self._adopt([*known, *written])
        self._written = set(written)
        self._end = {path: self._contents.keep(path) for path in self._start}
        self._busy = {path for path, digest in self._end.items() if digest == FOLDER}
        if not written:  # a file that came and went shows only in its folder's time
            self._busy |= {folder for folder in touched if not any(os.path.dirname(path) == folder for path in changed)}

    def _adopt(self, paths: Iterable[str]) -> None:
        """From now on these are restored around each trial."""
        for path in paths:
            if path in self._start or not self._holds(path):
                continue
            if not self._is_known(path):
                note = f"{self._name(path)} is too large, or too far out of the way, to restore for each trial"
                self.limits += [note] if note not in self.limits and len(self.limits) < _MOST_SAID else []
                continue
            before = self._contents.keep(self._copies[path]) if path in self._copies else None
            self._start[path] = self._end[path] = FOLDER if is_folder(self._listed.get(path)) else before
            self._contents.keep(path)
            parent = os.path.dirname(path)
            self._adopt([parent] if parent not in self._listed else [])

    def _is_known(self, path: str) -> bool:
        """Whether tripup can tell what the path held before the baseline, if only that it held nothing."""
        if path in self._listed:
            return path in self._copies or is_folder(self._listed[path])
        is_root = path in (self._folder, *self._state)
        return is_root or (not is_passed_over(path, self._listed) and self._is_known(os.path.dirname(path)))

    def _look(self) -> set[str]:
        companions = (path + ending for path in self._start for ending in _COMPANIONS)
        shallow = {path for path in scan(self._busy, self._skipped, deep=False) if not path.endswith(_SOURCE)}
        made = [folder for folder in self._busy if folder not in self._listed]
        return {*shallow, *scan([*made, *self._state], self._skipped), *filter(stamp, companions)}

    def _keep_edits(self) -> None:
        """Between trials only a person, or another run, changes a file: theirs is the content to leave behind."""
        self._end = {path: self._contents.keep(path) for path in self._start}

    def _holds(self, path: str) -> bool:
        inside = any(path == root or path.startswith(root + os.sep) for root in (self._folder, *self._state))
        skipped = any(path.startswith(root + os.sep) for root in (*self._skipped, str(self._home)))
        is_storable = path.encode(errors="replace").decode() == path
        return inside and is_storable and not skipped and path != self._folder and "__pycache__" not in path

    def _name(self, path: str) -> str:
        home = os.path.expanduser("~")
        if path.startswith(self._folder + os.sep) or not path.startswith(home + os.sep):
            return os.path.relpath(path, self._folder)
        return "~" + path.removeprefix(home)


def _held_open(paths: set[str]) -> set[str]:
    """Files that some living process is writing, such as a log of this very run, are not the agent's."""
    held = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            held |= {file.path for file in process.open_files() if getattr(file, "mode", "w") != "r"}
    return held & paths
