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
    """The folders that `OverlayFiles` keeps its data in, hides from the agent, or rewinds."""

    layers: Path  # holds each run's changed files
    home: Path  # `.tripup`
    recordings: Path
    state: list[Path]  # that the config names


def view_of(places: Places, environment: Mapping[str, str], state: list[Path]) -> View | None:
    """Returns the view of the real files that runs begin with.

    It is None if the working folder cannot be covered, since another file system is mounted inside it.
    """
    folders = mounts.writable_folders(places.cwd, environment, state)
    view = View(mounts.overlay_roots(folders), folders)
    if places.cwd in folders and view.root_of(str(places.cwd)) is None:
        return None
    return view


class OverlayFiles:
    """The files of one scenario in the overlay mode: its start state, and a new layer for each run."""

    def __init__(self, view: View, places: Places, folders: OverlayFolders) -> None:
        self.knows_start_state = True  # all of it
        self._server_paths: set[str] = (
            set()
        )  # paths that are a local MCP server's, and no part of the agent's end state
        self._view = view
        self._places = places
        self._folders = folders
        self._starts = StartStates(folders.home, folders.layers, places)

    def rewind(self, facts: ScenarioFacts) -> None:
        """Makes later runs start as the recorded baseline did."""
        state, self.knows_start_state = self._starts.load(facts)
        self._view = replace(self._view, hidden=self._hidden_folders(recording=False))
        self._start_from(state)

    @contextlib.contextmanager
    def layer(self) -> Iterator[Layer]:
        """Gives a layer for one run. What the run writes is thrown away afterwards."""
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
        self, facts: ScenarioFacts, keep: bool, hide: Callable[[str], str], notify: Callable[[str], None]
    ) -> AsyncIterator[Layer]:
        """Gives the layer for a new baseline, and then saves its start state.

        With `keep`, its changes reach the user's files. `hide` masks the secrets in a text, and `notify` is given each
        message for the user.
        """
        self._view = replace(self._view, start={}, hidden=self._hidden_folders(recording=True))
        began = time.time_ns()
        with self.layer() as layer:
            yield layer
            edits = layer.edits()
            try:
                self._start_from(self._starts.save(edits, facts, hide))
                if keep:
                    self._apply(edits, began, notify)
            except OSError as error:
                raise TripupError(
                    f"the baseline's changes to files could not be kept: {error}. "
                    "Make room or allow the write, or pass --files discard."
                ) from None

    def belongs_to_server(self, path: str) -> bool:
        """Returns whether the path is part of a local MCP server's store, as `leave_to_servers` found it."""
        if not self._server_paths:
            return False
        return any(str(ancestor) in self._server_paths for ancestor in (path, *Path(path).parents))

    def leave_to_servers(self, rehearsed: set[str]) -> None:
        """Stops rewinding what only the baseline changed outside the agent's own folders.

        That is a local MCP server's store. Like a real service, it must go on holding the baseline's writes.
        """
        self._server_paths = self._view.start.keys() - rehearsed
        own = [self._places.cwd, *self._folders.state]
        start = {
            path: source
            for path, source in self._view.start.items()
            if path in rehearsed or any(map(Path(path).is_relative_to, own))
        }
        self._view = replace(self._view, start=start)

    def _start_from(self, state: State) -> None:
        self._view = replace(self._view, start=self._starts.contents.sources(state))

    def _hidden_folders(self, recording: bool) -> frozenset[str]:
        """Returns tripup's own folders to hide, since they would show in a listing in some runs and not in others."""
        home = self._folders.home.resolve()
        recordings = self._folders.recordings.resolve()
        has_other_files = any(file.is_file() and ".json" not in file.name for file in recordings.glob("[!.]*"))
        # An agent that commits everything would really commit the removal of recordings that it cannot see.
        is_tracked = recording and recordings.is_dir() and git.output_of(recordings, "ls-files")
        if has_other_files or is_tracked or self._places.cwd.is_relative_to(recordings) or home in recordings.parents:
            return frozenset([str(home)])
        return frozenset([str(home), str(recordings)])

    def _apply(self, edits: list[Edit], began: int, notify: Callable[[str], None]) -> None:
        """Writes the baseline's edits to the user's files. One that someone else changed meanwhile stays theirs."""
        clashes = [edit for edit in edits if _changed_since(edit.path, began)]
        if not any(git.is_inside_repository(edit.path) and "/refs/" in edit.path for edit in clashes):
            # An editor's `git status` rewrites the index without changing what it says.
            clashes = [edit for edit in clashes if not edit.path.endswith(".git/index")]
        for edit in clashes:
            if not self._places.is_housekeeping(edit.path) or "/refs/" in edit.path:
                notify(self._describe_clash(edit))
        spared = {edit.path for edit in clashes}
        contents.put({edit.path: edit.after for edit in edits if edit.path not in spared})
        for edit in edits:
            if contents.is_folder(edit.after) and edit.path not in spared:
                os.chmod(edit.path, contents.mode_of(edit.after))

    def _describe_clash(self, edit: Edit) -> str:
        message = f"{self._places.name(edit.path)} changed while the baseline ran, and tripup did not overwrite it."
        digest = self._starts.contents.keep(edit.after)
        if digest:
            copy = self._starts.contents.path_of(digest)
            return f"{message} The agent's version is in {self._places.name(str(copy))}"
        return f"{message} The agent had deleted it."


def _changed_since(path: str, moment: int) -> bool:
    return bool(contents.mode_of(path)) and not contents.is_folder(path) and os.lstat(path).st_ctime_ns > moment
