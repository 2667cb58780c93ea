"""The portable mode: trials run on the user's own files, which are put back before and after each.

Here an agent's write cannot be told from a person's edit. So whatever is overwritten or removed is first copied to
`.tripup/files`, and named unless the baseline explains it.
"""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import psutil

from tripup.core.limits import MIB
from tripup.sandbox import git, sqlite
from tripup.sandbox.contents import FOLDER, Contents, State
from tripup.sandbox.places import Places
from tripup.sandbox.snapshots import Stamp, begins_with, copy_aside, is_folder, is_passed_over, scan, stamp
from tripup.store.locking import locked

_MOST_SAID = 10


@dataclass
class Watch:
    written: list[str] = field(default_factory=list)  # what the agent is known to have opened for writing
    disturbed: bool = False  # another trial changed a file meanwhile, so this one must run again
    changed: set[str] = field(default_factory=set)  # of the files that are restored


class Workspace:
    """Trials of an agent that changes no file run side by side. Those of any other take turns."""

    def __init__(self, places: Places, state: list[Path], home: Path, scratch: Path, ours: Iterable[Path]) -> None:
        self.limits: list[str] = []
        self._places = places
        self._displaced: dict[str, list[str]] = {}  # by path: the digests of what was found there after a trial
        self._folder, self._state = str(places.cwd), [str(path) for path in state]
        self._home, self._scratch = home, scratch / "files"
        self._skipped = {str(path.resolve()) for path in ours}
        self._contents = Contents(home / "files", scratch)
        self._listed: dict[str, Stamp] = {}
        self._copies: dict[str, Path] = {}
        self._start: State = {}
        self._end: State = {}
        self._usual: set[tuple[str, str | None]] = set()  # paths and digests that the baseline left
        self._written: set[str] = set()  # by the baseline, for certain
        self._busy: set[str] = set()  # folders in which any new file is the agent's
        self._lock = home / "files.lock"  # other runs in this folder, such as other shards, take turns too
        self._last = Watch()
        self._turn = asyncio.Lock()
        self._together: list[Watch] = []
        self._all_left = asyncio.Event()

    @property
    def repositories(self) -> list[str]:
        """Those whose branches the baseline moved. A commit that a person makes during a trial is taken back too."""
        return sorted({path.partition("/refs/")[0] for path in self._start if "/.git/refs/" in path})

    @contextlib.asynccontextmanager
    async def baseline(
        self, files: dict[str, tuple[str | None, str | None]], rewind: bool, keep: bool = True
    ) -> AsyncIterator[Watch]:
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
                if rewind or not keep:
                    self._end = self._start | found
                    self._displace(self._start)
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
        watch = self._last = Watch()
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
                    self._displace(watch.changed)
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
                self._displace(self._start)
                self._contents.put(self._end)
                self._all_left.set()

    def leave_to_others(self, files: dict[str, tuple[str | None, str | None]]) -> None:
        """What changed during the baseline, and not during its rehearsal, is a service's or a person's."""
        rehearsal = self._last
        for path in self._start.keys() - self._written - rehearsal.changed:
            # A new file may be the agent's all the same, under another name each run.
            if self._start[path] is not None or not rehearsal.changed:
                del self._start[path], self._end[path]
                self._copies.pop(path, None)
                self._busy.discard(path)
                files.pop(self._name(path), None)

    def losses(self) -> list[str]:
        """What may have been a person's work, or was changed by a process that tripup cannot watch."""
        said = [*self._left_changed(), *self._put_back()]
        return said if len(said) <= _MOST_SAID else [*said[:_MOST_SAID], self._list_the_rest(said[_MOST_SAID:])]

    def _left_changed(self) -> Iterator[str]:
        others = [path for path in self._copies if path not in self._start and self._is_worth_saying(path)]
        changed = {path for path in others if stamp(path) != self._listed[path] and self._holds(path)}
        for path in sorted(changed - _held_open(changed) if changed else ()):
            copy = self._copies.pop(path)
            if not begins_with(path, copy) and (digest := self._contents.keep(copy)):
                yield f"{self._name(path)} changed while the trials ran, and was left so. {self._kept(digest)}"
        references = scan([f"{self._folder}/.git/refs"], ()) if self._listed else {}
        for path in sorted(references.keys() - self._listed.keys() - self._start.keys()):
            yield f"{self._name(path)} appeared while the trials ran, and was left so."

    def _put_back(self) -> Iterator[str]:
        displaced, self._displaced = self._displaced, {}
        for path, digests in displaced.items():
            if digests and self._is_worth_saying(path):
                places = ", ".join(self._name(str(self._contents.place(digest))) for digest in digests[-3:])
                earlier = f", and {len(digests) - 3} earlier copies beside them" if len(digests) > 3 else ""
                yield f"{self._name(path)} was put back after a run. If you had edited it, look in {places}{earlier}"

    def _list_the_rest(self, said: list[str]) -> str:
        listing = self._home / "changed-files.txt"
        listing.write_text("".join(f"{line}\n" for line in said))
        return f"{len(said)} more such files are listed in {self._name(str(listing))}"

    def _is_worth_saying(self, path: str) -> bool:
        return "/.git/refs/" in path or not (git.is_inside_repository(path) or path.endswith(".log"))

    def _displace(self, paths: Iterable[str]) -> None:
        """Keeps what these paths hold before they are put back. An agent's large database is let go."""
        for path in paths:
            if (stamp(path) or (0,))[0] > MIB and sqlite.is_database(path):
                continue
            digest = self._contents.keep(path)
            is_known = (
                digest in (None, FOLDER, self._start.get(path), self._end.get(path)) or (path, digest) in self._usual
            )
            if digest and not is_known and digest not in self._displaced.setdefault(path, []):
                self._displaced[path].append(digest)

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
                if now != before and (now == after or before is None or git.is_inside_repository(path)):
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
        self._adopt([*changed, *written])
        self._written = set(written)
        self._end = {path: self._contents.keep(path) for path in self._start}
        self._usual |= set(self._end.items())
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
        companions = (path + ending for path in self._start for ending in sqlite.COMPANIONS)
        shallow = scan(self._busy, self._skipped, deep=False)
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
