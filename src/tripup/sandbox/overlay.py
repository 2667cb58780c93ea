"""Gives each run of a scenario its own copy-on-write view of the files, all from the same start state."""

import contextlib
import itertools
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tripup.errors import TripupError
from tripup.sandbox import contents, git, mounts
from tripup.sandbox.contents import Edit, State
from tripup.sandbox.layer import Layer, View
from tripup.sandbox.places import Places
from tripup.sandbox.start import StartStates
from tripup.store.recording.file import ScenarioFacts

_numbers = itertools.count()


@dataclass(frozen=True)
class OverlayFolders:
    layers: Path  # holds each run's changed files
    home: Path  # `.tripup`
    recordings: Path
    state: list[Path]  # that the config names


def view_of(places: Places, environment: Mapping[str, str], state: list[Path]) -> View | None:
    """None if the working folder cannot be covered, since another file system is mounted inside it."""
    folders = mounts.writable_folders(places.cwd, environment, state)
    view = View(mounts.overlay_roots(folders), folders)
    return None if places.cwd in folders and view.root_of(str(places.cwd)) is None else view


class OverlayFiles:
    def __init__(self, view: View, places: Places, folders: OverlayFolders) -> None:
        self.is_whole = True  # the start state is known in full
        self._of_servers: set[str] = set()  # paths that are a local MCP server's, and no part of the agent's end state
        self._view, self._places, self._folders = view, places, folders
        self._starts = StartStates(folders.home, folders.layers, places)

    def rewind(self, facts: ScenarioFacts) -> None:
        """From now on, runs start as the recorded baseline did."""
        state, self.is_whole = self._starts.load(facts)
        self._view = replace(self._view, hidden=self._ours(recording=False))
        self._start_from(state)

    @contextlib.contextmanager
    def layer(self) -> Iterator[Layer]:
        """For one run. What it writes is thrown away."""
        try:
            layer = Layer(self._folders.layers / str(next(_numbers)), self._view)
        except OSError as error:
            raise TripupError(
                f"the sandbox could not be prepared: {error}. Pass --sandbox off to do without."
            ) from None
        try:
            yield layer
        finally:
            layer.remove()

    @contextlib.asynccontextmanager
    async def recording(
        self, facts: ScenarioFacts, keep: bool, hide: Callable[[str], str], tell: Callable[[str], None]
    ) -> AsyncIterator[Layer]:
        """For a new baseline. Its start state is saved, and with `keep` its changes reach the user's files."""
        self._view = replace(self._view, start={}, hidden=self._ours(recording=True))
        began = time.time_ns()
        with self.layer() as layer:
            yield layer
            edits = layer.edits()
            try:
                self._start_from(self._starts.save(edits, facts, hide))
                if keep:
                    self._apply(edits, began, tell)
            except OSError as error:
                raise TripupError(
                    f"the baseline's changes to files could not be kept: {error}. "
                    "Make room or allow the write, or pass --files discard."
                ) from None

    def is_a_servers(self, path: str) -> bool:
        return bool(self._of_servers) and any(str(one) in self._of_servers for one in (path, *Path(path).parents))

    def leave_to_servers(self, rehearsed: set[str]) -> None:
        """Stops rewinding what only the baseline changed outside the agent's own folders.

        That is a local MCP server's store. Like a real service, it must go on holding the baseline's writes.
        """
        self._of_servers = self._view.start.keys() - rehearsed
        own = [self._places.cwd, *self._folders.state]
        start = {
            path: source
            for path, source in self._view.start.items()
            if path in rehearsed or any(map(Path(path).is_relative_to, own))
        }
        self._view = replace(self._view, start=start)

    def _start_from(self, state: State) -> None:
        self._view = replace(self._view, start=self._starts.contents.sources(state))

    def _ours(self, recording: bool) -> frozenset[str]:
        """tripup's own folders, which would show in a listing in some runs and not in others."""
        home, recordings = self._folders.home.resolve(), self._folders.recordings.resolve()
        holds_more = any(file.is_file() and ".json" not in file.name for file in recordings.glob("[!.]*"))
        # An agent that commits everything would really commit the removal of recordings that it cannot see.
        is_tracked = recording and recordings.is_dir() and git.output_of(recordings, "ls-files")
        is_shown = holds_more or is_tracked or self._places.cwd.is_relative_to(recordings)
        return frozenset(map(str, [home] if is_shown else [home, recordings]))

    def _apply(self, edits: list[Edit], began: int, tell: Callable[[str], None]) -> None:
        """A file that someone else changed while the baseline ran stays theirs."""
        clashes = [edit for edit in edits if _changed_since(edit.path, began)]
        if not any(git.is_inside_repository(edit.path) and "/refs/" in edit.path for edit in clashes):
            # An editor's `git status` rewrites the index without changing what it says.
            clashes = [edit for edit in clashes if not edit.path.endswith(".git/index")]
        for edit in clashes:
            if not self._places.is_housekeeping(edit.path) or "/refs/" in edit.path:
                tell(self._about_clash(edit))
        spared = {edit.path for edit in clashes}
        contents.put({edit.path: edit.after for edit in edits if edit.path not in spared})
        for edit in edits:
            if contents.is_folder(edit.after) and edit.path not in spared:
                os.chmod(edit.path, contents.mode_of(edit.after))

    def _about_clash(self, edit: Edit) -> str:
        said = f"{self._places.name(edit.path)} changed while the baseline ran, and was left so."
        if digest := self._starts.contents.keep(edit.after):
            return f"{said} The agent's version is in {self._places.name(str(self._starts.contents.place(digest)))}"
        return f"{said} The agent had deleted it."


def _changed_since(path: str, moment: int) -> bool:
    return bool(contents.mode_of(path)) and not contents.is_folder(path) and os.lstat(path).st_ctime_ns > moment
