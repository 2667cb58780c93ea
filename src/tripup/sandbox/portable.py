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
from tripup.sandbox.snapshots import Stamp, begins_with, copy_aside, is_folder, scan, stamp, would_miss
from tripup.store.locking import locked

_MOST_MESSAGES = 10  # of one kind that the user is shown
_MOST_COPIES_NAMED = 3  # in one message


@dataclass
class RunWrites:
    """What is known of one run's writes in the portable mode. The caller fills in `written` before the run ends."""

    written: list[str] = field(default_factory=list)  # what the agent is known to have opened for writing
    disturbed: bool = False  # another trial changed a file meanwhile, so this one must run again
    changed: set[str] = field(default_factory=set)  # of the files that are restored


class PortableFiles:
    """The user's own files, restored around each trial of one scenario.

    Trials of an agent that changes no file run side by side. Those of any other take turns.
    """

    def __init__(self, places: Places, state: list[Path], home: Path, scratch: Path, ours: Iterable[Path]) -> None:
        """Watches the working folder and the `state` paths, except `ours`. `home` is the `.tripup` folder."""
        self.limits: list[str] = []  # messages on what could not be restored, or was restored after a killed run
        self._places = places
        self._backups: dict[str, list[str]] = {}  # by path: the digests of what was found there after a trial
        self._folder = str(places.cwd)
        self._state = [str(path) for path in state]
        self._home = home
        self._scratch = scratch / "files"
        self._skipped = {str(path.resolve()) for path in ours}
        self._contents = Contents(home / "files", scratch)
        self._listed: dict[str, Stamp] = {}  # all that was there before the baseline
        self._copies: dict[str, Path] = {}  # by path: a copy of the file from before the baseline
        self._start: State = {}  # what the restored paths hold when a trial begins
        self._end: State = {}  # what they are left holding after it
        self._left_by_baseline: set[tuple[str, str | None]] = set()  # paths and digests that the baseline left
        self._written: set[str] = set()  # by the baseline, for certain
        self._agent_folders: set[str] = set()  # folders in which any new file is the agent's
        self._unrestored: set[str] = set()
        self._lock = home / "files.lock"  # other runs in this folder, such as other shards, take turns too
        self._restore_file = home / "restore.json"  # the state to put back if this run is killed
        self._last = RunWrites()  # of the latest trial
        self._turn = asyncio.Lock()
        self._concurrent: list[RunWrites] = []  # the trials that are running side by side
        self._all_left = asyncio.Event()

    @property
    def repositories(self) -> list[str]:
        """The repositories whose branches the baseline moved. A person's commit during a trial is taken back too."""
        return sorted({path.partition("/refs/")[0] for path in self._start if "/.git/refs/" in path})

    @contextlib.asynccontextmanager
    async def baseline(
        self, files: dict[str, tuple[str | None, str | None]], rewind: bool, keep: bool = True
    ) -> AsyncIterator[RunWrites]:
        """Wraps a baseline, and learns from it which files to restore around each trial.

        `files` says what the recorded baseline changed. With `rewind` it is read, to undo those changes first, and
        otherwise it is filled in. The baseline's own changes stay only with `keep` and without `rewind`.
        """
        self._home.mkdir(parents=True, exist_ok=True)
        watch = RunWrites()
        found = State()
        interrupted = self._restore_file.exists()
        needs_lock = interrupted or (rewind and files)
        async with locked(self._lock) if needs_lock else contextlib.nullcontext():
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
                self._find_baseline_changes(watch.written)
                if not rewind:
                    files.update({self._name(path): (self._start[path], self._end[path]) for path in self._start})
                if rewind or not keep:
                    self._end = self._start | found
                    self._back_up(self._start)
                    self._restore_end_state()

    @contextlib.asynccontextmanager
    async def temporary_run(self) -> AsyncIterator[RunWrites]:
        """Wraps a run whose changes to the files are all taken back when it ends."""
        try:
            async with self.baseline({}, rewind=False) as watch:
                yield watch
        finally:
            self._contents.put(self._start)

    @contextlib.asynccontextmanager
    async def trial(self, alone: bool = False) -> AsyncIterator[RunWrites]:
        """Wraps a trial: gives it the files as the baseline found them, and then puts back what was there."""
        watch = RunWrites()
        self._last = watch
        if not (alone or self._start or self._agent_folders or self._state):
            async with self._side_by_side(watch):
                yield watch
            return
        async with self._turn:
            while self._concurrent:
                self._all_left.clear()
                await self._all_left.wait()
            async with locked(self._lock):
                self._keep_edits()
                self._restore_file.write_bytes(msgspec.json.encode(self._end))
                self._contents.put(self._start)
                before = self._paths_to_check()
                stamps = {path: stamp(path) for path in self._start}
                try:
                    yield watch
                finally:
                    self._track([*watch.written, *(self._paths_to_check() - before)])
                    watch.changed = {path for path in self._start if stamp(path) != stamps.get(path)}
                    self._back_up(watch.changed)
                    self._restore_end_state()

    @contextlib.asynccontextmanager
    async def _side_by_side(self, watch: RunWrites) -> AsyncIterator[None]:
        """Wraps a trial that is expected to change no file. If it does, each trial then running is disturbed."""
        self._concurrent.append(watch)
        try:
            yield
        finally:
            self._track(watch.written)
            if self._start:  # such as a checkpoint that only a failure writes
                for other in self._concurrent:
                    other.disturbed = True
            self._concurrent = [other for other in self._concurrent if other is not watch]
            if not self._concurrent:
                self._back_up(self._start)
                self._contents.put(self._end)
                self._all_left.set()

    def users_version(self, path: str) -> str:
        """Returns where the user's own version of a file is: among the copies while a run has the file in use."""
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            digest = msgspec.json.decode(self._restore_file.read_bytes(), type=State).get(path)
            if digest:
                return str(self._contents.path_of(digest))
        return path

    def first_version(self, path: str) -> str | None:
        """Returns where to find what a file held before the baseline, if that is known."""
        copy = self._copies.get(path)
        return str(copy) if copy else None

    def stop_restoring(self, path: str) -> None:
        """Leaves a file as each run leaves it."""
        self._unrestored.add(path)
        self._start.pop(path, None)
        self._end.pop(path, None)

    def changed_paths(self) -> set[str]:
        """Returns the paths that are restored around each trial, and any other that has changed since the scan."""
        now = scan([self._folder, *self._state], self._skipped)
        return {*self._start, *(path for path in now if now[path] != self._listed.get(path))}

    def leave_to_others(self, files: dict[str, tuple[str | None, str | None]]) -> None:
        """Stops restoring what changed during the baseline and not its rehearsal: a service's or a person's files."""
        rehearsal = self._last
        for path in self._start.keys() - self._written - rehearsal.changed:
            # A new file may be the agent's all the same, under another name each run.
            if self._start[path] is not None or not rehearsal.changed:
                del self._start[path], self._end[path]
                self._copies.pop(path, None)
                self._agent_folders.discard(path)
                files.pop(self._name(path), None)

    def warnings(self) -> list[str]:
        """Returns messages on files that may have been a person's work, or that an unwatched process changed."""
        messages = [*self._describe_left_changed(), *self._describe_put_back()]
        if len(messages) <= _MOST_MESSAGES:
            return messages
        return [*messages[:_MOST_MESSAGES], self._list_the_rest(messages[_MOST_MESSAGES:])]

    def _describe_left_changed(self) -> Iterator[str]:
        """Yields a message for each file that changed during the trials and is not among those restored."""
        others = [path for path in self._copies if path not in self._start and self._is_worth_reporting(path)]
        changed = {path for path in others if stamp(path) != self._listed[path] and self._is_in_scope(path)}
        if changed:
            changed -= _held_open(changed)
        for path in sorted(changed):
            copy = self._copies.pop(path)
            if begins_with(path, copy):
                continue
            digest = self._contents.keep(copy)
            if digest:
                message = f"{self._name(path)} changed while the trials ran, and tripup did not undo the change."
                yield f"{message} {self._describe_copy(digest)}"
        if not self._listed:
            return
        references = scan([f"{self._folder}/.git/refs"], ())
        for path in sorted(references.keys() - self._listed.keys() - self._start.keys()):
            yield f"{self._name(path)} appeared while the trials ran, and tripup did not remove it."

    def _describe_put_back(self) -> Iterator[str]:
        """Yields a message for each file whose unexpected content was overwritten, and forgets it."""
        backups = self._backups
        self._backups = {}
        for path, digests in backups.items():
            if digests and self._is_worth_reporting(path):
                places = ", ".join(self._name_of_copy(digest) for digest in digests[-_MOST_COPIES_NAMED:])
                if len(digests) > _MOST_COPIES_NAMED:
                    places += f", and {len(digests) - _MOST_COPIES_NAMED} earlier copies beside them"
                yield f"{self._name(path)} was put back after a run. If you had edited it, look in {places}"

    def _list_the_rest(self, messages: list[str]) -> str:
        """Writes messages to a file, and returns one that points to it."""
        listing = self._home / "changed-files.txt"
        listing.write_text("".join(f"{line}\n" for line in messages))
        return f"{len(messages)} more such files are listed in {self._name(str(listing))}"

    def _is_worth_reporting(self, path: str) -> bool:
        return "/.git/refs/" in path or not (git.is_inside_repository(path) or path.endswith(".log"))

    def _back_up(self, paths: Iterable[str]) -> None:
        """Keeps what these paths hold before they are put back. An agent's large database is let go."""
        for path in paths:
            found = stamp(path)
            if found and found[0] > MIB and sqlite.is_database(path):
                continue
            digest = self._contents.keep(path)
            is_expected = digest in (FOLDER, self._start.get(path), self._end.get(path))
            if not digest or is_expected or (path, digest) in self._left_by_baseline:
                continue
            digests = self._backups.setdefault(path, [])
            if digest not in digests:
                digests.append(digest)

    def _describe_copy(self, digest: str) -> str:
        return f"What it held is in {self._name_of_copy(digest)}"

    def _name_of_copy(self, digest: str) -> str:
        return self._name(str(self._contents.path_of(digest)))

    def _restore_end_state(self) -> None:
        self._contents.put(self._end)
        self._restore_file.unlink(missing_ok=True)

    def _recover(self) -> None:
        """Puts back the files of a run that was killed in mid-trial. What they held stays among the copies."""
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            state = msgspec.json.decode(self._restore_file.read_bytes(), type=State)
            ours = {
                path: digest for path, digest in state.items() if self._is_in_scope(path) and self._contents.has(digest)
            }
            for path, digest in ours.items():
                found = self._contents.keep(path)
                if found and found not in (digest, FOLDER):
                    self.limits.append(
                        f"{self._name(path)} was put back after a killed run. {self._describe_copy(found)}"
                    )
            self._contents.put(ours)
        self._restore_file.unlink(missing_ok=True)

    def _rewind(self, files: dict[str, tuple[str | None, str | None]]) -> State:
        """Undoes what the recorded baseline did, unless a person has changed the file since. Returns what was there."""
        found = State()
        start = State()
        for name, (before, after) in files.items():
            path = os.path.normpath(os.path.join(self._folder, os.path.expanduser(name)))
            if self._is_in_scope(path) and self._contents.has(before):
                now = self._contents.keep(path)
                if now != before and (now == after or before is None or git.is_inside_repository(path)):
                    found[path] = now
                    start[path] = before
        if found:
            self._restore_file.write_bytes(msgspec.json.encode(found))
        self._contents.put(start)
        self._start |= start
        return found

    def _find_baseline_changes(self, written: list[str]) -> None:
        """Compares the files with the scan from before the baseline, and tracks those that it changed."""
        after = scan([self._folder, *self._state], self._skipped)
        changed = {path for path in {*self._listed, *after} if self._listed.get(path) != after.get(path)}
        touched = {path for path in changed if is_folder(self._listed.get(path)) and is_folder(after.get(path))}
        changed -= touched
        if changed:
            changed -= _held_open(changed)
        self._track([*changed, *written])
        self._written = set(written)
        self._end = {path: self._contents.keep(path) for path in self._start}
        self._left_by_baseline |= set(self._end.items())
        self._agent_folders = {path for path, digest in self._end.items() if digest == FOLDER}
        if not written:  # a file that came and went shows only in its folder's time
            self._agent_folders |= touched - {os.path.dirname(path) for path in changed}

    def _track(self, paths: Iterable[str]) -> None:
        """Adds these paths to those that are restored around each trial."""
        for path in paths:
            if path in self._start or not self._is_in_scope(path):
                continue
            if not self._is_known(path):
                note = (
                    f"tripup cannot restore {self._name(path)} for each trial, "
                    "because it is too large or is in a place that tripup does not copy"
                )
                if note not in self.limits and len(self.limits) < _MOST_MESSAGES:
                    self.limits.append(note)
                continue
            before = self._contents.keep(self._copies.get(path))
            if is_folder(self._listed.get(path)):
                before = FOLDER
            self._start[path] = before
            self._end[path] = before
            self._contents.keep(path)
            parent = os.path.dirname(path)
            if parent not in self._listed:
                self._track([parent])

    def _is_known(self, path: str) -> bool:
        """Returns whether tripup can tell what the path held before the baseline, if only that it held nothing."""
        if path in self._listed:
            return path in self._copies or is_folder(self._listed[path])
        if path in (self._folder, *self._state):
            return True
        return not would_miss(path, self._listed) and self._is_known(os.path.dirname(path))

    def _paths_to_check(self) -> set[str]:
        """Lists the paths that exist where a trial is likely to make new files. It is cheaper than a full scan."""
        companions = []
        for path in self._start:
            companions += [path + ending for ending in sqlite.COMPANIONS]
        shallow = scan(self._agent_folders, self._skipped, deep=False)
        made = [folder for folder in self._agent_folders if folder not in self._listed]
        return {*shallow, *scan([*made, *self._state], self._skipped), *filter(stamp, companions)}

    def _keep_edits(self) -> None:
        """Takes the present files as those to leave behind: between trials only a person or another run edits them."""
        self._end = {path: self._contents.keep(path) for path in self._start}

    def _is_in_scope(self, path: str) -> bool:
        """Returns whether the path is one that this mode may restore."""
        inside = any(path == root or path.startswith(root + os.sep) for root in (self._folder, *self._state))
        skipped = any(path.startswith(root + os.sep) for root in (*self._skipped, str(self._home)))
        is_storable = path.encode(errors="replace").decode() == path
        is_excluded = skipped or path == self._folder or path in self._unrestored or "__pycache__" in path
        return inside and is_storable and not is_excluded

    def _name(self, path: str) -> str:
        home = os.path.expanduser("~")
        if path.startswith(self._folder + os.sep) or not path.startswith(home + os.sep):
            return os.path.relpath(path, self._folder)
        return "~" + path.removeprefix(home)


def _held_open(paths: set[str]) -> set[str]:
    """Returns the paths that some living process is writing, such as a log of this run. They are not the agent's."""
    held = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            held |= {file.path for file in process.open_files() if getattr(file, "mode", "w") != "r"}
    return held & paths
