"""Saves and loads the start state: what the paths that the recorded baseline changed held before it ran."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from tripup.core.changes import PRIVATE_FILE
from tripup.errors import TripupError
from tripup.sandbox import git
from tripup.sandbox.contents import Contents, Edit, State, digest_of
from tripup.sandbox.places import Places
from tripup.store.recording.file import ScenarioFacts

FORMAT = 1  # of the stored start states
# Bytes of content that a recording may hold.
_LARGEST_FILE = 1 << 16
_LARGEST_TOTAL = 1 << 20
_DIGEST = re.compile(r"[0-9a-f]{32}(-[0-7]{1,4})?")


class _StoredState(msgspec.Struct):
    format: int
    files: State = {}  # by name


class StartStates:
    """The store of start states.

    Each is kept whole under `.tripup/`, and its recording has enough for a fresh clone.
    """

    def __init__(self, home: Path, scratch: Path, places: Places) -> None:
        self.contents = Contents(home / "files", scratch)
        self._folder = home / "start"
        self._places = places

    def save(self, edits: list[Edit], facts: ScenarioFacts, hide: Callable[[str], str]) -> State:
        """Keeps what the edited paths held before a new baseline, notes it in `facts`, and returns it.

        `hide` masks the secrets in a text. A file that it would change is kept out of the recording.
        """
        places = self._places
        edits = [edit for edit in edits if not _needs_no_rewinding(edit.path, places)]
        created = {edit.path for edit in edits if edit.before is None}
        edits = [edit for edit in edits if str(Path(edit.path).parent) not in created]  # its folder stands for it
        edits = [edit for edit in edits if edit.path.encode(errors="replace").decode() == edit.path]
        state = {edit.path: self.contents.keep(edit.before) for edit in edits}
        if state:
            text = msgspec.json.encode(
                _StoredState(FORMAT, {places.name(path): digest for path, digest in state.items()})
            )
            facts.start = hashlib.sha256(text).hexdigest()[:16]
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / f"{facts.start}.json").write_bytes(text)
        own = [edit for edit in edits if Path(edit.path).is_relative_to(places.cwd)]
        for edit in own:
            if not git.is_inside_repository(edit.path):
                after = digest_of(edit.after) if edit.after else None
                facts.files[places.name(edit.path)] = (state[edit.path], after)
        self.share(facts, hide)
        return state

    def share(self, facts: ScenarioFacts, hide: Callable[[str], str]) -> None:
        """Puts in `facts` the starting text of those of its files that a fresh clone needs and may have."""
        places = self._places
        files = {}
        for name, (before, _) in facts.files.items():
            path = places.path(name)
            is_own = Path(path).is_relative_to(places.cwd) and not git.is_inside_repository(path)
            is_regular = before and _DIGEST.fullmatch(before) and self.contents.has(before)
            if before and is_regular and is_own and not places.is_housekeeping(path):
                files[places.name(path)] = before
        facts.contents = self._shareable(files, hide)

    def unpack(self, facts: ScenarioFacts) -> None:
        """Keeps a copy of each text that a recording holds, so that it can be put back."""
        for digest, text in facts.contents.items():
            if _DIGEST.fullmatch(digest):
                self.contents.keep_text(digest, text)

    def load(self, facts: ScenarioFacts) -> tuple[State, bool]:
        """Returns a recording's start state, and whether all of it could be found."""
        self.unpack(facts)
        named = self._stored(facts.start)
        is_whole = named is not None or not facts.start
        if named is None:
            named = {name: before for name, (before, _) in facts.files.items()}
        state = {self._places.path(name): digest for name, digest in named.items() if self.contents.has(digest)}
        return state, is_whole and len(state) == len(named)

    def _stored(self, name: str) -> State | None:
        """Reads a whole state from `.tripup/`. Returns None if it is missing or damaged."""
        path = self._folder / f"{name}.json"
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=_StoredState)
        except (OSError, msgspec.DecodeError):
            return None
        if stored.format > FORMAT:
            raise TripupError(f"{path} was written by a newer tripup. Upgrade tripup, or run with --record.")
        return stored.files

    def _shareable(self, files: dict[str, str], hide: Callable[[str], str]) -> dict[str, str]:
        """Returns the small text files among these by digest, less those that hold a secret or that git ignores."""
        if not files:
            return {}
        names = "\0".join(files)
        ignored = set(git.output_of(self._places.cwd, "check-ignore", "-z", "--stdin", given=names).split("\0"))
        texts = {}
        room = _LARGEST_TOTAL
        for name, digest in files.items():
            copy = self.contents.path_of(digest)
            if name in ignored or PRIVATE_FILE.search(name) or copy.stat().st_size > min(_LARGEST_FILE, room):
                continue
            content = copy.read_bytes()
            text = content.decode(errors="replace")
            if text.encode() == content and "\0" not in text and hide(text) == text:
                texts[digest] = text
                room -= len(content)
        return texts


def _needs_no_rewinding(path: str, places: Places) -> bool:
    """Returns whether the path is one of git's objects or an installed library's byte code.

    These change nothing for the agent, and are costly to make again.
    """
    is_library = "/site-packages/" in path or not Path(path).is_relative_to(places.cwd)
    return ".git/objects/" in path or ("/__pycache__" in path and is_library)
